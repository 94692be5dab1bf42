// Whether a `keyed_runner` has room for another task.
#pragma once

#include <algorithm>
#include <cstddef>

#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

/// What keeps out a task of any key.
template <class Types>
[[gnu::noinline]] admission gate_for_any_key(runner_state<Types>& state) noexcept {
    const auto& epochs = state.epochs;
    const bool is_full = state.in_flight >= state.options.max_in_flight;
    // A task that a trigger or an action submits joins the oldest epoch. The limits on epochs wait
    // for that epoch, so applying them to the task would deadlock.
    if (epochs.acting()) {
        if (epochs.has_failed(epochs.oldest())) return admission::failed;
        return is_full ? admission::max_in_flight : admission::open;
    }
    if (epochs.has_failed()) return admission::failed;
    if (state.is_closed) return admission::closed;
    if (epochs.awaits_serial()) return admission::serial_epoch;
    if (epochs.pending() >= state.options.max_pending_epochs) return admission::max_pending_epochs;
    if (is_full || state.keeps_slots) return admission::max_in_flight;
    state.open_below = state.options.max_in_flight;
    return admission::open;
}

/// What keeps a new task out, if anything. `key` is null if the task's key has no work.
template <class Types>
[[gnu::always_inline]] inline admission gate_for(runner_state<Types>& state,
                                                 const typename Types::active_key* key) noexcept {
    if (state.in_flight >= state.open_below) [[unlikely]] {
        const admission gate = gate_for_any_key(state);
        if (gate != admission::open) return gate;
    }
    const bool is_key_full =
        key != nullptr && (key->depth() >= state.options.max_per_key || key->parked != nullptr);
    return is_key_full ? admission::max_per_key : admission::open;
}

/// Whether a task from `async_submit` has to wait until another task of its key has ended. A longer
/// backlog would not make the key faster, so by default a key leaves as many slots free as it
/// holds.
template <class Types>
bool has_its_share(const runner_state<Types>& state,
                   const typename Types::active_key* key) noexcept {
    constexpr std::size_t least_share = 16;
    if (key == nullptr) return false;
    const runner_options& limits = state.options;
    const std::size_t depth = key->depth();
    if (limits.max_per_key != runner_options{}.max_per_key) return depth >= limits.max_per_key;
    return depth >= least_share && depth + state.in_flight >= limits.max_in_flight;
}

/// Which epoch must have become the oldest before a task that is submitted now is admitted.
template <class Types>
epoch_id oldest_epoch_for_admission(const runner_state<Types>& state) noexcept {
    if (state.epochs.acting()) return 0;
    const epoch_id epochs = state.epochs.open().id + 1;
    return std::max(state.after_last_serial,
                    epochs - std::min<epoch_id>(epochs, state.options.max_pending_epochs));
}

}  // namespace tidegate::detail
