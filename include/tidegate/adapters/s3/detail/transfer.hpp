// A piece of work that takes one or more requests, such as the download of a file.
#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

/// It has succeeded when none of its requests is under way, it has no next one, and `finish` has
/// returned. Its requests refer to it, so it stays where it is.
class transfer {
public:
    transfer() = default;
    transfer(const transfer&) = delete;
    transfer& operator=(const transfer&) = delete;
    virtual ~transfer() = default;

    /// A request that can start now.
    virtual std::optional<request> next() = 0;

    /// Returns the bytes copied.
    virtual std::uint64_t finish() = 0;

    /// After a failure or a stop, the request that takes back what is half done.
    virtual std::optional<request> undo() { return std::nullopt; }
};

/// `cause` stays the cause, but the user should know of what could not be taken back.
inline std::exception_ptr with_failed_undo(const std::exception_ptr& cause,
                                           const std::exception_ptr& undoing) {
    const std::error_code code = error_code_of(cause);
    if (code.category() != error_category()) return cause;
    const auto text = [](const std::exception_ptr& failure) {
        return std::string(without_prefix(describe(failure)));
    };
    return make_failure(static_cast<errc>(code.value()),
                        text(cause) + "; a multipart upload may be left open: " + text(undoing));
}

/// Sums the progress of a transfer's requests.
class progress_meter {
public:
    explicit progress_meter(std::function<void(std::uint64_t)> report)
        : report_(std::move(report)) {}

    /// A function to call with how far one request has come. A retry's bytes count once.
    auto for_one_request() {
        return [this, furthest = std::uint64_t{0}](std::uint64_t reached) mutable {
            if (reached <= furthest) return;
            total_ += reached - std::exchange(furthest, reached);
            if (total_ > reported_) report_(reported_ = total_);
        };
    }

    /// All the bytes are to be sent again. They too count once.
    void start_over() noexcept { total_ = 0; }

private:
    std::function<void(std::uint64_t)> report_;
    std::uint64_t total_ = 0;
    std::uint64_t reported_ = 0;
};

}  // namespace tidegate::detail::s3
