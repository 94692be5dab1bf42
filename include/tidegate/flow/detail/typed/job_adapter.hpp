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

struct by_its_key {
    template <class Key, class Record>
    void operator()(step_call& call, const stamp& at, event_time time,
                    with_its_key<Key, Record>& given, bool /*may_move*/) const {
        const auto take = [&] { return std::move(given.record); };
        if constexpr (number_key<Key>) {
            call.edge->add(at, time, word_of(given.key)).template append<Record>(take);
        } else {
            call.edge->add(at, time, given.key).template append<Record>(take);
        }
    }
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
