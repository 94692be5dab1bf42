// Fits a `keyed_job`'s source and logic to the one stage of its flow.
//
// Such a job's records and state always look as if they had passed through their codecs, so a
// member that a codec leaves out never makes the output depend on a restart.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/flow/detail/typed/steps.hpp>
#include <tidegate/flow/detail/typed/survives_codec.hpp>

namespace tidegate::detail {

template <class Key, class Record>
struct with_its_key {
    static with_its_key make(const Key& key, const Record& record) {
        if constexpr (number_key<Key>) {
            return {key, as_stored(record)};
        } else {
            return {encode_key(key), as_stored(record)};
        }
    }

    std::conditional_t<number_key<Key>, Key, std::string> key;  // encoded, unless it is a number
    Record record;
};

template <class Logic>
concept has_time_to_live = requires(const Logic& logic) { logic.expire_after(); };

/// Gives a record the event time from which its state's time to live counts.
template <class Logic>
struct record_times {
    explicit record_times(const Logic& /*logic*/) noexcept {}
    static event_time of(const typename Logic::record& /*record*/) noexcept {
        return start_of_time;
    }
};

template <has_time_to_live Logic>
struct record_times<Logic> {
    explicit record_times(Logic given) : logic(std::move(given)) {}

    [[nodiscard]] event_time of(const typename Logic::record& record) const {
        static_assert(
            requires { event_time{logic.time_of(record)}; },
            "tidegate::keyed_job: a Logic with expire_after() needs "
            "tidegate::event_time time_of(const record&) const, since state expires by event "
            "time.");
        return logic.time_of(record);
    }

    Logic logic;
};

template <class Logic>
struct by_its_key {
    template <class Key, class Record>
    void operator()(step_call& call, const stamp& at, event_time /*time*/,
                    with_its_key<Key, Record>& given, bool /*may_move*/) const {
        const event_time time = times.of(given.record);
        const auto take = [&] { return std::move(given.record); };
        if constexpr (number_key<Key>) {
            call.edge->add(at, time, word_of(given.key)).template append<Record>(take);
        } else {
            call.edge->add(at, time, given.key).template append<Record>(take);
        }
    }

    record_times<Logic> times;
};

template <class Logic, class Task>
struct job_adapter {
    using key = typename Logic::key;
    using record = typename Logic::record;
    using state = typename Logic::state;
    using context = Task;
    static constexpr bool has_timers =
        requires(Logic& logic, Task& task, const event_time& time) { logic.on_timer(task, time); };

    decltype(auto) on_record(Task& task, record& given) {
        return logic.on_record(task, std::move(given));
    }

    decltype(auto) on_timer(Task& task, const event_time& time, std::int64_t /*tag*/) {
        if constexpr (has_timers) return logic.on_timer(task, time);
    }

    Logic logic;
};

}  // namespace tidegate::detail
