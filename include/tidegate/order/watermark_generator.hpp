// A watermark that simply follows the newest record lets one mistyped time make all later records
// late. A generator believes a large jump only when the next record confirms it.
//
//     tidegate::watermark_generator generator{{.lateness = 30s}};
//     for (const click& each : clicks) {
//         if (!generator.on_record(each.time_ms).late) process(each);
//         close_windows_up_to(generator.watermark());
//     }
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <optional>

#include <tidegate/core/error.hpp>
#include <tidegate/core/field_names.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

/// What one step of `event_time` stands for, such as `std::chrono::milliseconds`.
template <class Unit>
concept event_time_unit =
    std::same_as<Unit, std::chrono::duration<typename Unit::rep, typename Unit::period>> &&
    std::signed_integral<typename Unit::rep>;

template <event_time_unit Unit = std::chrono::milliseconds>
struct watermark_options {
    /// How far a record may be behind the newest time and still be on time.
    Unit lateness{};
    /// A time more than this plus the lateness ahead of the rest waits for confirmation.
    Unit max_jump = std::chrono::ceil<Unit>(std::chrono::days{30});
};

/// All that a generator knows, for a checkpoint. `encode` and `decode` take it as it is.
struct generator_state {
    event_time watermark = start_of_time;
    std::optional<event_time> newest{};       ///< The highest time that is believed.
    std::optional<event_time> unconfirmed{};  ///< The last record's time, if it waits for the next.

    static auto fields(auto& self) {
        return named_fields<"watermark, newest, unconfirmed">(self.watermark, self.newest,
                                                              self.unconfirmed);
    }
    friend bool operator==(const generator_state&, const generator_state&) = default;
};

/// What a record's time has shown.
struct time_verdict {
    bool late = false;  ///< This record is at or before the watermark.
    /// The time of the record before this one, if it has turned out to be far ahead of the stream.
    std::optional<event_time> stray{};

    friend bool operator==(const time_verdict&, const time_verdict&) = default;
};

/// Keeps a watermark just over `lateness` behind the newest time.
///
/// The first time, and one that is more than `max_jump` plus `lateness` ahead of the rest, moves
/// the watermark only once the next record is not that far behind it. Otherwise it is a stray,
/// and never moves the watermark. A confirmed time takes effect before the next record is judged,
/// so in a stream without strays the wait changes nothing about which records are late.
///
/// Thread safety: a plain value. A call takes O(1), allocates nothing and cannot overflow.
template <event_time_unit Unit = std::chrono::milliseconds>
class watermark_generator {
public:
    /// `saved` may come from a generator with other options; the watermark still never falls.
    explicit watermark_generator(watermark_options<Unit> options, generator_state saved = {})
        : lateness_(checked(options.lateness)),
          longest_step_(lateness_ + checked(options.max_jump)),
          watermark_(saved.watermark),
          newest_(saved.newest),
          unconfirmed_(saved.unconfirmed) {}

    time_verdict on_record(event_time time) noexcept {
        time_verdict verdict;
        if (unconfirmed_.is_set) [[unlikely]] {
            if (is_far_ahead(unconfirmed_.time, time)) {
                verdict.stray = unconfirmed_.time;
            } else {
                believe(unconfirmed_.time);
            }
            unconfirmed_.is_set = false;
        }
        verdict.late = time <= watermark_;
        if (!newest_.is_set || is_far_ahead(time, newest_.time)) [[unlikely]] {
            unconfirmed_ = maybe_time(time);
        } else {
            believe(time);
        }
        return verdict;
    }

    /// It never falls, and is never `end_of_time`. Any record may raise it, even a late one.
    [[nodiscard]] event_time watermark() const noexcept { return watermark_; }

    [[nodiscard]] generator_state state() const noexcept {
        return {watermark_, newest_.get(), unconfirmed_.get()};
    }

private:
    /// With std::optional for the members, g++ 12 gives callers false warnings at -O3.
    struct maybe_time {
        explicit maybe_time(std::optional<event_time> given) noexcept
            : time(given.value_or(0)), is_set(given.has_value()) {}

        [[nodiscard]] std::optional<event_time> get() const noexcept {
            return is_set ? std::optional(time) : std::nullopt;
        }

        event_time time;
        bool is_set;
    };

    static std::uint64_t checked(Unit span) {
        if (span < Unit::zero()) {
            detail::raise(errc::invalid_argument,
                          "watermark_generator: lateness and max_jump must not be negative");
        }
        return static_cast<std::uint64_t>(span.count());
    }

    /// Unsigned, since two times can be further apart than an `event_time` can say.
    static std::uint64_t distance(event_time from, event_time to) noexcept {
        return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
    }

    [[nodiscard]] bool is_far_ahead(event_time time, event_time other) const noexcept {
        return time > other && distance(other, time) > longest_step_;
    }

    void believe(event_time time) noexcept {
        if (newest_.is_set && time <= newest_.time) return;
        newest_ = maybe_time(time);
        if (distance(start_of_time, time) <= lateness_) return;
        // A record exactly `lateness` behind is on time, so the watermark stops one short of it.
        const event_time passed = time - static_cast<event_time>(lateness_) - 1;
        watermark_ = std::max(watermark_, passed);
    }

    std::uint64_t lateness_;
    std::uint64_t longest_step_;
    event_time watermark_;
    maybe_time newest_;
    maybe_time unconfirmed_;
};

}  // namespace tidegate
