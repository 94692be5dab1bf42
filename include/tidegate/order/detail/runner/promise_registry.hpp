// The promises that a runner has made, kept where any thread can fail them.
//
// A runner's state belongs to its executor. When that executor closes, the only sign is a task that
// is dropped, perhaps on another thread, and the executor never runs the runner's code again. The
// runner's futures must still settle.
#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

class promise_registry {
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
    /// Refers to a promise in the registry until take() removes the promise. Null refers to none.
    template <payload T>
    using handle = entry_of<T>*;

    /// Adds a promise and returns its future. After abandon(), the future has failed already and
    /// `out` is left as it was.
    template <payload T>
    future<T> make(handle<T>& out) {
        auto made = std::make_unique<entry_of<T>>();
        future<T> promised = made->writer.open();
        std::unique_lock guard(lock_);
        if (is_abandoned_) {
            guard.unlock();
            made->fail(stock_failure<errc::executor_closed>());
            return promised;
        }
        made->next = std::exchange(first_, made.get());
        if (made->next != nullptr) made->next->previous = made.get();
        out = made.release();
        return promised;
    }

    /// Removes the promise, for the caller to fulfil. The writer is empty if `held` is null or
    /// abandon() has failed the promise.
    template <payload T>
    state_writer<T> take(handle<T>& held) noexcept {
        entry_of<T>* mine = std::exchange(held, nullptr);
        if (mine == nullptr || !unlink(mine)) return {};
        return std::move(std::unique_ptr<entry_of<T>>(mine)->writer);
    }

    /// Fails every promise, now and later, with `errc::executor_closed`. Any thread.
    template <class = on_use>
    void abandon() noexcept {
        std::unique_lock guard(lock_);
        is_abandoned_ = true;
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
        if (is_abandoned_) return false;  // and `mine` may be freed already
        (mine->previous != nullptr ? mine->previous->next : first_) = mine->next;
        if (mine->next != nullptr) mine->next->previous = mine->previous;
        return true;
    }

    spin_lock lock_;
    bool is_abandoned_ = false;
    entry* first_ = nullptr;
};

}  // namespace tidegate::detail
