// Lists a runner's event timers for a checkpoint, and takes them back from one.
#pragma once

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/order/event_timers.hpp>

namespace tidegate::detail {

/// Both need a moment at which no task can change a timer, and are refused at any other.
///
/// This is a part of `Core`, and uses its books. `Store` is its `timer_store`.
template <class Core, class Store>
class timer_checkpoint {
public:
    timer_checkpoint(Core& core, Store& store) noexcept : core_(core), store_(store) {}

    void for_each(auto& visit) {
        const auto& oldest = core_.epochs_.oldest();
        if (core_.epochs_.has_failed(oldest)) rethrow(core_.refusal());
        const bool in_serial_action = oldest.mode == epoch_mode::serial && !oldest.action;
        if (core_.lanes_.size() != 0 || (core_.epochs_.pending() != 0 && !in_serial_action)) {
            raise(errc::protocol_error,
                  "timers can be listed only while no task can change them: in the action of a "
                  "serial non-record, before it starts any, or after drain()");
        }
        refuse_while_listing();
        core_.hold_still([&] {
            listing_ = true;
            const auto listed = result<void>::of([&] { store_.for_each(visit); });
            listing_ = false;
            listed.value();
        });
    }

    void restore_watermark(event_time time) {
        require_fresh();
        core_.epochs_.oldest().tag = epoch_times::all_at(time);
    }

    void restore(const auto& key, event_time time) {
        require_fresh();
        core_.timers_.require_handler();
        auto& held = store_.hold(key);
        const auto added = result<bool>::of([&] { return store_.set(held, time); });
        store_.release(held);
        (void)added.value();
    }

    void refuse_while_listing() const {
        if (!listing_) return;
        raise(errc::protocol_error,
              "the visitor of for_each_timer may not submit tasks, or list or restore timers");
    }

private:
    void require_fresh() const {
        refuse_while_listing();
        if (core_.submissions_ == 0 && core_.lanes_.size() == 0) return;
        raise(errc::protocol_error,
              "timers and the watermark can be restored only before a keyed_runner's first task or "
              "non-record");
    }

    Core& core_;
    Store& store_;
    bool listing_ = false;
};

}  // namespace tidegate::detail
