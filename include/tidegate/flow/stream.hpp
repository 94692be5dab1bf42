// A stream is a handle to the records at one point of a flow. Its members add to the flow, and
// nothing runs until the flow does.
//
//     tidegate::stream<click> late;
//     auto clicks = flow.read("clicks", tidegate::lines_of("clicks.jsonl"))
//                       .map(parse_click)
//                       .event_time(&click::time, 30s, late);
//     clicks.filter(&click::is_robot).map(to_line).write("robots", tidegate::output_file{"bots"});
//     late.map(to_line).write("late", tidegate::output_file{"late"});
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/flow/detail/typed/ends.hpp>
#include <tidegate/flow/detail/typed/stream_ends.hpp>
#include <tidegate/flow/windows.hpp>

namespace tidegate {

template <class T, bool HasTime, class Chain = detail::empty_chain<T>>
class basic_stream;

template <class Key, class T, bool HasTime, class Input, bool HasDeadLetters = false>
class keyed_stream;

/// Any stream of `T` converts to this, as for a function's parameter. It forgets event time.
template <class T>
using stream = basic_stream<T, false>;

/// Any stream of `T` that has event time converts to this.
template <class T>
using timed_stream = basic_stream<T, true>;

/// Tells `event_time` to leave late records out. The job's summary counts them.
inline constexpr struct drop_late_t {
} drop_late;

/// Tells `event_time` that the source gives the watermarks, with `add_watermark`.
inline constexpr struct source_watermarks_t {
} source_watermarks;

/// How `event_time` makes watermarks: from a lateness alone, or from `watermark_options`.
class watermark_rule {
public:
    watermark_rule(source_watermarks_t /*tag*/) noexcept : is_generated_(false) {}
    watermark_rule(const watermark_options<>& options) noexcept : options_(options) {}

    /// Nothing counts as too far ahead if the lateness is a number, whose unit is unknown.
    template <std::convertible_to<event_span> Span>
    watermark_rule(Span lateness) noexcept {
        options_.lateness = std::chrono::milliseconds(event_span(lateness).count);
        if constexpr (std::integral<Span>) options_.max_jump = std::chrono::milliseconds::max();
    }

    /// Null if the source gives the watermarks.
    [[nodiscard]] const watermark_options<>* options() const noexcept {
        return is_generated_ ? &options_ : nullptr;
    }

private:
    watermark_options<> options_;
    bool is_generated_ = true;
};

/// Records of type `T`, in one order that does not depend on threads or timing. `HasTime` says
/// whether they have event time. Write `auto`, `stream<T>` or `timed_stream<T>` for the type.
///
/// Functions must be copyable, since each split and subtask has its own copy, and must give the
/// same result when a record is replayed. A chain of calls is fused into one loop. A stream that
/// has a name may be read any number of times, and is computed once.
///
/// Thread safety: build a flow on one thread.
template <class T, bool HasTime, class Chain>
class [[nodiscard]] basic_stream {
    static constexpr bool is_plain = std::same_as<Chain, detail::empty_chain<T>>;
    using plain = basic_stream<T, HasTime>;

public:
    using value_type = T;

    /// An empty stream, for `event_time` or `dead_letters` to fill.
    basic_stream()
        requires is_plain
    = default;

    template <bool OtherHasTime, class OtherChain>
        requires(is_plain && (OtherHasTime || !HasTime))
    basic_stream(const basic_stream<T, OtherHasTime, OtherChain>& other)
        : from_(other.computed()) {}

    /// Replaces each record with `function(record)`.
    template <std::copy_constructible F>
    auto map(F function) && {
        static_assert(detail::reads_or_takes<F, T>,
                      "tidegate::stream::map: the function must take the stream's record, by value "
                      "or by const reference.");
        using mapped = detail::result_for<F, T>;
        static_assert(!std::is_void_v<mapped> && !detail::unfinished_work<mapped>,
                      "tidegate::stream::map: the function must return a value at once. Work that "
                      "waits belongs in key_by(...).process(...).");
        return then<mapped>(detail::map_chain<Chain, F>{std::move(chain_), std::move(function)});
    }

    /// Keeps the records for which `keeps(record)` is true.
    template <std::copy_constructible F>
    auto filter(F keeps) && {
        static_assert(std::predicate<F&, const T&>,
                      "tidegate::stream::filter: the function must take the stream's record by "
                      "const reference, and return a bool.");
        return then<T>(detail::filter_chain<Chain, F>{std::move(chain_), std::move(keeps)});
    }

