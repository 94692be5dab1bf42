// Lists a runner's event timers for a checkpoint, and takes them back from one.
#pragma once

#include <string>

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/timers/timer_fields.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate::detail {

/// Listing and restoring need a moment at which no task can change a timer, and are refused at any
/// other.
///
/// `Store` is the `timer_store`.
template <class Types, class Store>
class timer_checkpoint {
public:
    timer_checkpoint(runner_state<Types>& state, Store& store) noexcept
        : state_(state), store_(store) {}

    void require_listable() {
        const auto& oldest = state_.epochs.oldest();
        if (state_.epochs.has_failed(oldest)) rethrow(state_.refusal());
        const bool in_serial_action = oldest.mode == epoch_mode::serial && !oldest.action;
        if (state_.keys.size() != 0 || (state_.epochs.pending() != 0 && !in_serial_action)) {
            raise(errc::protocol_error,
                  "timers can be listed only while no task can change them: in the action of a "
                  "serial non-record, before it starts any, or after drain()");
        }
        refuse_while_listing();
    }

    /// The runner's loop must take no step meanwhile.
    void for_each(auto& visit) {
        may_drop_timers_ = listing_ = true;
        const auto listed = result<void>::of([&] { store_.for_each(visit); });
        listing_ = false;
        listed.value();
    }

    void restore_watermark(event_time time) {
        require_fresh();
        state_.epochs.oldest().tag = epoch_times::all_at(time);
    }

    void restore(const auto& key, event_time time) {
        may_drop_timers_ = true;
        auto& held = store_.hold(key);
        const auto added = result<bool>::of([&] { return store_.set(held, time); });
        store_.release(held);
        (void)added.value();
    }

    /// The user has given the pending timers up.
    void allow_dropping() noexcept { may_drop_timers_ = true; }

    /// Reports the timers that are destroyed with the runner, unless the program has saved,
    /// restored or cancelled timers.
    void report_loss() const noexcept {
        if (may_drop_timers_ || store_.size() == 0) return;
        call_or_report([this] {
            raise(errc::protocol_error,
                  "a keyed_runner was destroyed with " + std::to_string(store_.size()) +
                      " event timer(s) that never fired; end its input with a watermark at "
                      "tidegate::end_of_time, save the timers with for_each_timer(), or drop them "
                      "with cancel()");
        });
    }

    void refuse_while_listing() const {
        if (!listing_) return;
        raise(errc::protocol_error,
              "the visitor of for_each_timer may not submit tasks, or list or restore timers");
    }

    void require_fresh() const {
        refuse_while_listing();
        if (state_.submissions == 0 && state_.keys.size() == 0) return;
        raise(errc::protocol_error,
              "timers and the watermark can be restored only before a keyed_runner's first task or "
              "non-record");
    }

private:
    runner_state<Types>& state_;
    Store& store_;
    bool listing_ = false;
    bool may_drop_timers_ = false;
};

}  // namespace tidegate::detail
