// The ways to cut a keyed stream by event time, for `window` and `join`, and what a window gives.
//
//     clicks.key_by(&click::page)
//         .window("views", tidegate::tumbling{1min}, 0L, [](long& n, const click&) { ++n; })
//         .map([](const tidegate::windowed<std::string, long>& page) { return page.value; });
#pragma once

#include <chrono>
#include <concepts>
#include <utility>

#include <tidegate/core/field_names.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

/// A length of event time. A `chrono` duration counts in milliseconds, as a `chrono` time does. If
/// your times are numbers in another unit, give a number in that unit.
struct event_span {
    constexpr event_span(std::integral auto steps) noexcept
        : count(static_cast<event_time>(steps)) {}

    template <class Count, class Period>
        requires std::convertible_to<std::chrono::duration<Count, Period>,
                                     std::chrono::milliseconds>
    constexpr event_span(std::chrono::duration<Count, Period> length) noexcept
        : count(std::chrono::milliseconds(length).count()) {}

    event_time count;
};

/// Windows of one `size`, end to end. They start at the multiples of the size.
struct tumbling {
    event_span size;
};

/// Windows of one `size` that start at each multiple of `slide`, which is at most the size.
struct sliding {
    event_span size;
    event_span slide;
};

/// A key's records share a window for as long as none is more than `gap` after the one before it.
/// The window starts at its first record, and ends at its last record plus the gap.
struct sessions {
    event_span gap;
};

/// Joins a left and a right record if the right one's time, less the left one's, is in this range.
/// Both ends count, and either may be negative.
struct within {
    event_span least;
    event_span most;
};

/// One key's window. As a record of its stream, it has the time `end - 1`, or `end` for a session.
template <class Key, class Value>
struct windowed {
    Key key;
    event_time start = 0;
    event_time end = 0;
    Value value;

    static auto fields(auto& self) {
        return named_fields<"key, start, end, value">(self.key, self.start, self.end, self.value);
    }
    friend bool operator==(const windowed&, const windowed&) = default;
};

/// A session that is still open, as its stage keeps it and a `checkpoint_reader` gives it.
template <class Value>
struct saved_session {
    event_time last = 0;  ///< The time of its last record.
    Value value;

    static auto fields(auto& self) { return named_fields<"last, value">(self.last, self.value); }
};

}  // namespace tidegate
