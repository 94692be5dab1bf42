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
#include <tidegate/core/intrusive_queue.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/pledges.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

enum class awaited_state { room, epoch_room, drain };

/// `Core` is the runner's state, which its loop passes in.
template <std::copy_constructible Key>
class runner_waiters {
    struct waiter : pooled {
        pledges::receipt<void> receipt = nullptr;
        std::optional<Key> key;
        waiter* next = nullptr;
    };

public:
    /// Callers of ready(key) who wait for one key alone. Rare, so it costs its lane one pointer.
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

    /// Moves from `key`, if there is one. At -O3, g++ 12 warns falsely of moving an empty optional.
    future<void> add(awaited_state what, Key* key, pledges& promises) {
        auto added = std::make_unique<waiter>();
        if (key) added->key.emplace(std::move(*key));
        future<void> settled = promises.make(added->receipt);
        auto& line = what == awaited_state::room    ? room_
                     : what == awaited_state::drain ? drain_
                                                    : epoch_room_;
        line.push(added.release());
        ++count_;
        return settled;
    }

    /// Their key may have room now.
    void release(parked& on_key) noexcept {
        if (on_key) room_.append(*std::exchange(on_key, nullptr));
    }

    /// The loop has nothing else to do. Returns false if every waiter has to go on waiting.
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
        using lane = typename Core::lane;
        const auto full = result<lane*>::of([&]() -> lane* {
            if (stopped) std::rethrow_exception(core.refusal());
            lane* own = one.key ? core.find(*one.key).found : nullptr;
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
        auto caller = core.promises().redeem(std::unique_ptr<waiter>(&one)->receipt);
        if (!caller) return;
        if (failure == core.epochs().failure()) core.epochs().read_failure();
        caller.set_result(failure ? result<void>(failure) : result<void>(std::in_place));
    }

    intrusive_queue<waiter> room_;
    intrusive_queue<waiter> epoch_room_;
    intrusive_queue<waiter> drain_;
    std::size_t count_ = 0;  // in those three, or parked
};

}  // namespace tidegate::detail
