// Windows, as the logic of a keyed stage. No record that reaches them is late.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include <tidegate/flow/detail/typed/open_windows.hpp>
#include <tidegate/flow/keyed_context.hpp>

namespace tidegate::detail {

template <class Key, class Record, class Value, class Stored>
struct window_types {
    using key = Key;
    using record = Record;
    using state = open_windows<Stored>;
    using context = keyed_context<Key, state, windowed<Key, Value>>;
    static constexpr bool has_timers = true;
};

/// The value of the window of this `size` that holds `time`. `on_new(start)` is told of a new one.
template <class Value>
[[gnu::noinline]] Value& find_or_open(open_windows<Value>& open, event_time time, event_time size,
                                      const Value& initial,
                                      std::invocable<event_time> auto on_new) {
    const event_time start = round_down(checked_time(time), size);
    const auto found = open.around(start).first;
    if (found.value != nullptr && found.start == start) return *found.value;
    on_new(start);
    return open.add(start, initial);
}

/// Each window has a timer at its last moment.
template <class Key, class Record, class Value, class Add>
struct tumbling_logic : window_types<Key, Record, Value, Value> {
    using typename window_types<Key, Record, Value, Value>::context;

    [[gnu::always_inline]] void on_record(context& at, Record& given) {
        open_windows<Value>& open = at.state();
        auto [start, value] = open.newest();
        if (value == nullptr || !is_inside(at.time(), start, size)) {
            value =
                std::addressof(find_or_open(open, at.time(), size, initial, [&](event_time first) {
                    at.set_timer(first + size - 1);
                }));
        }
        call_to_end(add, *value, std::move(given));
    }

    void on_timer(context& at, event_time /*time*/, timer_tag /*tag*/) {
        open_windows<Value>& open = at.state();
        const auto [start, value] = open.oldest();
        at.emit(windowed<Key, Value>{copy_of(at.key()), start, start + size, std::move(*value)});
        open.erase(start);
        if (open.empty()) at.erase();
    }

    event_time size;
    Value initial;
    Add add;
};

/// A record is added to one *pane*, the longest stretch of time that no window cuts. A window is
/// merged from its panes. A pane sets the timer of its first window, and that sets the next.
template <class Key, class Record, class Value, class Add, class Merge>
struct sliding_logic : window_types<Key, Record, Value, Value> {
    using typename window_types<Key, Record, Value, Value>::context;

    [[gnu::always_inline]] void on_record(context& at, Record& given) {
        open_windows<Value>& panes = at.state();
        auto [start, value] = panes.newest();
        if (value == nullptr || !is_inside(at.time(), start, pane_size)) {
            value = std::addressof(
                find_or_open(panes, at.time(), pane_size, initial, [&](event_time first) {
                    at.set_timer(round_down(first - size, slide) + slide + size - 1);
                }));
        }
        call_to_end(add, *value, std::move(given));
    }

    void on_timer(context& at, event_time last_moment, timer_tag /*tag*/) {
        open_windows<Value>& panes = at.state();
        const event_time end = last_moment + 1;
        auto oldest = panes.oldest();
        windowed<Key, Value> whole{copy_of(at.key()), end - size, end, *oldest.value};
        panes.for_each_before(end, [&](event_time start, const Value& pane) {
            if (start != oldest.start) call_to_end(merge, whole.value, pane);
        });
        at.emit(std::move(whole));

        for (; oldest.value != nullptr && oldest.start < end - size + slide;
             oldest = panes.oldest()) {
            panes.erase(oldest.start);
        }
        if (panes.empty()) return at.erase();
        if (oldest.start < end + slide) at.set_timer(last_moment + slide);
    }

    event_time size;
    event_time slide;
    Value initial;
    Add add;
    Merge merge;
    event_time pane_size = std::gcd(size, slide);
};

/// A key has a timer at or before the end of its oldest session. A record that lengthens a session
/// leaves the timer, which moves itself when it fires.
template <class Key, class Record, class Value, class Add, class Merge>
struct session_logic : window_types<Key, Record, Value, saved_session<Value>> {
    using typename window_types<Key, Record, Value, saved_session<Value>>::context;
    using open_sessions = open_windows<saved_session<Value>>;

    [[gnu::always_inline]] void on_record(context& at, Record& given) {
        open_sessions& open = at.state();
        const event_time time = checked_time(at.time());
        auto [start, session] = open.newest();
        if (session == nullptr || time < start || time > session->last + gap) {
            session = &place(at, open, time);
        }
        session->last = std::max(session->last, time);
        call_to_end(add, session->value, std::move(given));
    }

    void on_timer(context& at, event_time time, timer_tag /*tag*/) {
        open_sessions& open = at.state();
        const auto [start, oldest] = open.oldest();
        if (oldest != nullptr && oldest->last + gap <= time) {
            at.emit(windowed<Key, Value>{copy_of(at.key()), start, oldest->last + gap,
                                         std::move(oldest->value)});
            open.erase(start);
        }
        if (open.empty()) return at.erase();
        at.set_timer(open.oldest().value->last + gap);
    }

    /// Finds or makes the session of a record, and joins the two that the record bridges.
    [[gnu::noinline]] saved_session<Value>& place(context& at, open_sessions& open,
                                                  event_time time) {
        const auto [older, newer] = open.around(time);
        const bool touches_older = older.value != nullptr && time <= older.value->last + gap;
        if (newer.value == nullptr || newer.start > time + gap) {
            if (older.value == nullptr) at.set_timer(time + gap);
            return touches_older ? *older.value : open.add(time, {time, initial});
        }
        saved_session<Value> later = std::move(*newer.value);
        open.erase(newer.start);
        if (!touches_older) return open.add(time, std::move(later));
        saved_session<Value>& joined = *open.around(time).first.value;
        call_to_end(merge, joined.value, std::as_const(later.value));
        joined.last = later.last;
        return joined;
    }

    event_time gap;
    Value initial;
    Add add;
    Merge merge;
};

}  // namespace tidegate::detail