    /// Replaces each record with the items of `function(record)`: a range or a `std::optional`.
    template <std::copy_constructible F>
    auto flat_map(F function) && {
        static_assert(detail::reads<F, T>,
                      "tidegate::stream::flat_map: the function must take the stream's record by "
                      "const reference.");
        using items = detail::result_for<F, T>;
        static_assert(detail::list_of_items<items> || detail::optional_item<items>,
                      "tidegate::stream::flat_map: the function must return a range, such as a "
                      "std::vector, or a std::optional.");
        return then<typename detail::item_of<items>::type>(
            detail::flat_map_chain<Chain, F>{std::move(chain_), std::move(function)});
    }

    /// Sends the records that have equal `key_of(record)` to one subtask of the next stage.
    template <std::copy_constructible KeyOf>
    auto key_by(KeyOf key_of) && {
        static_assert(detail::reads<KeyOf, T>,
                      "tidegate::stream::key_by: the function must take the stream's record by "
                      "const reference, or be a pointer to one of its members.");
        using key = detail::key_type_for<detail::result_for<KeyOf, T>>;
        static_assert(encodable<key> && encodable<T>,
                      "tidegate::stream::key_by: the record and the key each need a codec, since a "
                      "checkpoint may save them. Give a struct TIDEGATE_FIELDS(a, b).");
        static_assert(detail::ordered_key<key>,
                      "tidegate::stream::key_by: the key needs <, which orders the results of "
                      "timers. Add `auto operator<=>(const Key&) const = default;`.");
        using input = detail::keyed_input<key, Chain, KeyOf>;
        return detail::stream_access::make<keyed_stream<key, T, HasTime, input>>(
            input{std::move(from_), std::move(chain_), std::move(key_of)});
    }

    template <std::copy_constructible F>
    auto map(F function) const& {
        return plain(*this).map(std::move(function));
    }
    template <std::copy_constructible F>
    auto filter(F keeps) const& {
        return plain(*this).filter(std::move(keeps));
    }
    template <std::copy_constructible F>
    auto flat_map(F function) const& {
        return plain(*this).flat_map(std::move(function));
    }
    template <std::copy_constructible KeyOf>
    auto key_by(KeyOf key_of) const& {
        return plain(*this).key_by(std::move(key_of));
    }

    /// Gives each record the event time `time_of(record)`, which is an integer or a `chrono` time
    /// point. A record that is at or before its split's watermark is *late*. `late` is `drop_late`,
    /// or an empty `stream<T>` that gets the late records.
    ///
    /// Call it once for a source, before the stream is keyed.
    template <std::copy_constructible TimeOf, class Late>
    timed_stream<T> event_time(TimeOf time_of, const watermark_rule& watermarks,
                               Late&& late) const {
        constexpr bool keeps_late = std::same_as<Late, stream<T>&>;
        static_assert(
            keeps_late || std::same_as<std::remove_cvref_t<Late>, drop_late_t>,
            "tidegate::stream::event_time: the last argument must be tidegate::drop_late, "
            "or a named tidegate::stream<Record> that will get the late records.");
        static_assert(
            requires { requires detail::point_in_time<detail::result_for<TimeOf, T>>; },
            "tidegate::stream::event_time: the function must take the stream's record by "
            "const reference, and return an integer or a std::chrono::time_point.");
        timed_stream<T> timed;
        for (const std::size_t port : computed().ports) {
            const detail::step_plan& added =
                from_.flow().add_timing(new detail::timing_step<T, TimeOf>(time_of), port,
                                        watermarks.options(), keeps_late);
            timed.from_.add(from_.plan, added.to_port);
            if constexpr (keeps_late) late.from_.add(from_.plan, added.late_port);
        }
        return timed;
    }

    // This exists to explain a mistake.
    template <class TimeOf>
    auto event_time(TimeOf /*time_of*/, const watermark_rule& /*watermarks*/ = 0) const {
        static_assert(detail::never<TimeOf>,
                      "tidegate::stream::event_time: say how late a record may be, and where later "
                      "ones go: event_time(time_of, 30s, tidegate::drop_late), or give a "
                      "tidegate::stream<Record> in place of drop_late.");
        return timed_stream<T>();
    }

