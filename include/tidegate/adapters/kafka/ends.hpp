// A flow that reads and writes Kafka must not repeat a result after a crash, and its operator wants
// to see its lag. These ends commit a checkpoint's results and offsets in one transaction.
//
//     tidegate::kafka_ends kafka{{.cluster = {"localhost:9092"}, .group = "totals"}};
//     tidegate::dataflow flow;
//     flow.read("orders", kafka.source("orders"))
//         .map(to_invoice)
//         .write("out", kafka.sink("invoices"));
//     tidegate::run(flow, "checkpoints");
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/partition_split.hpp>
#include <tidegate/adapters/kafka/detail/topic_writer.hpp>
#include <tidegate/adapters/kafka/options.hpp>
#include <tidegate/adapters/kafka/record.hpp>
#include <tidegate/flow/dataflow.hpp>

namespace tidegate {

/// One partition, as a source of `kafka_record`.
using kafka_split = detail::kafka::partition_split<>;

/// Takes a stream of `kafka_message`. A reader with `isolation.level=read_committed` sees each
/// once.
class kafka_sink {
public:
    using row = kafka_message;

    /// @cond
    template <class Use = detail::on_use>
    std::unique_ptr<detail::sink_writer> make_writer(const std::string& name) && {
        return std::make_unique<detail::kafka::topic_writer<Use>>(
            std::move(committer_), detail::kafka::sink_ledger<Use>{name, topic_, tells_time_});
    }
    /// @endcond

private:
    friend class kafka_ends;
    friend class kafka_task;

    kafka_sink(std::shared_ptr<detail::kafka::committer<>> committer, std::string topic,
               bool tells_time = false)
        : committer_(std::move(committer)), topic_(std::move(topic)), tells_time_(tells_time) {}

    std::shared_ptr<detail::kafka::committer<>> committer_;
    std::string topic_;
    bool tells_time_;
};

/// Makes the Kafka sources and sinks of one flow. Like the flow, it serves one run.
///
/// Thread safety: build the flow on one thread. `lag()` and `idle_for()` may then come from any.
/// Lifetime: it may be destroyed before the flow.
class kafka_ends {
public:
    /// Throws `errc::invalid_argument` for a wrong option or property.
    template <class Use = detail::on_use>
    explicit kafka_ends(const kafka_ends_options& options)
        : committer_(std::make_shared<detail::kafka::committer<Use>>(
              std::make_shared<detail::kafka::cluster_link<Use>>(
                  std::make_shared<detail::kafka::settings<Use>>(options.cluster, options.group)),
              std::nullopt, options.if_marker_is_lost)) {}

    /// A split for each partition, for `dataflow::read`. It blocks to ask the cluster for their
    /// number, and throws `errc::not_found` if there is no such topic.
    template <class Use = detail::on_use>
    [[nodiscard]] std::vector<detail::kafka::partition_split<Use>> source(
        const std::string& topic, kafka_start start = kafka_start::earliest) const {
        detail::kafka::check_topic_name<Use>(topic);
        const std::int32_t count = shared<Use>().link->partitions_of(topic);
        std::vector<detail::kafka::partition_split<Use>> splits;
        splits.reserve(static_cast<std::size_t>(count));
        for (std::int32_t number = 0; number < count; ++number) {
            splits.emplace_back(committer_, detail::kafka::topic_partition{topic, number}, start);
        }
        return splits;
    }

    /// `topic` takes the messages that name none.
    template <class Use = detail::on_use>
    [[nodiscard]] kafka_sink sink(const std::string& topic) const {
        detail::kafka::check_topic_name<Use>(topic);
        return {committer_, topic};
    }

    /// The offsets between what the sources have read and their partitions' ends, as last fetched.
    template <class Use = detail::on_use>
    [[nodiscard]] std::int64_t lag() const {
        return shared<Use>().lag();
    }

    /// For how long every record has been read and committed. Zero while that is not so.
    template <class Use = detail::on_use>
    [[nodiscard]] duration idle_for() const {
        return shared<Use>().idle_for();
    }

private:
    template <class Use>
    [[nodiscard]] detail::kafka::committer<Use>& shared() const noexcept {
        return *committer_;
    }

    std::shared_ptr<detail::kafka::committer<>> committer_;
};

}  // namespace tidegate
