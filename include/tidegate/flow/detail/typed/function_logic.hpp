// The functions that a user gives to `process`, as the logic of a keyed stage.
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/flow/keyed_context.hpp>

namespace tidegate::detail {

struct no_timer_function {
    void operator()(auto& /*at*/, event_time /*time*/) const noexcept {}
};

template <class F, class Context, class Record>
concept record_function =
    std::invocable<F&, Context&, Record> || std::invocable<F&, Context&, Record&>;

template <class F, class Context>
concept timer_function =
    std::invocable<F&, Context&, event_time> || std::invocable<F&, Context&, event_time, timer_tag>;

template <class Key, class Record, class State, class Context, class OnRecord, class OnTimer>
struct function_logic {
    using key = Key;
    using record = Record;
    using state = State;
    using context = Context;
    static constexpr bool has_timers = !std::same_as<OnTimer, no_timer_function>;

    [[gnu::always_inline]] decltype(auto) on_record(context& at, Record& given) {
        if constexpr (std::invocable<OnRecord&, context&, Record>) {
            return for_records(at, std::move(given));
        } else {
            return for_records(at, given);
        }
    }

    /// A coroutine may take the time and the tag by reference, and the caller keeps both.
    decltype(auto) on_timer(context& at, const event_time& time, const timer_tag& tag) {
        if constexpr (std::invocable<OnTimer&, context&, event_time, timer_tag>) {
            return for_timers(at, time, tag);
        } else {
            return for_timers(at, time);
        }
    }

    OnRecord for_records;
    OnTimer for_timers;
};

}  // namespace tidegate::detail
