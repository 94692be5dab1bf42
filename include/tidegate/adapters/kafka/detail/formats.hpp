// What the Kafka adapter stores in checkpoints, in offset metadata and in repartition topics.
// docs/formats.md gives the layouts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/checksum.hpp>
#include <tidegate/flow/detail/joint_commit.hpp>
#include <tidegate/order/watermark_valve.hpp>

namespace tidegate::detail::kafka {

inline constexpr std::string_view marker_magic = "tidegate/";

inline std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed = 0) noexcept {
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// Reads a text of numbers, each after one separator.
class number_text {
public:
    number_text(std::string_view text, std::string_view name) noexcept : rest_(text), name_(name) {}

    /// Takes `magic` and the version after it.
    void expect_start(std::string_view magic) {
        if (!rest_.starts_with(magic)) fail();
        rest_.remove_prefix(magic.size() - 1);
        const auto version = next<std::uint32_t>(magic.back());
        if (version == 0) fail();
        if (version > 1) raise(errc::newer_format, std::string(name_) + " is of a later release");
    }

    template <std::integral T = std::uint64_t>
    T next(char separator) {
        if (!rest_.starts_with(separator)) fail();
        const std::size_t end = std::min(rest_.find_first_of(" :", 1), rest_.size());
        const std::optional<T> number = to_number<T>(rest_.substr(1, end - 1));
        if (!number) fail();
        rest_.remove_prefix(end);
        return *number;
    }

    [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }
    [[noreturn]] void fail() const { raise(errc::damaged, std::string(name_) + " is damaged"); }

private:
    std::string_view rest_;
    std::string_view name_;
};

/// How many rows of each sink Kafka has. It is ASCII, as Kafka rewrites other metadata.
template <class = on_use>
struct marker {
    struct entry {
        std::uint64_t identity = 0;
        std::uint64_t rows = 0;

        friend bool operator==(const entry&, const entry&) = default;
    };

    /// None for metadata that is not tidegate's.
    static std::optional<marker> parse(std::string_view text) {
        if (!text.starts_with(marker_magic)) return std::nullopt;
        number_text in(text, "the marker in the group's offsets");
        in.expect_start(marker_magic);
        marker read{in.next(' ')};
        while (!in.at_end()) {
            const std::uint64_t sink = in.next(' ');
            read.sinks[sink] = {in.next(':'), in.next(':')};
        }
        return read;
    }

    [[nodiscard]] std::string text() const {
        std::string all = std::string(marker_magic) + "1 " + std::to_string(sequence);
        for (const auto& [sink, each] : sinks) {
            all += ' ' + std::to_string(sink) + ':' + std::to_string(each.identity) + ':' +
                   std::to_string(each.rows);
        }
        return all;
    }

    std::uint64_t sequence = 0;              // rises with each transaction
    std::map<std::uint64_t, entry> sinks{};  // by the hash of the sink's name
};

/// What a checkpoint holds for a sink beside its rows, as the `name` of its output.
template <class = on_use>
struct sink_note {
    static sink_note parse(std::string_view text) {
        number_text in(text, "a Kafka sink's note in the checkpoint");
        in.expect_start("kafka/");
        const sink_note read{
            in.next(' '), in.next(' '), {in.next<event_time>(' '), in.next(' ') != 0}};
        if (!in.at_end()) in.fail();
        return read;
    }

    [[nodiscard]] std::string text() const {
        return "kafka/1 " + std::to_string(identity) + ' ' + std::to_string(group) + ' ' +
               std::to_string(progress.watermark) + (progress.is_idle ? " 1" : " 0");
    }

    std::uint64_t identity = 0;  // random, so that another job's marker is not taken for ours
    std::uint64_t group = 0;     // the hash of the group whose marker counts these rows
    stream_progress progress{};
};

/// Where a split goes on from.
template <class Use = on_use>
struct split_position {
    static constexpr std::string_view magic = "TGKAFKA1";

    static split_position parse(std::string_view bytes) {
        if (!bytes.starts_with(magic.substr(0, 7))) {
            raise(errc::incompatible, "the checkpoint's position is not that of a Kafka source");
        }
        if (!bytes.starts_with(magic)) {
            raise(errc::newer_format, "a Kafka source's position is of a later release");
        }
        return tidegate::decode<split_position>(bytes.substr(magic.size()));
    }

    [[nodiscard]] std::string bytes() const { return std::string(magic) + tidegate::encode(*this); }

    static auto fields(auto& self) {
        return std::tie(self.topic, self.next, self.last, self.last_hash, self.senders);
    }

    std::string topic{};
    std::int64_t next = -1;  // -1 until it is known
    /// The last record that was read, by which a restart knows the topic again.
    std::int64_t last = -1;
    std::uint64_t last_hash = 0;
    valve_state senders{};  // of a repartition topic: each sending task's watermark
};

/// The value of a record in a repartition topic.
template <class = on_use>
struct repartitioned {
    static constexpr std::uint64_t record_tag = 1;
    static constexpr std::uint64_t progress_tag = 2;

    /// The encoded record follows.
    static void put_record_start(byte_writer& out, std::uint32_t shape, event_time time) {
        out.put_number(record_tag);
        out.put_half_word(shape);
        codec<event_time>::encode(time, out);
    }

    static std::string of_progress(std::uint64_t sender, const stream_progress& progress) {
        byte_writer out;
        out.put_number(progress_tag);
        out.put_number(sender);
        codec<event_time>::encode(progress.watermark, out);
        out.put_number(progress.is_idle ? 1 : 0);
        return std::move(out).take();
    }

    /// Keeps a view of `value`.
    static repartitioned parse(std::string_view value, std::string_view name) {
        byte_reader in(text_as_bytes(value), name);
        repartitioned read;
        const std::uint64_t tag = in.get_number();
        if (tag == record_tag) {
            read.shape = in.get_half_word();
            read.time = codec<event_time>::decode(in);
            read.record = in.get_rest();
        } else if (tag == progress_tag) {
            read.sender = in.get_number();
            read.time = codec<event_time>::decode(in);
            read.is_idle = in.get_number(1) != 0;
            in.expect_end();
        } else {
            in.fail("the record was not written by this release of tidegate");
        }
        return read;
    }

    std::optional<std::uint64_t> sender{};  // none for a record
    event_time time = start_of_time;        // the record's, or the sender's watermark
    bool is_idle = false;
    std::uint32_t shape = 0;  // a hash of the record's
    std::string_view record{};
};

}  // namespace tidegate::detail::kafka
