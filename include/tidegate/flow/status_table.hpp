// A job's status as a table, for a terminal or a log.
//
//     std::cerr << tidegate::to_table(flow.status());
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/flow/detail/status_words.hpp>

namespace tidegate {
namespace detail {

template <class = on_use>
struct status_table {
    using row = std::vector<std::string>;

    static std::string number(std::optional<std::uint64_t> count) {
        return count ? std::to_string(*count) : "-";
    }

    static std::string share(double part, double whole) {
        return whole > 0 ? std::to_string(static_cast<int>(100 * part / whole)) + '%' : "-";
    }

    static row row_of(const part_status& part, duration uptime) {
        const auto only = [&](part_role role, const std::string& cell) {
            return part.role == role ? cell : "-";
        };
        const auto of_uptime = [&](duration time) {
            return share(static_cast<double>(time.count()), static_cast<double>(uptime.count()));
        };
        const auto hits = static_cast<double>(part.cache_hits);
        const std::string watermark = part.watermark ? std::to_string(*part.watermark) : "-";
        return {title_of(part.role, part.name),
                number(part.records_in),
                number(static_cast<std::uint64_t>(part.rate)),
                number(part.records_out),
                only(part_role::source, number(part.late)),
                only(part_role::stage, number(part.dead_letters)),
                part.watermark == end_of_time ? "end" : watermark,
                number(part.backlog),
                of_uptime(part.busy),
                of_uptime(part.back_pressured),
                number(part.keys),
                only(part_role::stage, number(part.timers)),
                share(hits, hits + static_cast<double>(part.cache_misses))};
    }

    /// Counts the characters of UTF-8.
    static std::size_t width_of(const std::string& cell) {
        return static_cast<std::size_t>(std::count_if(
            cell.begin(), cell.end(), [](char byte) { return (byte & 0xC0) != 0x80; }));
    }

    static std::string aligned(const std::vector<row>& rows) {
        std::vector<std::string> lines(rows.size());
        for (std::size_t column = 0; column < rows[0].size(); ++column) {
            std::size_t width = 0;
            for (const row& each : rows) width = std::max(width, width_of(each[column]));
            for (std::size_t line = 0; line < rows.size(); ++line) {
                const std::string& cell = rows[line][column];
                const std::string gap(width - width_of(cell), ' ');
                lines[line] += column == 0 ? cell + gap : ("  " + gap).append(cell);
            }
        }
        std::string text;
        for (const std::string& each : lines) text.append(each) += '\n';
        return text;
    }

    static std::string checkpoints_of(const job_status& job) {
        std::string text = "no checkpoint in this run";
        if (const auto& last = job.last_checkpoint) {
            text = "checkpoint " + number(last->id) + ": " + time_in_words(job.checkpoint_age) +
                   " ago, took " + time_in_words(last->elapsed) + ", wrote " +
                   number(last->written_bytes) + " of " + number(last->total_bytes) + " bytes";
        }
        if (job.checkpoint_failures == 0) return text;
        return text + "\nfailed attempts: " + number(job.checkpoint_failures) + ", the last with " +
               job.last_failure;
    }
};

}  // namespace detail

/// A line for each part, one for the last checkpoint, and the sentence on what the job waits for.
template <class Use = detail::on_use>
std::string to_table(const job_status& job) {
    using table = detail::status_table<Use>;
    std::vector<typename table::row> rows{{"", "in", "in/s", "out", "late", "dead", "watermark",
                                           "backlog", "busy", "held", "keys", "timers", "hits"}};
    for (const part_status& each : job.parts) rows.push_back(table::row_of(each, job.uptime));
    return table::aligned(rows) + table::checkpoints_of(job) + '\n' + job.waiting_for + '\n';
}

}  // namespace tidegate
