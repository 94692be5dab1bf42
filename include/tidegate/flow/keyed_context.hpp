// What the functions of a keyed stage work with: one key's state, its timers, and the stage's
// output.
//
//     .process<long, alert>(
//         "overdrafts",
//         [](auto& at, const payment& paid) {
//             if ((at.state() += paid.amount) < 0) at.set_timer(at.time() + 60'000);
//         },
//         [](auto& at, tidegate::event_time) {
//             if (at.state() < 0) at.emit(alert{at.key(), at.state()});
//         })
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tidegate/flow/detail/typed/key_access.hpp>

namespace tidegate {

/// Tells apart the timers that one key has at one time.
using timer_tag = std::int64_t;

/// One record or timer at work. It holds its key, so nothing else touches that key meanwhile.
/// Besides the members below, it has `key()`, `state()`, `find_state()`, `get_executor()` and
/// `stop_token()`.
///
/// Thread safety: `get_executor()` only, which is where a coroutine resumes.
/// Lifetime: until the function has returned, or the work that it returned has finished.
template <class Key, class State, class... Results>
class keyed_context : public detail::key_access<Key, State> {
    template <std::size_t Index>
    using result_type = std::tuple_element_t<Index, std::tuple<Results...>>;

public:
    using detail::key_access<Key, State>::key_access;

    void set_state(State value) {
        this->changing().set_state([&] { return std::move(value); });
    }

    /// A key with no state and no timers costs nothing.
    void erase() { this->erase_state(); }

    /// The record's event time, or the timer's time.
    [[nodiscard]] event_time time() const noexcept { return this->site().time; }

    /// No later record has a time at or before this.
    [[nodiscard]] event_time watermark() const noexcept {
        const detail::stamp& at = this->site().at;
        const bool is_reached = at.is_record() || at.cause == this->site().stage->order.own_timers;
        return is_reached || at.time == start_of_time ? at.time : at.time - 1;
    }

    /// Whether only the end of the input has brought the stage this far. A timer that always sets
    /// another never lets the job end, so it should ask this first.
    [[nodiscard]] bool is_ending() const {
        return this->site().stage->only_end_reaches(this->site().at.time);
    }

    /// The timer fires when the watermark reaches `when`, or right after this call if the watermark
    /// is there already. Returns false if the key has that timer.
    bool set_timer(event_time when, timer_tag tag = 0) {
        return this->site().stage->set_timer(this->slot(), {when, tag});
    }

    /// Returns false if the key has no such timer.
    bool delete_timer(event_time when, timer_tag tag = 0) { return this->erase_timer({when, tag}); }

    /// Adds a result whose event time is `time()`. In a stage with several output streams, the
    /// value's type chooses the stream.
    template <class Value>
    [[gnu::always_inline]] void emit(Value&& value) {
        emit_at<index_for<std::remove_cvref_t<Value>>()>(time(), std::forward<Value>(value));
    }

    template <std::size_t Stream>
    [[gnu::always_inline]] void emit_to(result_type<Stream> value) {
        emit_at<Stream>(time(), std::move(value));
    }

    /// Adds a result with another event time. A time that would be late becomes the first that is
    /// not.
    template <std::size_t Stream = 0, class Value>
    [[gnu::always_inline]] void emit_at(event_time when, Value&& value) {
        using result = result_type<Stream>;
        static_assert(std::convertible_to<Value, result>,
                      "tidegate::keyed_context::emit: this is not the stage's type of result. Name "
                      "that type after the state's, as in process<State, Result>(...).");
        this->template add_result<result>(Stream, when,
                                          [&]() -> result { return std::forward<Value>(value); });
    }

private:
    template <class Value>
    static consteval std::size_t index_for() {
        constexpr std::size_t matches = (std::size_t{std::same_as<Value, Results>} + ... + 0);
        static_assert(
            sizeof...(Results) == 1 || matches == 1,
            "tidegate::keyed_context::emit: the value must have exactly one of the types "
            "in process<State, Results...>. Otherwise write at.template emit_to<N>(value).");
        std::size_t index = 0;
        (void)((matches == 0 || std::same_as<Value, Results> || (++index, false)) || ...);
        return index;
    }
};

}  // namespace tidegate
