// A store often has a faster way to copy than reading and writing each file. A `file_copier` offers
// that way to `copy_files`, for a batch of requests at a time.
//
//     struct my_copier {
//         bool can_copy(const std::string& from, const std::string& to) const;
//         // For each of batch.requests(), calls batch.succeeded() or batch.failed().
//         void copy(tidegate::copy_batch& batch) const;
//     };
//     static_assert(tidegate::file_copier<my_copier>);
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

struct copy_request {
    std::string source;
    std::string destination;  ///< Names a file. Missing parents are made.
    /// If given, a source of another size fails with `errc::source_changed`.
    std::optional<std::uint64_t> size{};
};

/// Some requests, and where their outcomes go. Its members may be called from any thread.
///
/// A copier gives each request at most one outcome. Once a stop is requested, which a failure may
/// do, it starts no more, and those without an outcome count as cancelled.
class copy_batch {
public:
    [[nodiscard]] virtual std::span<const copy_request> requests() const noexcept = 0;

    /// How to write each destination, and the token to stop on.
    [[nodiscard]] virtual const write_options& options() const noexcept = 0;

    /// So many bytes of this request have arrived so far. Optional, and only for showing progress.
    virtual void progressed(std::size_t index, std::uint64_t bytes_so_far) noexcept = 0;

    /// The destination is whole and under its name.
    virtual void succeeded(std::size_t index, std::uint64_t bytes) noexcept = 0;

    /// The destination is untouched. `cause` names the file.
    virtual void failed(std::size_t index, std::exception_ptr cause) noexcept = 0;

protected:
    ~copy_batch() = default;
};

/// How `copy_files` cuts a copier's requests into batches. A batch closes once it reaches either
/// limit.
struct batch_limits {
    std::size_t files = std::numeric_limits<std::size_t>::max();
    std::uint64_t bytes = std::numeric_limits<std::uint64_t>::max();  ///< Of declared sizes.
    /// Whether its batches may run at the same time, on as many threads as the I/O executor has.
    bool concurrent = false;
};

template <class C>
concept has_copy_operations =
    requires(const C& copier, const std::string& path, copy_batch& batch) {
        { copier.can_copy(path, path) } -> std::same_as<bool>;
        copier.copy(batch);
    };

/// A cheap handle that any thread may use. `can_copy` does no I/O. `copy` blocks until every
/// transfer, thread and process that it started has ended, and its temporary files and open uploads
/// are gone. If it throws, that is the failure of the first request without an outcome.
///
/// It may also have `batch_limits limits() const`. Without, it gets all its requests in one batch.
template <class C>
concept file_copier = has_copy_operations<C> && std::copy_constructible<C>;

namespace detail {

/// How to write a copy of the file that `source` has open.
template <file_reader Reader>
write_options options_for_copy(write_options options, const Reader& source) {
    options.permissions = source.permissions();
    return options;
}

/// Throws `errc::source_changed` unless the source is as large as the request says.
inline void check_declared_size(const copy_request& request, std::uint64_t actual) {
    if (!request.size || *request.size == actual) return;
    raise(errc::source_changed, "'" + request.source + "' has " + std::to_string(actual) +
                                    " bytes, but " + std::to_string(*request.size) +
                                    " were expected");
}

inline void throw_if_stopped(const std::stop_token& stop) {
    if (stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
}

/// The body of a copier that takes one request at a time. `copy_one(index)` returns the bytes
/// copied.
template <std::invocable<std::size_t> CopyOne>
void copy_each(copy_batch& batch, CopyOne copy_one) {
    for (std::size_t i = 0; i < batch.requests().size() && !batch.options().stop.stop_requested();
         ++i) {
        auto copied = result<std::uint64_t>::of([&] { return copy_one(i); });
        copied ? batch.succeeded(i, copied.value()) : batch.failed(i, std::move(copied).failure());
    }
}

}  // namespace detail
}  // namespace tidegate
