#include "support/job_display.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/metrics.hpp>

namespace support {
namespace {

/// The cursor goes back to the start of the line, so a message from elsewhere replaces it.
void show_progress(const tidegate::job_status& job) {
    winsize terminal{};
    if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0) return;
    std::string line;
    if (job.phase != tidegate::job_phase::ended) {
        line = fmt::format("{} records, {:.0f}/s, checkpoint {}: {}", job.parts[0].records_in,
                           job.parts[0].rate, job.saved.checkpoint, job.waiting_for);
        line.resize(
            std::min<std::size_t>(line.size(), (terminal.ws_col > 1 ? terminal.ws_col : 80U) - 1));
        std::replace_if(
            line.begin(), line.end(),
            [](char each) { return static_cast<unsigned char>(each) < ' '; }, ' ');
    }
    std::cerr << "\x1b[K" + line + '\r';
}

class metrics_writer {
public:
    /// A mistyped flag must not replace a file of the user's.
    metrics_writer(std::string name, std::string path)
        : name_(std::move(name)), path_(std::move(path)) {
        if (path_.empty()) return;
        constexpr std::string_view ours = "# HELP tidegate_";
        std::string start(ours.size(), '\0');
        std::ifstream existing(path_);
        existing.read(start.data(), std::ssize(start));
        if (existing.gcount() != 0 && start != ours) {
            throw std::invalid_argument("--metrics-file would replace '" + path_ +
                                        "', which holds something else");
        }
        write({});
    }

    /// A full disk is no reason to stop the job.
    void update(const tidegate::job_status& job) {
        try {
            if (!path_.empty()) write(job);
            has_failed_ = false;
        } catch (const std::exception& failure) {
            if (!std::exchange(has_failed_, true))
                std::cerr << "the metrics are out of date: " << failure.what() << '\n';
        }
    }

private:
    /// The file is replaced in one step, so a reader never sees half of it.
    void write(const tidegate::job_status& job) const {
        tidegate::write_file(tidegate::local_file_system{}, path_,
                             tidegate::to_prometheus(job, name_), {.overwrite = true});
    }

    std::string name_;
    std::string path_;
    bool has_failed_ = false;
};

}  // namespace

void add_metrics_flag(command_line& flags, std::string& path) {
    flags.add_text({"--metrics-file", "FILE", "Kept up to date, in Prometheus's text format"},
                   path);
}

tidegate::job_options with_display(tidegate::job_options options, const std::string& name,
                                   const std::string& metrics_file) {
    options.on_status =
        [metrics = metrics_writer(name, metrics_file)](const tidegate::job_status& job) mutable {
            metrics.update(job);
            show_progress(job);
        };
    options.status_every = std::chrono::milliseconds(500);
    options.close_on_signal = true;
    return options;
}

void report_start(const tidegate::recovery_point& from) {
    for (const auto& damaged : from.damaged) std::cerr << "passed over: " << damaged.cause << '\n';
    if (from.checkpoint) std::cerr << "resuming from checkpoint " << from.checkpoint->id << '\n';
}

bool report_if_stopped(const tidegate::job_summary& done) {
    if (done.finished) return false;
    std::cerr << "stopped at checkpoint " << done.checkpoint << ", after " << done.records
              << " records; start it with the same checkpoints to go on\n";
    return true;
}

}  // namespace support
