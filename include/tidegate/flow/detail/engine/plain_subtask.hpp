// A subtask whose logic never waits. Calls run in the order of their stamps, and so do results.
#pragma once

#include <algorithm>
#include <cstddef>

#include <tidegate/flow/detail/engine/subtask.hpp>

namespace tidegate::detail {

template <class = on_use>
class plain_subtask final : public subtask<> {
public:
    using subtask::subtask;

private:
    std::size_t take_records(merged_inputs<>::input& from, std::size_t end) override {
        return code->run(*this, from.batch(), from.taken, end) - from.taken;
    }

    void fire_timers(key_slot& slot, const stamp& at) override {
        call_site site{this, &slot, {at.time, at.cause, slot.tag}};
        fire_due(site);
    }

    std::size_t fire_in_a_row(std::size_t most) override {
        const stamp at = next_timer();
        if (pager && pager->has_timers() && pager->earliest() <= at.time) return 0;
        std::size_t count = 0;
        for (; count < most && pending_barrier() == 0 && !must_halt(); ++count) {
            key_slot* const slot = table.timers.pop_if_simple(index);
            if (slot == nullptr) break;
            fire_timers(*slot, at);
        }
        return count;
    }

    void finish(call_site& site) override {
        after_call(site);
        fire_due(site);
    }

    void fire_due(call_site& site) {
        key_slot& slot = *site.slot;
        site.is_timer = true;
        while (has_timer_due(slot, site.at)) {
            const key_timer due = pop_timer(slot);
            site.time = due.time;
            if (due.tag != key_timer::expiry) code->fire(site, due.tag);
            after_call(site);
        }
        file(slot);
    }

    void send_results() override { send(timer_keys, next_step()); }
};

}  // namespace tidegate::detail
