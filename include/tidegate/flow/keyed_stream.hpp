// What `key_by` gives: the way into a *stage*, which keeps state and timers for each key.
//
//     auto balances = payments.key_by(&payment::account)
//                         .process<long>("balance", [](auto& at, const payment& paid) {
//                             at.emit(at.state() += paid.amount);
//                         });
//     auto receipts = orders.key_by(&order::id).join("paid", payments.key_by(&payment::order),
//                                                    tidegate::within{0s, 15min}, make_receipt);
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <tidegate/flow/detail/typed/function_logic.hpp>
#include <tidegate/flow/detail/typed/typed_stage.hpp>
#include <tidegate/flow/detail/typed/window_logic.hpp>
#include <tidegate/flow/stream.hpp>

namespace tidegate {

/// Each member that takes a `name` adds a stage. The name is the stage's identity in a checkpoint.
/// A stage's results come in the order in which one thread would give them: a record's results at
/// the record's place, and those of timers by time and then by the key's `<`.
template <class Key, class T, bool HasTime, class Input, bool HasDeadLetters>
class [[nodiscard]] keyed_stream {
public:
    using key_type = Key;
    using value_type = T;

    /// Calls `on_record(at, record)` for each record, and `on_timer(at, time)` or
    /// `on_timer(at, time, tag)` for each timer. `at` is a `keyed_context<Key, State,
    /// Results...>&`.
    ///
    /// The functions return nothing, or they wait: they return a future or are coroutines. Calls
    /// for one key then run one after another, and calls for different keys overlap.
    ///
    /// It returns a stream for one type in `Results`, and a tuple of streams for several. With no
    /// type, the results are of type `State`. With `void`, there are none.
    template <class State, class... Results, class OnRecord,
              class OnTimer = detail::no_timer_function>
    auto process(const std::string& name, OnRecord on_record, OnTimer on_timer = {}) const {
        static_assert(
            encodable<State>,
            "tidegate::keyed_stream::process: the state needs a codec, since a checkpoint "
            "saves it. Give a struct TIDEGATE_FIELDS(a, b).");
        if constexpr (sizeof...(Results) == 0) {
            return run_functions<State, State>(name, on_record, on_timer);
        } else if constexpr ((std::is_void_v<Results> && ...)) {
            run_functions<State>(name, on_record, on_timer);
        } else {
            return run_functions<State, Results...>(name, on_record, on_timer);
        }
    }

    /// Gives a `windowed<Key, Value>` for each window that has records, once the watermark has
    /// passed the window. The value starts as `initial`, and `add(value, record)` changes it.
    template <class Value, class Add>
    auto window(const std::string& name, tumbling kind, Value initial, Add add) const {
        check_window<Value, Add>();
        const event_time size = detail::checked_span(kind.size, 1, "the size of window", name);
        using logic = detail::tumbling_logic<Key, T, Value, Add>;
        return add_stage<windowed<Key, Value>>(name, "tumbling windows of " + std::to_string(size),
                                               logic{{}, size, std::move(initial), std::move(add)});
    }

    /// The same for windows that overlap. A record is added once, to a part that its windows share.
    /// `merge(value, later_value)` puts the parts together, so `initial` must count for nothing.
    template <class Value, class Add, class Merge>
    auto window(const std::string& name, sliding kind, Value initial, Add add, Merge merge) const {
        check_window<Value, Add, Merge>();
        const event_time slide = detail::checked_span(kind.slide, 1, "the slide of window", name);
        const event_time size = detail::checked_span(kind.size, slide, "the size of window", name);
        using logic = detail::sliding_logic<Key, T, Value, Add, Merge>;
        return add_stage<windowed<Key, Value>>(
            name, "windows of " + std::to_string(size) + " that slide by " + std::to_string(slide),
            logic{{}, size, slide, std::move(initial), std::move(add), std::move(merge)});
    }

    /// The same for sessions. `merge` joins two sessions that a record has bridged.
    template <class Value, class Add, class Merge>
    auto window(const std::string& name, sessions kind, Value initial, Add add, Merge merge) const {
        check_window<Value, Add, Merge>();
        const event_time gap = detail::checked_span(kind.gap, 0, "the gap of window", name);
        using logic = detail::session_logic<Key, T, Value, Add, Merge>;
        return add_stage<windowed<Key, Value>>(
            name, "sessions with a gap of " + std::to_string(gap),
            logic{{}, gap, std::move(initial), std::move(add), std::move(merge)});
    }

    // This exists to explain a mistake.
    template <class Kind, class Value, class Add>
        requires std::same_as<Kind, sliding> || std::same_as<Kind, sessions>
    auto window(const std::string& /*name*/, Kind /*kind*/, Value /*initial*/, Add /*add*/) const {
        static_assert(detail::never<Kind>,
                      "tidegate::keyed_stream::window: sliding windows and sessions need one more "
                      "function, merge(Value& into, const Value& other).");
        return timed_stream<windowed<Key, Value>>();
    }

