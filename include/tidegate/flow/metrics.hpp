// A job's status in Prometheus's text format. tidegate opens no socket, so serve the text from your
// own server, or write it where node_exporter looks.
//
//     const std::string page = tidegate::to_prometheus(flow.status(), "clicks");
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/status_words.hpp>

namespace tidegate {

inline constexpr const char* prometheus_content_type = "text/plain; version=0.0.4; charset=utf-8";

namespace detail {

/// The format wants all the samples of one metric together, so they are gathered by name.
template <class = on_use>
class metrics_page {
public:
    void add_job(const job_status& job, std::string_view name) {
        const std::string of_job = name.empty() ? "" : label("flow", name);
        labels_ = of_job;
        add("running", "Whether the job is running.", job.phase == job_phase::running ? 1U : 0U);
        add("finished", "Whether the job has finished.", job.saved.finished ? 1U : 0U);
        add("uptime_seconds", "Time since the job had restored its state.", job.uptime);
        add("pending_output_bytes", "Results that wait for a checkpoint.", job.pending_output);
        add("checkpoints_total", "Checkpoints taken.", job.checkpoints);
        add("checkpoint_failures_total", "Failed attempts to save or commit a checkpoint.",
            job.checkpoint_failures);
        if (job.last_checkpoint) add_checkpoint(*job.last_checkpoint, job.checkpoint_age);
        for (const part_status& each : job.parts) {
            labels_ = of_job + (of_job.empty() ? "" : ",") + label("part", each.name) + ',' +
                      label("role", word_for(each.role));
            add_part(each);
        }
    }

    [[nodiscard]] std::string text() const {
        std::string all;
        for (const auto& [name, lines] : metrics_) all += lines;
        return all;
    }

private:
    void add_checkpoint(const checkpoint_report& last, duration age) {
        add("checkpoint_id", "The id of the last checkpoint.", last.id);
        add("checkpoint_age_seconds", "Time since the last checkpoint.", age);
        add("checkpoint_duration_seconds", "How long the last checkpoint took.", last.elapsed);
        add("checkpoint_written_bytes", "What the last checkpoint wrote.", last.written_bytes);
        add("checkpoint_size_bytes", "The last checkpoint with the files that it shares.",
            last.total_bytes);
    }

    void add_part(const part_status& part) {
        add("parallelism", "Splits or subtasks.", part.parallelism);
        add("records_in_total", "Records read or taken.", part.records_in);
        add("records_out_total", "Records passed on, emitted or committed.", part.records_out);
        add("busy_seconds_total", "Time at work, averaged over splits or subtasks.", part.busy);
        add("back_pressured_seconds_total", "Time held up by a later part or a checkpoint.",
            part.back_pressured);
        if (part.backlog) add("backlog_records", "Records that wait for the part.", *part.backlog);
        if (part.watermark) {
            add_text("watermark", "The watermark, in the unit of the flow's event time.",
                     part.watermark == end_of_time ? "+Inf" : std::to_string(*part.watermark));
        }
        if (part.role == part_role::source) add("late_records_total", "Late records.", part.late);
        if (part.role != part_role::stage) return;
        add("dead_letters_total", "Records that became dead letters.", part.dead_letters);
        if (part.keys) add("keys", "Keys that have state or timers.", *part.keys);
        add("timers", "Timers that are set.", part.timers);
        add("cache_hits_total", "Records and timers whose key was in memory.", part.cache_hits);
        add("cache_misses_total", "Keys that were asked of the back end.", part.cache_misses);
    }

    void add(std::string_view name, std::string_view help, std::uint64_t count) {
        add_text(name, help, std::to_string(count));
    }

    void add(std::string_view name, std::string_view help, duration time) {
        std::array<char, 32> digits{};
        const auto written = std::to_chars(digits.data(), digits.data() + digits.size(),
                                           std::chrono::duration<double>(time).count());
        add_text(name, help, {digits.data(), written.ptr});
    }

    void add_text(std::string_view name, std::string_view help, const std::string& value) {
        const std::string full = "tidegate_" + std::string(name);
        auto found = std::find_if(metrics_.begin(), metrics_.end(),
                                  [&](const auto& each) { return each.first == name; });
        if (found == metrics_.end()) {
            found =
                metrics_.emplace(found, name,
                                 "# HELP " + full + ' ' + std::string(help) + "\n# TYPE " + full +
                                     (name.ends_with("_total") ? " counter\n" : " gauge\n"));
        }
        found->second += full + (labels_.empty() ? "" : '{' + labels_ + '}') + ' ' + value + '\n';
    }

    /// One byte that is not UTF-8 would make Prometheus refuse the whole page, so it is numbered.
    static std::string label(const std::string& name, std::string_view value) {
        std::string text = name + "=\"";
        for (std::size_t size = 0; !value.empty();
             value.remove_prefix(std::max<std::size_t>(size, 1))) {
            size = size_of_character(value);
            if (size == 0) text += '<' + std::to_string(static_cast<unsigned char>(value[0])) + '>';
            if (value[0] == '\\' || value[0] == '"' || value[0] == '\n') text += '\\';
            text += value[0] == '\n' ? "n" : value.substr(0, size);
        }
        return text + '"';
    }

    /// 0 if the text does not begin with a character of UTF-8.
    static std::size_t size_of_character(std::string_view text) noexcept {
        const auto first = static_cast<unsigned char>(text[0]);
        const auto size = static_cast<std::size_t>(std::countl_one(first));
        if (size == 0) return 1;
        if (size == 1 || size > 4 || size > text.size()) return 0;
        std::uint32_t code = first & (0x7FU >> size);
        for (const char each : text.substr(1, size - 1)) {
            if ((each & 0xC0) != 0x80) return 0;
            code = code << 6U | (static_cast<unsigned char>(each) & 0x3FU);
        }
        constexpr std::array<std::uint32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
        return code >= least[size] && code <= 0x10FFFF && code >> 11U != 0x1B ? size : 0;
    }

    std::string labels_;
    std::vector<std::pair<std::string_view, std::string>> metrics_;
};

}  // namespace detail

/// With a `name`, each sample has the label `flow` with that name.
template <class Use = detail::on_use>
std::string to_prometheus(const job_status& job, std::string_view name = {}) {
    detail::metrics_page<Use> page;
    page.add_job(job, name);
    return page.text();
}

/// One page for several jobs, whose names must differ.
template <class Use = detail::on_use>
std::string to_prometheus(std::span<const std::pair<std::string, job_status>> jobs) {
    detail::metrics_page<Use> page;
    for (const auto& [name, job] : jobs) page.add_job(job, name);
    return page.text();
}

}  // namespace tidegate
