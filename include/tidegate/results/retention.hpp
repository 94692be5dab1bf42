// A job that is remembered is never run twice, but its entry takes room. A retention says how long
// a `result_store` remembers a job once it has been cleaned up.
//
//     const tidegate::expire_results a_week{std::chrono::days(7)};
//     tidegate::result_store<std::string> store{main, io, files, "results", {.retention = a_week}};
//     const std::size_t removed = main.run_until(store.sweep()).removed;
#pragma once

#include <chrono>
#include <concepts>
#include <functional>
#include <ratio>
#include <string_view>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {
namespace detail {

/// Any duration converts to it without overflow.
using wide_milliseconds = std::chrono::duration<double, std::milli>;

/// A plain conversion would turn `hours::max()` negative, and so "for ever" into "delete".
constexpr std::chrono::milliseconds saturated_life(wide_milliseconds life) noexcept {
    using std::chrono::milliseconds;
    if (life >= milliseconds::max()) return milliseconds::max();
    return life.count() > 0 ? std::chrono::ceil<milliseconds>(life) : milliseconds{};
}

}  // namespace detail

/// `keep_for(id)` is how long an entry stays once it is clean: zero to have `mark_clean` remove it,
/// and a duration's `max()` for ever. Several I/O threads may call it at once.
template <class R>
concept result_retention = requires(const R& policy, std::string_view id) {
    { policy.keep_for(id) } -> std::convertible_to<detail::wide_milliseconds>;
};

/// The default: an id is never free again.
struct keep_results {
    static constexpr std::chrono::milliseconds keep_for(std::string_view /*id*/) noexcept {
        return std::chrono::milliseconds::max();
    }
};

/// `mark_clean` removes the entry, so a job that has ended looks like one that never was.
struct delete_results {
    static constexpr std::chrono::milliseconds keep_for(std::string_view /*id*/) noexcept {
        return {};
    }
};

/// `sweep` removes the entries that have been clean for this long.
class expire_results {
public:
    explicit expire_results(detail::wide_milliseconds time_to_live)
        : time_to_live_(detail::saturated_life(time_to_live)) {
        if (time_to_live_.count() > 0) return;
        detail::raise(errc::invalid_argument,
                      "expire_results: the time to live must be positive; to keep nothing, use "
                      "delete_results");
    }

    [[nodiscard]] std::chrono::milliseconds keep_for(std::string_view /*id*/) const noexcept {
        return time_to_live_;
    }

private:
    std::chrono::milliseconds time_to_live_;
};

/// Holds any `result_retention`, and is one.
class any_result_retention {
public:
    template <class Retention>
        requires(!std::same_as<Retention, any_result_retention>)
    any_result_retention(Retention policy) {
        static_assert(result_retention<Retention>,
                      "tidegate::result_store: retention must be keep_results{}, delete_results{}, "
                      "expire_results{time}, or have a const keep_for(std::string_view id) that "
                      "returns std::chrono::milliseconds.");
        keep_for_ = [held = std::move(policy)](std::string_view id) {
            return detail::saturated_life(held.keep_for(id));
        };
    }

    [[nodiscard]] std::chrono::milliseconds keep_for(std::string_view id) const {
        return keep_for_(id);
    }

private:
    std::function<std::chrono::milliseconds(std::string_view)> keep_for_;
};

/// A clock whose readings can be stored: the time of day, or a `manual_clock` in a test.
template <class C>
concept calendar_clock = stepped_clock<C> || requires(const C& clock) {
    { clock.now() } -> std::convertible_to<std::chrono::system_clock::time_point>;
};

/// Holds any `calendar_clock`.
class any_calendar_clock {
public:
    template <class Clock>
        requires(!std::same_as<Clock, any_calendar_clock>)
    any_calendar_clock(Clock clock) {
        static_assert(calendar_clock<Clock>,
                      "tidegate::result_store: the clock's readings are stored, and a steady clock "
                      "starts again at each boot. Pass std::chrono::system_clock{}, a clock whose "
                      "now() gives its time_point, or a tidegate::manual_clock.");
        read_ = [held = std::move(clock)] {
            return std::chrono::floor<std::chrono::milliseconds>(held.now().time_since_epoch());
        };
    }

    [[nodiscard]] std::chrono::milliseconds since_epoch() const { return read_(); }

private:
    std::function<std::chrono::milliseconds()> read_;
};

}  // namespace tidegate