    /// Lets a record through unless one of its key has gone through whose time is within `span`.
    template <class Logic = detail::distinct_logic<Key, T>>
    auto distinct(const std::string& name, event_span span) const {
        check_time();
        const event_time length = detail::checked_span(span, 0, "the span of", name);
        return add_stage<T>(name, "distinct for " + std::to_string(length), Logic{length});
    }

    /// The records of both streams, as a `std::variant` whose index 0 is this stream's.
    template <class OtherKey, class Other, bool OtherHasTime, class OtherInput>
    auto either(const keyed_stream<OtherKey, Other, OtherHasTime, OtherInput>& other) const {
        static_assert(std::same_as<Key, OtherKey>,
                      "tidegate::keyed_stream: both streams must have keys of the same type.");
        static_assert(
            !HasDeadLetters,
            "tidegate::keyed_stream: call dead_letters() after either(). A join has none.");
        other.input_.origin().check_is_of(input_.origin().flow());
        using record = std::variant<T, Other>;
        using input = detail::two_inputs<record, Input, OtherInput>;
        if (limits_.time_to_live != 0 || other.limits_.time_to_live != 0) refuse_time_to_live();
        constexpr bool both_have_time = HasTime && OtherHasTime;
        return keyed_stream<Key, record, both_have_time, input>(
            {input_, other.input_}, nullptr,
            {.timeout = std::min(limits_.timeout, other.limits_.timeout)});
    }

    /// Gives `combine(left, right)` for each pair with one key whose times are `within` the range.
    /// A result has the later of the two times.
    template <class Right, class Combine>
    auto join(const std::string& name, const Right& right, within range, Combine combine) const {
        return interval_join(name, right, range, std::move(combine));
    }

    /// The same, with two more streams: the left and the right records that nothing matched. Such a
    /// record comes when the watermark has passed the last time that could have matched it.
    template <class Right, class Combine>
    auto outer_join(const std::string& name, const Right& right, within range,
                    Combine combine) const {
        return interval_join<T, typename Right::value_type>(name, right, range, std::move(combine));
    }

    /// Gives `combine(left, right)` for each pair with one key in one window, as the window ends.
    template <class Right, class Combine>
    auto join(const std::string& name, const Right& right, tumbling kind, Combine combine) const {
        using other = typename Right::value_type;
        static_assert(
            std::invocable<Combine&, const T&, const other&>,
            "tidegate::keyed_stream::join: write combine as [](const Left&, const Right&).");
        const auto both = either(right);
        both.check_time();
        const event_time size = detail::checked_span(kind.size, 1, "the size of window", name);
        using result = joined<other, Combine>;
        return both.template add_stage<result>(
            name, "a join in windows of " + std::to_string(size),
            detail::window_join_logic<Key, T, other, Combine, result>{size, std::move(combine)});
    }

    /// If the next stage's function fails on a record, the job goes on. What that call did to the
    /// key's state and timers is undone, what it emitted is dropped, and `letters` gets the record.
    /// A failure of a timer still ends the job, and so does a misuse of tidegate or a lack of
    /// memory.
    ///
    /// Each call then costs a copy of the record, and of the key's state and timers.
    auto dead_letters(stream<dead_letter<T>>& letters) const {
        return keyed_stream<Key, T, HasTime, Input, true>(input_, &letters, limits_);
    }

    /// The `process` that follows erases a key's state when the watermark is `time_to_live` past
    /// the time of the key's latest record. The key's timers stay.
    keyed_stream expire_after(event_span time_to_live) const {
        static_assert(HasTime,
                      "tidegate::keyed_stream::expire_after: state expires by event time. Call "
                      ".event_time(&Record::time, lateness, tidegate::drop_late) before key_by.");
        return keyed_stream(
            input_, letters_,
            {detail::checked_span(time_to_live, 1, "the argument of", "expire_after"),
             limits_.timeout});
    }

    /// A call of the next stage's functions that takes this long ends the job with
    /// `errc::timed_out`. With `dead_letters`, a record's call that waits is asked to stop instead,
    /// through `at.stop_token()`, and its record becomes a dead letter. That call has as long again
    /// to end.
    keyed_stream timeout(duration limit) const {
        if (limit <= duration::zero())
            detail::raise(errc::invalid_argument, "a timeout must be above zero");
        return keyed_stream(input_, letters_, {limits_.time_to_live, limit});
    }

private:
    template <class, class, bool, class, bool>
    friend class keyed_stream;
    friend detail::stream_access;

    template <class Other, class Combine>
    using joined = std::remove_cvref_t<std::invoke_result_t<Combine&, const T&, const Other&>>;

    explicit keyed_stream(Input input, stream<dead_letter<T>>* letters = nullptr,
                          detail::stage_limits limits = {})
        : input_(std::move(input)), letters_(letters), limits_(limits) {}

