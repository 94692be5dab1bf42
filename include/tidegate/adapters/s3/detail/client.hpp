// Lends each call a session, so that calls run side by side and reuse each other's connections.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/adapters/s3/detail/session.hpp>
#include <tidegate/adapters/s3/detail/transfer_loop.hpp>

namespace tidegate::detail::s3 {

/// Thread safety: any thread.
class client {
public:
    explicit client(s3_options options) : store_(std::move(options)) {}

    [[nodiscard]] const s3_options& options() const noexcept { return store_.options; }
    [[nodiscard]] s3_credentials credentials() { return *store_.credentials.current(); }

    void run(const job_source& source, const std::stop_token& stop) {
        std::unique_ptr<session> borrowed = borrow();
        transfer_loop(*borrowed, stop).run(source);
        const std::lock_guard lock(mutex_);
        idle_.push_back(std::move(borrowed));
    }

    /// Makes one request, with its retries, and throws if it fails.
    void perform(request asked, const std::stop_token& stop) {
        std::exception_ptr failure = stock_failure<errc::cancelled>();
        std::optional<job> only =
            job{std::make_unique<single>(std::move(asked)),
                [&](const result<std::uint64_t>& outcome) { failure = outcome.failure(); }};
        run([&] { return std::exchange(only, std::nullopt); }, stop);
        if (failure) rethrow(failure);
    }

    /// Makes a request that tidies up, even after a stop. Returns its failure, if any.
    std::exception_ptr tidy(request asked, const std::stop_token& stop) noexcept {
        struct waiter final : request_owner {
            void ended(std::exception_ptr cause) noexcept override { outcome = std::move(cause); }
            std::optional<std::exception_ptr> outcome;
        } owner;
        try {
            const std::unique_ptr<session> borrowed = borrow();
            const std::stop_callback wake(stop, [&] { borrowed->wake(); });
            for (borrowed->start(std::move(asked), owner); !owner.outcome; borrowed->advance()) {
                if (stop.stop_requested()) borrowed->stop(owner);
            }
            return *owner.outcome;
        } catch (...) {
            return std::current_exception();
        }
    }

private:
    class single final : public transfer {
    public:
        explicit single(request asked) : asked_(std::move(asked)) {}
        std::optional<request> next() override { return std::exchange(asked_, std::nullopt); }
        std::uint64_t finish() override { return 0; }

    private:
        std::optional<request> asked_;
    };

    std::unique_ptr<session> borrow() {
        const std::lock_guard lock(mutex_);
        if (idle_.empty()) return std::make_unique<session>(store_);
        std::unique_ptr<session> last = std::move(idle_.back());
        idle_.pop_back();
        return last;
    }

    store store_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<session>> idle_;
};

}  // namespace tidegate::detail::s3
