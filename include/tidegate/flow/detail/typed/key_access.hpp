// What a flow's `keyed_context` and a `keyed_job`'s `job_task` have in common.
#pragma once

#include <algorithm>
#include <cstddef>
#include <stop_token>
#include <string_view>
#include <vector>

#include <tidegate/flow/detail/stage_core.hpp>
#include <tidegate/flow/detail/typed/typed_slot.hpp>

namespace tidegate::detail {

template <class Key, class State>
class key_access {
public:
    explicit key_access(const call_site& site) noexcept : site_(site) {}
    key_access(const key_access&) = delete;
    key_access& operator=(const key_access&) = delete;
    ~key_access() = default;

    [[nodiscard]] const Key& key() const noexcept { return slot().key(); }

    /// The key's state, to read and change. A key that has none gets `State{}`.
    [[gnu::always_inline]] State& state() {
        typed_slot<Key, State>& held = changing();
        if (held.has_state) [[likely]] {
            return held.state;
        }
        return held.set_state([] { return State{}; });
    }

    /// The key's state, to read only, or null if the key has none.
    [[nodiscard]] const State* find_state() const {
        site_.stage->check_thread();
        return slot().has_state ? std::addressof(slot().state) : nullptr;
    }

    /// Where a continuation that uses this object must run. It has timers.
    [[nodiscard]] subtask_executor get_executor() const { return site_.stage->get_executor(); }

    /// Is stopped when the job fails, is cancelled or is slow to close, or the call times out.
    [[nodiscard]] std::stop_token stop_token() const {
        return site_.stage->stop_token(*site_.slot);
    }

protected:
    [[nodiscard]] const call_site& site() const noexcept { return site_; }

    [[nodiscard]] typed_slot<Key, State>& slot() const noexcept {
        return static_cast<typed_slot<Key, State>&>(*site_.slot);
    }

    [[gnu::always_inline]] typed_slot<Key, State>& changing() {
        site_.stage->note_change(*site_.slot);
        return slot();
    }

    void erase_state() {
        changing().clear_state();
        slot().needs_care = true;
    }

    bool erase_timer(const key_timer& timer) {
        site_.stage->check_thread();
        if (timer.tag == key_timer::expiry || !slot().timers.contains(timer)) return false;
        changing().timers.erase(timer);
        --site_.stage->timers_added;
        return slot().needs_care = true;
    }

    template <class T, std::invocable Make>
    [[gnu::always_inline]] void add_result(std::size_t stream, event_time time, Make&& make) {
        stage_core& stage = *site_.stage;
        stage.check_thread();
        stamp at = site_.at;
        if constexpr (!number_key<Key>) {
            if (at.cause == stage.order.own_timers) at.order = list_timer_key();
        }
        (*stage.results)[stream].template append<T>(at, std::max(time, at.first_open_time()), make);
    }

private:
    /// Returns the key's place among those of the stage's timers that have emitted.
    std::size_t list_timer_key() const {
        const std::string_view encoded = slot().encoded_key.view();
        std::vector<timer_key::ref>& keys = site_.stage->timer_keys;
        if (keys.empty() || keys.back()->encoded != encoded) {
            keys.push_back(timer_key::ref(new typed_timer_key<Key>(encoded)));
        }
        return keys.size() - 1;
    }

    const call_site& site_;
};

}  // namespace tidegate::detail