    /// The records of both streams. It has event time if both have.
    template <bool OtherHasTime, class OtherChain>
    basic_stream<T, HasTime && OtherHasTime> merge(
        const basic_stream<T, OtherHasTime, OtherChain>& other) const {
        basic_stream<T, HasTime && OtherHasTime> both(*this);
        for (const std::size_t port : other.computed().ports)
            both.from_.add(other.from_.plan, port);
        return both;
    }

    /// Ends the stream in a `row_sink`. A stream of `std::string` can also end in a
    /// `committed_output`, such as an `output_file`, which gets each string's bytes as they are.
    template <class Sink>
    void write(const std::string& name, Sink sink, const output_options& options = {}) && {
        constexpr bool is_text = std::same_as<T, std::string> && committed_output<Sink>;
        static_assert(is_text || !committed_output<Sink>,
                      "tidegate::stream::write: this output takes bytes. First map the records to "
                      "std::string, each with its newline.");
        static_assert(
            committed_output<Sink> || row_sink<Sink, T>,
            "tidegate::stream::write: a sink needs commit(std::uint64_t first_row, "
            "std::span<const Row>), and either committed_rows() or `static constexpr bool "
            "idempotent = true`, so that a restart repeats nothing.");
        static_assert(
            encodable<T>,
            "tidegate::stream::write: the row needs a codec, since a checkpoint saves it. "
            "Give a struct TIDEGATE_FIELDS(a, b).");
        if constexpr (is_text) {
            end_in(name, new detail::text_writer<Sink>(std::move(sink)), options.header);
        } else if constexpr (row_sink<Sink, T> && encodable<T>) {
            check_no_header(name, options);
            end_in(name, new detail::row_writer<T, Sink>(std::move(sink), name), {});
        }
    }

    /// The same for the sink of an adapter, such as Kafka's.
    template <detail::makes_own_writer Sink>
    void write(const std::string& name, Sink sink, const output_options& options = {}) && {
        static_assert(std::same_as<T, typename Sink::row>,
                      "tidegate::stream::write: first map the records to this sink's `row` type. "
                      "A Kafka sink takes tidegate::kafka_message.");
        check_no_header(name, options);
        end_in(name, std::move(sink).make_writer(name).release(), {});
    }

    template <class Sink>
    void write(const std::string& name, Sink sink, const output_options& options = {}) const& {
        plain(*this).write(name, std::move(sink), options);
    }

    /// Says that the records are not wanted. A flow refuses to run with a stream that goes nowhere.
    void discard() const {
        for (const std::size_t port : computed().ports)
            from_.flow().ports[port].is_discarded = true;
    }

private:
    template <class, bool, class>
    friend class basic_stream;
    friend detail::stream_access;

    basic_stream(detail::stream_ports from, Chain chain)
        : from_(std::move(from)), chain_(std::move(chain)) {}

    template <class Next, class NextChain>
    basic_stream<Next, HasTime, NextChain> then(NextChain chain) {
        return {std::move(from_), std::move(chain)};
    }

    /// The ports that hold the results of the chain, which is added to the flow on the first call.
    const detail::stream_ports& computed() const {
        detail::flow_plan& plan = from_.flow();
        if constexpr (is_plain) {
            return from_;
        } else {
            using step = detail::fused_step<Chain, detail::into_port>;
            for (std::size_t next = computed_.ports.size(); next < from_.ports.size(); ++next) {
                computed_.add(from_.plan, plan.add_step(new step(chain_, {}), from_.ports[next],
                                                        detail::unsaved_type<T>));
            }
            return computed_;
        }
    }

    static void check_no_header(const std::string& name, const output_options& options) {
        if (options.header.empty()) return;
        detail::raise(errc::invalid_argument, "sink \"" + name + "\" takes rows, and no header");
    }

    void end_in(const std::string& name, detail::sink_writer* writer, const std::string& header) {
        std::unique_ptr<detail::sink_writer> owned(writer);
        detail::flow_plan& plan = from_.flow();
        const std::size_t sink = plan.add_sink(name, owned.release(), detail::saved_type<T>,
                                               detail::describe_type<T>(), header);
        using step = detail::fused_step<Chain, detail::into_sink>;
        for (const std::size_t port : from_.ports)
            plan.add_edge(new step(chain_, {}), port, false, sink);
    }

    detail::stream_ports from_;
    Chain chain_{};
    mutable detail::stream_ports computed_;
};

}  // namespace tidegate
