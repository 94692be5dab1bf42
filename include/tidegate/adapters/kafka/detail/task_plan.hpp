// What a task's flow must be like to give right results when each task has only its own partition.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/formats.hpp>
#include <tidegate/adapters/kafka/detail/settings.hpp>
#include <tidegate/adapters/kafka/record.hpp>
#include <tidegate/flow/detail/typed/steps.hpp>

namespace tidegate::detail::kafka {

/// The end of a step that packs records, with their event times, for a repartition topic.
template <class KeyOf>
struct into_repartition {
    template <class T>
    void operator()(step_call& call, const stamp& at, event_time time, T& value,
                    bool /*may_move*/) {
        byte_writer out;
        repartitioned<>::put_record_start(out, shape, time);
        codec<T>{}.encode(value, out);
        kafka_message packed{.key = std::string(read_with(key_of, value)),
                             .value = std::move(out).take()};
        call.out->append<kafka_message>(at, time, [&] { return std::move(packed); });
    }

    KeyOf key_of;
    std::uint32_t shape = 0;
};

template <class = on_use>
struct task_plan {
    struct repartition {
        std::string topic;
        std::size_t sink = 0;
        std::size_t source = 0;
    };

    static std::string repartition_topic(const std::string& group, const std::string& name) {
        std::string topic = group + '-' + name + "-repartition";
        std::replace_if(
            topic.begin(), topic.end(), [](char c) { return !is_topic_character(c); }, '_');
        check_topic_name(topic);
        return topic;
    }

    [[nodiscard]] bool may_be_idle() const {
        return std::any_of(flow->sources.begin(), flow->sources.end(), [](const source_plan& each) {
            return each.options.idle_after != duration::max();
        });
    }

    void check() const {
        if (inputs.empty()) refuse("its task reads no topic; begin with task.read(topic)");
        const std::string local = shape_of<kafka_key>();
        for (const stage_plan& stage : flow->stages) {
            if (stage.key_shape.find(local) != std::string::npos) continue;
            refuse("stage \"" + stage.name + "\" is not keyed by the record's Kafka key, so it " +
                   "would give results for each partition. Key it by a tidegate::kafka_key, or " +
                   "call task.repartition(name, stream, key_of) in place of key_by");
        }
        const std::vector<std::size_t> piece = flow->pieces();
        const std::size_t first_sink = flow->sources.size() + flow->stages.size();
        for (const repartition& each : repartitions) {
            if (piece[each.source] != piece[first_sink + each.sink]) continue;
            refuse("the records of repartition \"" + flow->sources[each.source].name + "\" meet " +
                   "a stream from before it, and each would wait for the other. Repartition that " +
                   "stream too, or give each a sink of its own");
        }
    }

    std::shared_ptr<flow_plan> flow;
    std::vector<std::string> inputs;  // the group shares out the partitions of the first
    std::vector<repartition> repartitions;

private:
    [[noreturn]] static void refuse(const std::string& text) {
        raise(errc::invalid_argument, "kafka_job: " + text);
    }
};

}  // namespace tidegate::detail::kafka
