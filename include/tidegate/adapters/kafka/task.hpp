// A `kafka_job` runs one flow for each partition number. A task is what that flow is built on.
//
//     void build(tidegate::kafka_task& task) {
//         const auto clicks =
//             task.read("clicks").map(parse).event_time(&click::time, 5s, tidegate::drop_late);
//         task.repartition("by page", clicks, &click::page, tidegate::drop_late)
//             .window("views", tidegate::tumbling{1min}, 0L, [](long& n, const click&) { ++n; })
//             .map(to_message)
//             .write("out", task.sink("views"));
//     }
#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <tidegate/adapters/kafka/detail/task_plan.hpp>
#include <tidegate/adapters/kafka/ends.hpp>

namespace tidegate {
namespace detail::kafka {
template <class Use>
class task_run;
}  // namespace detail::kafka

/// Every task must be built alike. A stage's key must be a `kafka_key`, or a struct or a tuple that
/// holds one, since only then are all of the key's records in one task.
class kafka_task {
public:
    /// This task's partition of `topic`, as a source with the topic's name. All the topics that a
    /// job reads must have the same number of partitions.
    template <class Use = detail::on_use>
    stream<kafka_record> read(const std::string& topic, const source_options& reading = {},
                              kafka_start start = kafka_start::earliest) {
        detail::kafka::check_topic_name<Use>(topic);
        auto records = flow_.read(
            topic, detail::kafka::partition_split<Use>(committer_, {topic, partition_}, start),
            reading);
        plan_.flow = detail::stream_access::ports_of(records).plan;
        plan_.inputs.push_back(topic);
        return records;
    }

    /// `topic` takes the messages that name none.
    template <class Use = detail::on_use>
    [[nodiscard]] kafka_sink sink(const std::string& topic) const {
        detail::kafka::check_topic_name<Use>(topic);
        return {committer_, topic};
    }

    /// A `key_by` across tasks, for a key that is text. The records go through a topic that the job
    /// creates, with their event times and watermarks, and arrive one checkpoint later.
    ///
    /// A stream with event time needs `late`, which is `drop_late` or an empty `stream<T>`. It gets
    /// the records that the watermark has passed, as when their task had been idle.
    template <class T, bool HasTime, class Chain, std::copy_constructible KeyOf, class... Late>
    auto repartition(const std::string& name, const basic_stream<T, HasTime, Chain>& records,
                     KeyOf key_of, Late&&... late) {
        static_assert(encodable<T>,
                      "tidegate::kafka_task::repartition: the record needs a codec. Give a struct "
                      "TIDEGATE_FIELDS(a, b).");
        static_assert(
            requires {
                requires std::convertible_to<detail::result_for<KeyOf, T>, std::string_view>;
            },
            "tidegate::kafka_task::repartition: the function must take the record by const "
            "reference and return text. For a number, return std::to_string(number).");
        static_assert(sizeof...(Late) == (HasTime ? 1 : 0),
                      "tidegate::kafka_task::repartition: a stream with event time, and no other, "
                      "needs a last argument: tidegate::drop_late, or a named "
                      "tidegate::stream<Record> that will get the late records.");
        const auto shape = static_cast<std::uint32_t>(detail::kafka::hash_of(shape_of<T>()));
        const auto arrived = through_topic(
            name, pack(stream<T>(records), detail::kafka::into_repartition<KeyOf>{key_of, shape}),
            shape, HasTime);
        return unpack<T>(arrived, late...).key_by([key_of](const T& record) mutable {
            return kafka_key::unchecked(detail::read_with(key_of, record));
        });
    }

    [[nodiscard]] std::int32_t partition() const noexcept { return partition_; }

    /// Those given to `run`. A task may change its own, as to have an observer know the partition.
    job_options options;
    /// Likewise. A back end that keeps state under a name, as Redis does, needs one for each task.
    std::function<any_state_backend()> make_backend;

private:
    template <class Use>
    friend class detail::kafka::task_run;

    template <class Use = detail::on_use>
    kafka_task(std::shared_ptr<detail::kafka::committer<>> committer, std::int32_t partition,
               std::int32_t partitions)
        : committer_(std::move(committer)), partition_(partition), partitions_(partitions) {}

    template <class T, class End>
    static stream<kafka_message> pack(stream<T> records, const End& end) {
        using step = detail::fused_step<detail::empty_chain<T>, End>;
        const detail::stream_ports& from = detail::stream_access::ports_of(records);
        stream<kafka_message> packed;
        for (const std::size_t port : from.ports) {
            detail::stream_access::ports_of(packed).add(
                from.plan,
                from.flow().add_step(new step({}, end), port, detail::unsaved_type<kafka_message>));
        }
        return packed;
    }

    /// The source is idle just when every sending task is, which it knows without the clock.
    template <class Use = detail::on_use>
    stream<kafka_record> through_topic(const std::string& name,
                                       const detail::deferred<stream<kafka_message>, Use>& packed,
                                       std::uint32_t shape, bool has_time) {
        const std::shared_ptr<detail::kafka::committer<Use>> shared = committer_;
        const std::string topic = plan_.repartition_topic(shared->link->chosen->group, name);
        packed.write(name + " (sent)", kafka_sink(shared, topic, has_time));
        source_options reading;
        if (has_time && plan_.may_be_idle()) reading.idle_after = std::chrono::milliseconds(50);
        const detail::kafka::repartition_input senders{static_cast<std::size_t>(partitions_),
                                                       shape};
        auto arrived = flow_.read(name,
                                  detail::kafka::partition_split<Use>(
                                      shared, {topic, partition_}, kafka_start::earliest, senders),
                                  reading);
        plan_.repartitions.push_back(
            {topic, plan_.flow->sinks.size() - 1, plan_.flow->sources.size() - 1});
        return arrived;
    }

    template <class T>
    static T decode_value(const kafka_record& packed) {
        return tidegate::decode<T>(packed.value);
    }

    template <class T>
    static auto unpack(const stream<kafka_record>& arrived) {
        return arrived.map(&decode_value<T>);
    }

    template <class T>
    static auto unpack(const detail::deferred<stream<kafka_record>, T>& arrived,
                       drop_late_t /*late*/) {
        return arrived.event_time(&kafka_record::time, source_watermarks, drop_late)
            .map(&decode_value<T>);
    }

    template <class T>
    static auto unpack(const detail::deferred<stream<kafka_record>, T>& arrived, stream<T>& late) {
        stream<kafka_record> packed_late;
        auto timed = arrived.event_time(&kafka_record::time, source_watermarks, packed_late);
        late = packed_late.map(&decode_value<T>);
        return std::move(timed).map(&decode_value<T>);
    }

    std::shared_ptr<detail::kafka::committer<>> committer_;
    std::int32_t partition_;
    std::int32_t partitions_;
    detail::kafka::task_plan<> plan_;
    dataflow flow_;
};

}  // namespace tidegate
