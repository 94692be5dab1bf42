// A Kafka sink as the engine sees it. It only keeps the rows, which the committer then sends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/committer.hpp>
#include <tidegate/flow/detail/plan.hpp>

namespace tidegate::detail::kafka {

template <class Use = on_use>
class topic_writer final : public sink_writer {
public:
    topic_writer(std::shared_ptr<committer<Use>> shared, sink_ledger<Use> ledger)
        : committer_(std::move(shared)),
          ledger_(committer_->sinks.emplace_back(std::move(ledger))) {
        joint = committer_;
        tells_time = ledger_.tells_time;
    }

    /// A row that Kafka would refuse must not enter a checkpoint, where it would fail each restart.
    void append(const column& values, std::size_t first, std::size_t end,
                byte_writer& to) const override {
        for (; first < end; ++first) {
            const kafka_message& row = values.values<kafka_message>()[first];
            if (!row.topic.empty()) {
                check_topic_name(row.topic);
                const auto limit = committer_->link->size_limit_of(row.topic);
                check_size(row, row.topic, limit.value_or(SIZE_MAX));
            }
            check_size(row, ledger_.topic, ledger_.size_limit);
            to.put_number(0);
            codec<kafka_message>::encode(row, to);
        }
    }

    void check(const pending_output& first, const recovery_point& from,
               bool is_repeatable) override {
        ledger_.start(first, from, is_repeatable);
        committer_->find_topics();
    }

    void note_progress(const stream_progress& progress) override {
        if (tells_time) ledger_.note.progress = progress;
    }

    pending_output prepare(std::string bytes, std::uint64_t first_row) override {
        return {ledger_.note.text(), first_row, std::move(bytes), ledger_.most_seen};
    }

    void commit(const pending_output& pending) override { ledger_.pending = pending; }

    void flush() override {}

private:
    /// At least what the row takes in a batch of its own.
    static std::size_t size_of(const kafka_message& row) noexcept {
        std::size_t size = 128 + (row.key ? row.key->size() : 0) + row.value.size();
        for (const kafka_header& each : row.headers) {
            size += 10 + each.name.size() + (each.value ? each.value->size() : 0);
        }
        return size;
    }

    void check_size(const kafka_message& row, const std::string& topic, std::size_t limit) const {
        if (size_of(row) <= limit) return;
        raise(errc::invalid_argument,
              "sink \"" + ledger_.name + "\" was given a record of " +
                  std::to_string(size_of(row)) + " bytes with the key \"" +
                  row.key.value_or("").substr(0, 100) + "\", and topic \"" + topic + "\" takes " +
                  std::to_string(limit) +
                  ". Make the record smaller, or raise the topic's max.message.bytes and any " +
                  "message.max.bytes in `properties`, and resume");
    }

    const std::shared_ptr<committer<Use>> committer_;
    sink_ledger<Use>& ledger_;
};

}  // namespace tidegate::detail::kafka
