// Puts the results of all subtasks in the order that one-at-a-time execution would give them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job/channel.hpp>
#include <tidegate/order/watermark_valve.hpp>

namespace tidegate::detail {

/// The record or the watermark that caused a result, and then the time of its timer.
struct result_origin {
    stream_position position = 0;
    event_time time = start_of_time;

    friend auto operator<=>(const result_origin&, const result_origin&) = default;
};

struct job_result {
    result_origin origin;
    std::string_view key;
    std::string_view bytes;

    static job_result get(byte_reader& in) {
        return {{codec<stream_position>::decode(in), codec<event_time>::decode(in)},
                in.get_string(),
                in.get_string()};
    }

    void put(byte_writer& out) const {
        codec<stream_position>::encode(origin.position, out);
        codec<event_time>::encode(origin.time, out);
        out.put_string(key);
        out.put_string(bytes);
    }
};

/// Sorts by the user's order of keys, and keeps the order of one key's results.
using key_sorter = void (*)(std::span<job_result>);

/// The valve merges positions, not event times: every watermark has a position, and so results
/// flow from a source that gives no watermarks too. It needs no saving, as a restored job's
/// subtasks all report again, and what they had finished is in the output or among the unmerged.
class result_merge {
public:
    result_merge(std::size_t subtasks, key_sorter sort_by_key)
        : valve_(subtasks), sort_by_key_(sort_by_key) {}

    /// `results` are encoded, one after another.
    void add(std::string results) {
        if (results.empty()) return;
        block& kept = blocks_.emplace_back(block{std::move(results)});
        for (byte_reader in(text_as_bytes(kept.bytes), "a job's results"); !in.at_end();) {
            kept.last =
                std::max(kept.last, unmerged_.emplace_back(job_result::get(in)).origin.position);
        }
    }

    /// The subtask has given every result up to `position`.
    void advance(std::size_t subtask, stream_position position) {
        if (!valve_.on_watermark(subtask, position).watermark) return;
        const auto later = std::ranges::stable_partition(
            unmerged_, [&](const job_result& each) { return each.origin.position <= merged(); });
        write({unmerged_.begin(), later.begin()});
        unmerged_.erase(unmerged_.begin(), later.begin());
        blocks_.remove_if([&](const block& each) { return each.last <= merged(); });
    }

    /// As `add` takes them.
    [[nodiscard]] std::string save_unmerged() const {
        byte_writer out;
        for (const job_result& each : unmerged_) each.put(out);
        return std::move(out).take();
    }

    [[nodiscard]] stream_position merged() const noexcept {
        return std::max(valve_.watermark(), stream_position{0});
    }
    [[nodiscard]] std::size_t unmerged() const noexcept { return unmerged_.size(); }
    [[nodiscard]] std::optional<std::size_t> slowest() const { return valve_.slowest_input(); }

    std::string output;         // merged, and in no checkpoint yet
    std::uint64_t written = 0;  // results that were ever put there

private:
    struct block {
        std::string bytes;
        stream_position last = 0;
    };

    void write(std::span<job_result> due) {
        std::ranges::stable_sort(due, {}, &job_result::origin);
        for (auto first = due.begin(); first != due.end();) {
            const auto last = std::find_if(first, due.end(), [&](const job_result& each) {
                return each.origin != first->origin;
            });
            if (last - first > 1) sort_by_key_({first, last});
            first = last;
        }
        for (const job_result& each : due) output += each.bytes;
        written += due.size();
    }

    watermark_valve valve_;
    key_sorter sort_by_key_;
    std::list<block> blocks_;  // what the results are views of
    std::vector<job_result> unmerged_;
};

}  // namespace tidegate::detail