    [[noreturn]] static void refuse_time_to_live() {
        detail::raise(errc::invalid_argument,
                      "expire_after() must come just before process(). Windows, joins and distinct "
                      "erase their own state");
    }

    static consteval void check_time() {
        static_assert(HasTime,
                      "tidegate: windows, joins and distinct need event time. Call "
                      ".event_time(&Record::time, lateness, tidegate::drop_late) before key_by.");
    }

    template <class Value, class Add, class... Merge>
    static consteval void check_window() {
        check_time();
        static_assert(
            encodable<Value> && std::copy_constructible<Value>,
            "tidegate::keyed_stream::window: the window's value must be copyable and have "
            "a codec. Give a struct TIDEGATE_FIELDS(a, b).");
        static_assert(std::invocable<Add&, Value&, T> && !std::invocable<Add&, Value, T>,
                      "tidegate::keyed_stream::window: write add as [](Value& value, const Record& "
                      "record), which changes the value. Value is the type of `initial`.");
        static_assert(((std::invocable<Merge&, Value&, const Value&> &&
                        !std::invocable<Merge&, Value, const Value&>)&&...),
                      "tidegate::keyed_stream::window: write merge as [](Value& into, const Value& "
                      "other), which changes `into`.");
    }

    template <class State, class... Results, class OnRecord, class OnTimer>
    auto run_functions(const std::string& name, OnRecord& on_record, OnTimer& on_timer) const {
        using context = keyed_context<Key, State, Results...>;
        static_assert(
            std::copy_constructible<OnRecord> && std::copy_constructible<OnTimer>,
            "tidegate::keyed_stream::process: each subtask needs a copy of the functions.");
        static_assert(detail::record_function<OnRecord, context, T>,
                      "tidegate::keyed_stream::process: write the function for records as "
                      "[](auto& at, const Record& record).");
        static_assert(
            detail::timer_function<OnTimer, context>,
            "tidegate::keyed_stream::process: write the function for timers as "
            "[](auto& at, tidegate::event_time time), or with a tidegate::timer_tag too.");
        using logic = detail::function_logic<Key, T, State, context, OnRecord, OnTimer>;
        return add_stage<Results...>(name, "process",
                                     logic{std::move(on_record), std::move(on_timer)});
    }

    template <class... Unmatched, class Right, class Combine>
    auto interval_join(const std::string& name, const Right& right, within range,
                       Combine combine) const {
        using other = typename Right::value_type;
        static_assert(
            std::invocable<Combine&, const T&, const other&>,
            "tidegate::keyed_stream::join: write combine as [](const Left&, const Right&).");
        const auto both = either(right);
        both.check_time();
        const event_time least =
            detail::checked_span(range.least, -detail::farthest_time,
                                 "the first number of within{least, most} in", name);
        const event_time most = detail::checked_span(
            range.most, least, "the second number of within{least, most} in", name);
        using result = joined<other, Combine>;
        using logic = detail::interval_join_logic<Key, T, other, Combine, result, Unmatched...>;
        return both.template add_stage<result, Unmatched...>(
            name, "a join within " + std::to_string(least) + " to " + std::to_string(most),
            logic{least, most, std::move(combine)});
    }

    template <class... Results, class Logic>
    auto add_stage(const std::string& name, const std::string& kind, Logic logic) const {
        if (limits_.time_to_live != 0 && kind != "process") refuse_time_to_live();
        const detail::stream_ports& origin = input_.origin();
        const std::size_t stage =
            detail::add_stage<HasDeadLetters>(origin.flow(), name, kind, std::move(logic), limits_);
        input_.connect(stage, detail::as_it_is{});
        const auto add_letters = [&] {
            if constexpr (HasDeadLetters) add_stream(stage, *letters_, "the dead letters");
        };
        if constexpr (sizeof...(Results) == 0) {
            add_letters();
        } else if constexpr (sizeof...(Results) == 1) {
            basic_stream<Results..., HasTime> results;
            add_stream(stage, results, "the results");
            add_letters();
            return results;
        } else {
            std::tuple<basic_stream<Results, HasTime>...> all;
            std::apply(
                [&](auto&... each) {
                    int number = 0;
                    (add_stream(stage, each, "output " + std::to_string(++number)), ...);
                },
                all);
            add_letters();
            return all;
        }
    }

    template <class Result, bool ResultHasTime>
    void add_stream(std::size_t stage, basic_stream<Result, ResultHasTime>& to,
                    const std::string& contents) const {
        const detail::stream_ports& origin = input_.origin();
        detail::stream_access::ports_of(to).add(
            origin.plan, origin.flow().add_stream(stage, detail::unsaved_type<Result>, contents));
    }

    Input input_;
    stream<dead_letter<T>>* letters_;
    detail::stage_limits limits_;
};

}  // namespace tidegate
