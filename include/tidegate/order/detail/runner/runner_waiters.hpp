// The callers who wait on a `keyed_runner`: for room for a task, for room for an epoch, or for the
// end.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/runner/promise_registry.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

enum class awaited_state { room, epoch_room, drain };

/// `Core` is the `runner_core`, whose loop passes it in.
template <std::copy_constructible Key>
class runner_waiters {
    struct waiter : pooled {
        promise_registry::handle<void> promised = nullptr;
        std::optional<Key> key;
        waiter* next = nullptr;
    };

public:
    /// Callers of ready(key) who wait for one key alone. They are rare, so a key pays one pointer
    /// for them.
    using parked = std::unique_ptr<intrusive_queue<waiter>>;

    runner_waiters() = default;
    runner_waiters(const runner_waiters&) = delete;
    runner_waiters& operator=(const runner_waiters&) = delete;

    ~runner_waiters() {
        room_.append(epoch_room_);
        room_.append(drain_);
        while (const waiter* each = room_.pop()) delete each;
    }

    [[nodiscard]] bool empty() const noexcept { return count_ == 0; }

    /// Counts a caller who waits in the `submission_queue`, so that empty() is false and the
    /// runner's loop goes on looking for callers to answer.
    void count_in() noexcept { ++count_; }
    void count_out() noexcept { --count_; }

    /// Moves from `key`, if there is one. At -O3, g++ 12 warns falsely of moving an empty optional.
    future<void> add(awaited_state what, Key* key, promise_registry& promises) {
        auto added = std::make_unique<waiter>();
        if (key) added->key.emplace(std::move(*key));
        future<void> settled = promises.make(added->promised);
        auto& queue = what == awaited_state::room    ? room_
                      : what == awaited_state::drain ? drain_
                                                     : epoch_room_;
        queue.push(added.release());
        ++count_;
        return settled;
    }

    /// The key may have room now, so its waiters go back among those who wait for any room.
    void release(parked& on_key) noexcept {
        if (on_key) room_.append(*std::exchange(on_key, nullptr));
    }

    /// Called when the runner's loop has nothing else to do. Returns false if every waiter has to
    /// go on waiting.
    template <class Core>
    bool wake_one(Core& core) noexcept {
        const bool stopped = core.is_closed() || core.epochs().has_failed();
        if (!room_.empty() && (stopped || core.gate(nullptr) == admission::open)) {
            wake_or_park(core, *room_.pop(), stopped);
        } else if (!epoch_room_.empty() &&
                   (stopped || core.epochs().pending() < core.options().max_pending_epochs)) {
            wake(core, *epoch_room_.pop(), nullptr);
        } else if (!drain_.empty() && !core.is_running()) {
            wake(core, *drain_.pop(), core.epochs().failure());
        } else {
            return false;
        }
        return true;
    }

private:
    template <class Core>
    void wake_or_park(Core& core, waiter& one, bool stopped) noexcept {
        using active_key = typename Core::active_key;
        const auto full = result<active_key*>::of([&]() -> active_key* {
            if (stopped) std::rethrow_exception(core.refusal());
            active_key* own = one.key ? core.find(*one.key).found : nullptr;
            if (core.gate(own) == admission::open) return nullptr;
            if (!own->waiters) own->waiters = std::make_unique<intrusive_queue<waiter>>();
            return own;
        });
        if (full && full.value() != nullptr) return full.value()->waiters->push(&one);
        wake(core, one, full.failure());
    }

    template <class Core>
    void wake(Core& core, waiter& one, const std::exception_ptr& failure) noexcept {
        --count_;
        auto caller = core.promises().take(std::unique_ptr<waiter>(&one)->promised);
        if (!caller) return;
        if (failure == core.epochs().failure()) core.epochs().read_failure();
        caller.set_result(failure ? result<void>(failure) : result<void>(std::in_place));
    }

    intrusive_queue<waiter> room_;
    intrusive_queue<waiter> epoch_room_;
    intrusive_queue<waiter> drain_;
    std::size_t count_ = 0;  // in those three, parked, or counted in
};

}  // namespace tidegate::detail
