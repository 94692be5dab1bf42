// The promises that a part has made, kept where any thread can fail them.
//
// A part's state belongs to its executor. When that executor closes, the news arrives as a dropped
// task on some other thread, and the owner may never look again. Its futures must still settle.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/spin_lock.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

class pledges {
    struct entry : pooled {
        virtual ~entry() = default;
        virtual void fail(const std::exception_ptr& cause) noexcept = 0;

        entry* previous = nullptr;
        entry* next = nullptr;
    };

    template <payload T>
    struct entry_of final : entry {
        void fail(const std::exception_ptr& cause) noexcept override { writer.set_failure(cause); }

        state_writer<T> writer;
    };

public:
    /// Stands for a promise until it is redeemed. Null stands for none.
    template <payload T>
    using receipt = entry_of<T>*;

    /// Whether abandon() has been called.
    [[nodiscard]] bool abandoned() const noexcept { return abandoned_.load(); }

    /// Makes a promise. Once they are abandoned, it is failed from the start.
    template <payload T>
    future<T> make(receipt<T>& out) {
        auto made = std::make_unique<entry_of<T>>();
        future<T> promised = made->writer.open();
        std::unique_lock guard(lock_);
        if (abandoned()) {
            guard.unlock();
            made->fail(stock_failure<errc::executor_closed>());
            return promised;
        }
        made->next = std::exchange(first_, made.get());
        if (made->next != nullptr) made->next->previous = made.get();
        out = made.release();
        return promised;
    }

    /// The promise, for the caller to keep; empty if there was none or it has been abandoned.
    template <payload T>
    state_writer<T> redeem(receipt<T>& held) noexcept {
        entry_of<T>* mine = std::exchange(held, nullptr);
        if (mine == nullptr || !unlink(mine)) return {};
        return std::move(std::unique_ptr<entry_of<T>>(mine)->writer);
    }

    /// Fails every promise, now and later, with `errc::executor_closed`. Any thread.
    void abandon() noexcept {
        std::unique_lock guard(lock_);
        abandoned_.store(true);
        entry* rest = std::exchange(first_, nullptr);
        guard.unlock();
        while (rest != nullptr) {
            std::unique_ptr<entry>(std::exchange(rest, rest->next))
                ->fail(stock_failure<errc::executor_closed>());
        }
    }

private:
    bool unlink(entry* mine) noexcept {
        const std::lock_guard guard(lock_);
        if (abandoned()) return false;  // and `mine` may be freed already
        (mine->previous != nullptr ? mine->previous->next : first_) = mine->next;
        if (mine->next != nullptr) mine->next->previous = mine->previous;
        return true;
    }

    spin_lock lock_;
    std::atomic<bool> abandoned_{false};
    entry* first_ = nullptr;
};

}  // namespace tidegate::detail
