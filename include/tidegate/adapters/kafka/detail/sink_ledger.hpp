// Compares the rows that a sink's checkpoint holds with those that the marker says Kafka has.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/formats.hpp>
#include <tidegate/adapters/kafka/options.hpp>
#include <tidegate/adapters/kafka/record.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/detail/random.hpp>

namespace tidegate::detail::kafka {

template <class Use = on_use>
struct sink_ledger {
    using entry = typename marker<Use>::entry;

    /// Comes before the job takes over, and may come again with another checkpoint.
    void start(const pending_output& first, const recovery_point& from, bool is_repeatable) {
        is_new = first.name.empty();
        if (is_new && (first.offset != 0 || !first.bytes.empty())) {
            raise(errc::incompatible, "sink \"" + name + "\" was no Kafka sink in the checkpoint");
        }
        note = is_new ? sink_note<Use>{random_bits()} : sink_note<Use>::parse(first.name);
        has_fallen_back = !from.damaged.empty();
        may_skip_ahead = has_fallen_back && is_repeatable;
        most_seen = first.digest;
    }

    /// Calls `visit(number, row)` for the pending rows, and returns the number after the last.
    std::uint64_t for_each_row(auto&& visit) const {
        std::uint64_t number = pending.offset;
        for (byte_reader in(text_as_bytes(pending.bytes), "a Kafka sink's rows"); !in.at_end();) {
            in.get_number(0);
            visit(number++, codec<kafka_message>::decode(in));
        }
        return number;
    }

    /// How many rows Kafka has, given what the marker of `group` holds under this sink's name.
    std::uint64_t rows_in_kafka(const entry* found, kafka_doubt if_lost, const std::string& group) {
        const std::uint64_t end = for_each_row([](std::uint64_t, const kafka_message&) {});
        const std::string whose = "sink \"" + name + "\" in group \"" + group + '"';
        note.group = hash_of(group);
        // The rows of a checkpoint that was taken under another group were counted there.
        const bool is_counted =
            end == pending.offset || sink_note<Use>::parse(pending.name).group == note.group;
        const bool is_ours = found != nullptr && found->identity == note.identity;
        if (is_ours && is_counted) return checked(found->rows, end, whose);
        if (!is_ours && found != nullptr && found->rows != 0) {
            raise(errc::incompatible,
                  whose + " has " + std::to_string(found->rows) + " rows from a job with other " +
                      "checkpoints. To resume, check that the checkpoint directory is spelt " +
                      "right and shared by every process. To start over, use a new group");
        }
        const bool is_in_doubt = end != pending.offset || (has_fallen_back && !is_new);
        if (!is_in_doubt || if_lost == kafka_doubt::skip) return std::max(end, most_seen);
        if (if_lost == kafka_doubt::send_again) return pending.offset;
        raise(errc::incompatible,
              "the marker of " + whose + " is gone, as after seven idle days or a reset of the " +
                  "group's offsets, so the checkpoint's " + std::to_string(end - pending.offset) +
                  " rows may or may not have been sent. Look at the topic, and start the job " +
                  "once with if_marker_is_lost set to send_again or skip");
    }

    std::string name;
    std::string topic;
    bool tells_time = false;
    std::size_t size_limit = 0;

    sink_note<Use> note{};  // for the next checkpoint
    pending_output pending{};
    std::optional<std::string> told_note{};  // whose progress the next tasks have

    bool is_new = true;
    bool has_fallen_back = false;
    bool may_skip_ahead = false;
    /// After a fall-back Kafka is ahead, and checkpoints record that until they have caught up.
    std::uint64_t most_seen = 0;

private:
    std::uint64_t checked(std::uint64_t rows, std::uint64_t end, const std::string& whose) {
        const bool is_explained = rows <= std::max(end, most_seen) || may_skip_ahead;
        if (rows >= pending.offset && is_explained) return most_seen = rows;
        raise(errc::incompatible,
              whose + " has " + std::to_string(rows) + " rows, and the checkpoint accounts for " +
                  std::to_string(rows > end ? end : pending.offset) +
                  (rows > end ? ": the checkpoint is older than the output"
                              : ": Kafka has lost transactions that it had confirmed"));
    }
};

}  // namespace tidegate::detail::kafka
