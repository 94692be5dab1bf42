// The loops that run the user's stateless code over rows, and what each does with the results.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/typed/chain.hpp>
#include <tidegate/flow/detail/typed/typed_slot.hpp>

namespace tidegate::detail {

/// `End` is called as `end(call, stamp, time, value, may_move)` for each result of the chain.
template <class Chain, class End>
class fused_step final : public flow_step {
public:
    fused_step(Chain chain, End end) : chain_(std::move(chain)), end_(std::move(end)) {}

    [[nodiscard]] flow_step* clone() const override { return new fused_step(*this); }

    void run(step_call& call) override {
        auto* const values = static_cast<typename Chain::root*>(call.values);
        const event_time* const times = call.in.times.empty() ? nullptr : call.in.times.begin();
        const bool may_move_root = call.may_move;
        for (const row_run run : call.in.runs) {
            std::size_t index = run.begin;
            const auto stamp_of_row = [&] {
                return stamp{run.first.time, run.first.cause + (index - run.begin) * run.step,
                             run.first.order};
            };
            try {
                for (; index < run.end; ++index) {
                    chain_(values[index], may_move_root, [&](auto& value, bool may_move) {
                        end_(call, stamp_of_row(), times ? times[index] : start_of_time, value,
                             may_move);
                    });
                }
            } catch (...) {
                call.failed_at = stamp_of_row();
                throw;
            }
        }
    }

private:
    Chain chain_;
    End end_;
};

struct into_port {
    template <class T>
    [[gnu::always_inline]] void operator()(step_call& call, const stamp& at, event_time time,
                                           T& value, bool may_move) const {
        call.out->append<T>(at, time, [&] { return moved_or_copied(value, may_move); });
    }
};

struct into_sink {
    template <class T>
    [[gnu::always_inline]] void operator()(step_call& call, const stamp& at, event_time time,
                                           T& value, bool may_move) const {
        call.edge->add(at, time).append<T>([&] { return moved_or_copied(value, may_move); });
    }
};

/// A key function may return a view of text, which saves a copy.
template <class Given>
using key_type_for =
    std::conditional_t<std::same_as<Given, std::string_view> || std::same_as<Given, const char*>,
                       std::string, Given>;

/// `Wrap` makes the stage's record from the stream's.
template <class Key, class KeyOf, class Wrap>
struct into_stage {
    template <class T>
    [[gnu::always_inline]] void operator()(step_call& call, const stamp& at, event_time time,
                                           T& value, bool may_move) {
        using record = decltype(wrap(value, may_move));
        route(*call.edge, at, time, read_with(key_of, value)).template append<record>([&] {
            return wrap(value, may_move);
        });
    }

    template <class Given>
    [[gnu::always_inline]] column& route(edge_writer& edge, const stamp& at, event_time time,
                                         const Given& key) {
        if constexpr (number_key<Key>) {
            return edge.add(at, time, word_of(key));
        } else {
            encoded.clear();
            if constexpr (std::same_as<Given, Key>) {
                put_key(key, codec<Key>{}, encoded);
            } else {
                codec<Key>{}.encode(key, encoded);
            }
            return edge.add(at, time, bytes_as_text(encoded.bytes()));
        }
    }

    KeyOf key_of;
    Wrap wrap;
    byte_writer encoded{encoding::key};
};

struct as_it_is {
    template <class T>
    [[gnu::always_inline]] T operator()(T& value, bool may_move) const {
        return moved_or_copied(value, may_move);
    }
};

template <class Time>
concept point_in_time = std::integral<Time> || requires(Time time) {
    std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch());
};

template <point_in_time Time>
constexpr event_time to_event_time(Time time) {
    constexpr const char* too_far = "the record's time does not fit a signed 64-bit event_time";
    if constexpr (std::integral<Time>) {
        if (std::is_unsigned_v<Time> && static_cast<event_time>(time) < 0)
            raise(errc::invalid_argument, too_far);
        return static_cast<event_time>(time);
    } else {
        const std::chrono::duration<double, std::milli> roughly = time.time_since_epoch();
        if (!(roughly.count() > -9e18 && roughly.count() < 9e18))
            raise(errc::invalid_argument, too_far);
        return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
    }
}

/// Stamps each record of `run` with the watermark before it, and lists the late ones apart.
template <class = on_use>
void sort_out_late(step_call& call, const row_run& run) {
    split_timing& timing = *call.timing;
    stamp at = run.first;
    for (std::size_t index = run.begin; index < run.end; ++index, at.cause += run.step) {
        const event_time time = call.out->times[index];
        bool is_late = time <= run.first.time;
        if (timing.generator) {
            at.time = std::max(at.time, timing.generator->watermark());
            is_late |= timing.generator->on_record(time).late;
            const event_time after = timing.generator->watermark();
            if (timing.rises != nullptr && after > at.time)
                timing.rises->push_back({after, at.cause});
        }
        timing.late += is_late ? 1 : 0;
        if (rows* const into = is_late ? call.late : call.out) into->add_to_runs(at, index);
    }
}

/// Gives a source's records their times and their watermarks, and sets the late ones apart. The
/// values stay where they are.
template <class T, class TimeOf>
class timing_step final : public flow_step {
public:
    explicit timing_step(TimeOf time_of) : time_of_(std::move(time_of)) {}

    [[nodiscard]] flow_step* clone() const override { return new timing_step(*this); }

    void run(step_call& call) override {
        T* const values = static_cast<T*>(call.values);
        call.out->times.resize(call.in.values.size());
        event_time* const times = call.out->times.begin();
        for (const row_run run : call.in.runs) {
            std::size_t index = run.begin;
            bool has_late = false;
            try {
                for (; index < run.end; ++index) {
                    times[index] = to_event_time(read_with(time_of_, values[index]));
                    has_late |= times[index] <= run.first.time;
                }
            } catch (...) {
                call.failed_at = run.first;
                call.failed_at.cause += (index - run.begin) * run.step;
                throw;
            }
            if (has_late || call.timing->generator) {
                sort_out_late(call, run);
            } else {
                call.out->runs.push_back(run);
            }
        }
    }

private:
    TimeOf time_of_;
};

}  // namespace tidegate::detail
