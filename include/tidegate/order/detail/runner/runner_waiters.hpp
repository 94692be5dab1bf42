// The callers who wait on a `keyed_runner`: for room for a task, for room for an epoch, or for the
// end.
#pragma once

#include <exception>
#include <memory>
#include <utility>

#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/runner/admission_rules.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>

namespace tidegate::detail {

enum class awaited_state { room, epoch_room, drain };

template <class Types>
class runner_waiters {
    using waiter = runner_waiter<typename Types::key>;
    using active_key = typename Types::active_key;

public:
    explicit runner_waiters(runner_state<Types>& state) noexcept : state_(state) {}
    runner_waiters(const runner_waiters&) = delete;
    runner_waiters& operator=(const runner_waiters&) = delete;

    ~runner_waiters() {
        room_.append(epoch_room_);
        room_.append(drain_);
        while (const waiter* each = room_.pop()) delete each;
    }

    /// Moves from `key`, if there is one. At -O3, g++ 12 warns falsely of moving an empty optional.
    future<void> add(awaited_state what, typename Types::key* key) {
        auto added = std::make_unique<waiter>();
        if (key) added->key.emplace(std::move(*key));
        future<void> settled = state_.promises.make(added->promised);
        auto& queue = what == awaited_state::room    ? room_
                      : what == awaited_state::drain ? drain_
                                                     : epoch_room_;
        queue.push(added.release());
        ++state_.unanswered;
        return settled;
    }

    /// The key may have room now, so its waiters go back among those who wait for any room.
    void release(active_key& key) noexcept {
        if (key.waiters) room_.append(*std::exchange(key.waiters, nullptr));
    }

    /// Called when the runner's loop has nothing else to do. Returns false if every waiter has to
    /// go on waiting.
    bool wake_one() noexcept {
        const bool stopped = state_.is_closed || state_.epochs.has_failed();
        if (!room_.empty() && (stopped || gate_for(state_, nullptr) == admission::open)) {
            wake_or_park(*room_.pop(), stopped);
        } else if (!epoch_room_.empty() &&
                   (stopped || state_.epochs.pending() < state_.options.max_pending_epochs)) {
            wake(*epoch_room_.pop(), nullptr);
        } else if (!drain_.empty() && state_.running == 0) {
            wake(*drain_.pop(), state_.epochs.failure());
        } else {
            return false;
        }
        return true;
    }

private:
    void wake_or_park(waiter& one, bool stopped) noexcept {
        const auto full = result<active_key*>::of([&]() -> active_key* {
            if (stopped) std::rethrow_exception(state_.refusal());
            active_key* own = one.key ? state_.keys.find(*one.key).found : nullptr;
            if (gate_for(state_, own) == admission::open) return nullptr;
            if (!own->waiters) own->waiters = std::make_unique<intrusive_queue<waiter>>();
            return own;
        });
        if (full && full.value() != nullptr) return full.value()->waiters->push(&one);
        wake(one, full.failure());
    }

    void wake(waiter& one, const std::exception_ptr& failure) noexcept {
        --state_.unanswered;
        auto caller = state_.promises.take(std::unique_ptr<waiter>(&one)->promised);
        if (!caller) return;
        if (failure == state_.epochs.failure()) state_.epochs.read_failure();
        caller.set_result(failure ? result<void>(failure) : result<void>(std::in_place));
    }

    runner_state<Types>& state_;
    intrusive_queue<waiter> room_;
    intrusive_queue<waiter> epoch_room_;
    intrusive_queue<waiter> drain_;
};

}  // namespace tidegate::detail
