// The joins and de-duplication, as the logic of a keyed stage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>

#include <tidegate/flow/detail/typed/chain.hpp>
#include <tidegate/flow/detail/typed/time_arithmetic.hpp>
#include <tidegate/flow/keyed_context.hpp>
#include <tidegate/flow/state_map.hpp>

namespace tidegate::detail {

/// Puts a stream's record into one side of a two-sided stage's record.
template <class Either, std::size_t Side, class Then>
struct on_side {
    template <class T>
    [[gnu::always_inline]] auto operator()(T& value, bool may_move) const {
        Either either(std::in_place_index<Side>, moved_or_copied(value, may_move));
        return then(either, true);
    }

    Then then;
};

template <class T>
struct joinable {
    T value;
    bool is_matched = false;

    static auto fields(auto& self) {
        return named_fields<"value, is_matched">(self.value, self.is_matched);
    }
};

/// The records of one side, by their time and then by their arrival.
template <class T>
using join_side = state_map<std::pair<event_time, std::uint64_t>, T>;

template <class Left, class Right>
struct join_state {
    join_side<Left> left;
    join_side<Right> right;
    std::uint64_t arrivals = 0;

    static auto fields(auto& self) {
        return named_fields<"left, right, arrivals">(self.left, self.right, self.arrivals);
    }
};

/// Returns whether the record is the oldest of its side.
template <class State, class T>
bool keep(State& kept, join_side<T>& side, event_time time, T record) {
    const auto added = side.try_emplace({time, kept.arrivals++}, std::move(record)).first;
    return added == side.begin();
}

/// A record stays until the watermark has passed the last time at which it could be matched. The
/// oldest record of each side has a timer, whose tag is the side. `Unmatched` is `Left, Right` if
/// those are emitted too.
template <class Key, class Left, class Right, class Combine, class Result, class... Unmatched>
struct interval_join_logic {
    using key = Key;
    using record = std::variant<Left, Right>;
    using state = join_state<joinable<Left>, joinable<Right>>;
    using context = keyed_context<Key, state, Result, Unmatched...>;
    static constexpr bool has_timers = true;

    void on_record(context& at, record& given) {
        state& kept = at.state();
        const event_time time = checked_time(at.time());
        const auto emit = [&](event_time other, const Left& left, const Right& right) {
            at.emit_at(std::max(time, other), combine(left, right));
        };
        if (Left* left = std::get_if<0>(&given)) {
            const bool matched =
                match(kept.right, time + least, time + most,
                      [&](event_time other, const Right& right) { emit(other, *left, right); });
            if (detail::keep(kept, kept.left, time, joinable<Left>{std::move(*left), matched})) {
                at.set_timer(time + most, 0);
            }
        } else {
            Right& right = std::get<1>(given);
            const bool matched =
                match(kept.left, time - most, time - least,
                      [&](event_time other, const Left& each) { emit(other, each, right); });
            if (detail::keep(kept, kept.right, time, joinable<Right>{std::move(right), matched})) {
                at.set_timer(time - least, 1);
            }
        }
    }

    void on_timer(context& at, event_time time, timer_tag side) {
        state& kept = at.state();
        if (side == 0) {
            expire<1>(at, kept.left, time - most);
            if (!kept.left.empty()) at.set_timer(kept.left.begin()->first.first + most, 0);
        } else {
            expire<2>(at, kept.right, time + least);
            if (!kept.right.empty()) at.set_timer(kept.right.begin()->first.first - least, 1);
        }
        if (kept.left.empty() && kept.right.empty()) at.erase();
    }

    /// Visits the records from `first` to `last`, the oldest first. Returns whether there were any.
    template <class T>
    static bool match(join_side<joinable<T>>& side, event_time first, event_time last, auto visit) {
        bool found = false;
        for (auto each = side.lower_bound(std::pair(first, std::uint64_t{0}));
             each != side.end() && each->first.first <= last; ++each) {
            visit(each->first.first, each->second.value);
            if (!each->second.is_matched) side.change(each).is_matched = true;
            found = true;
        }
        return found;
    }

    template <std::size_t Stream, class T>
    static void expire(context& at, join_side<joinable<T>>& side, event_time until) {
        while (!side.empty() && side.begin()->first.first <= until) {
            const auto oldest = side.begin();
            if constexpr (sizeof...(Unmatched) != 0) {
                if (!oldest->second.is_matched) {
                    at.template emit_to<Stream>(std::move(side.change(oldest).value));
                }
            }
            side.erase(oldest);
        }
    }

    event_time least;
    event_time most;
    Combine combine;
};

/// A record is kept by the start of its window. The oldest window has a timer at its last moment.
template <class Key, class Left, class Right, class Combine, class Result>
struct window_join_logic {
    using key = Key;
    using record = std::variant<Left, Right>;
    using state = join_state<Left, Right>;
    using context = keyed_context<Key, state, Result>;
    static constexpr bool has_timers = true;

    void on_record(context& at, record& given) {
        state& kept = at.state();
        const event_time start = round_down(checked_time(at.time()), size);
        const bool is_oldest =
            given.index() == 0
                ? detail::keep(kept, kept.left, start, std::move(std::get<0>(given)))
                : detail::keep(kept, kept.right, start, std::move(std::get<1>(given)));
        if (is_oldest) at.set_timer(start + size - 1);
    }

    void on_timer(context& at, event_time last_moment, timer_tag /*tag*/) {
        state& kept = at.state();
        const auto ends = [&](const auto& side, auto entry) {
            return entry != side.end() && entry->first.first <= last_moment;
        };
        for (auto left = kept.left.begin(); ends(kept.left, left); left = kept.left.erase(left)) {
            for (auto right = kept.right.begin(); ends(kept.right, right); ++right) {
                at.emit(combine(left->second, right->second));
            }
        }
        while (ends(kept.right, kept.right.begin())) kept.right.erase(kept.right.begin());
        if (!kept.left.empty()) at.set_timer(kept.left.begin()->first.first + size - 1);
        if (!kept.right.empty()) at.set_timer(kept.right.begin()->first.first + size - 1);
        if (kept.left.empty() && kept.right.empty()) at.erase();
    }

    event_time size;
    Combine combine;
};

/// Keeps the times of the records that it has let through, each until nothing can be near it.
template <class Key, class Record>
struct distinct_logic {
    using key = Key;
    using record = Record;
    using state = state_map<event_time, std::monostate>;
    using context = keyed_context<Key, state, Record>;
    static constexpr bool has_timers = true;

    void on_record(context& at, Record& given) const {
        const event_time time = checked_time(at.time());
        if (const state* passed = at.find_state()) {
            const auto nearest = passed->lower_bound(time - span);
            if (nearest != passed->end() && nearest->first <= time + span) return;
        }
        at.state().try_emplace(time);
        at.set_timer(time + span);
        at.emit(std::move(given));
    }

    void on_timer(context& at, event_time time, timer_tag /*tag*/) const {
        at.state().erase(time - span);
        if (at.state().empty()) at.erase();
    }

    event_time span;
};

}  // namespace tidegate::detail
