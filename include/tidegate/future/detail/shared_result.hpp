// The result that the copies of a `shared_future` share, and the readers that wait for it.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

template <payload T>
class shared_result {
public:
    shared_result() = default;
    shared_result(const shared_result&) = delete;
    shared_result& operator=(const shared_result&) = delete;

    ~shared_result() {
        if (outcome_ && !*outcome_ && !was_read_) report_unread(outcome_->failure());
    }

    void set(result<T>&& arrived) {
        store_or_fail(outcome_, std::move(arrived));
        std::unique_lock lock(mutex_);
        is_ready_ = true;
        auto waiting = std::move(waiting_);
        lock.unlock();
        for (promise<>& reader : waiting) reader.set_value();
    }

    [[nodiscard]] bool is_ready() const noexcept { return is_ready_; }

    /// Ready, and never failed, once read() may be called.
    future<void> arrival() {
        const std::lock_guard lock(mutex_);
        return is_ready_ ? make_ready_future() : waiting_.emplace_back().get_future();
    }

    const result<T>& read() noexcept {
        was_read_.store(true, std::memory_order_relaxed);  // only the destructor looks
        return *outcome_;
    }

private:
    std::optional<result<T>> outcome_;  // constant once is_ready_ has published it
    std::atomic<bool> is_ready_{false};
    std::atomic<bool> was_read_{false};
    std::mutex mutex_;
    std::vector<promise<>> waiting_;
};

}  // namespace tidegate::detail
