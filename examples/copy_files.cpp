// Copies the tree under a directory or an S3 prefix to another, each file by the best way there is.
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/s3.hpp>
#include <tidegate/adapters/s5cmd.hpp>
#include <tidegate/files.hpp>

#include "support/command_line.hpp"
#include "support/interrupt.hpp"
#include "support/progress_bar.hpp"
#include "support/run_main.hpp"
#include "support/storage.hpp"

namespace {

struct arguments {
    std::string from;
    std::string to;
    std::string copier = "auto";
};

arguments parse(int argc, const char* const* argv) {
    arguments given;
    support::command_line flags("Copies a tree of files, replacing those that are there already.");
    flags.add_text({"--from", "SOURCE", "A directory or s3://bucket/prefix", true}, given.from);
    flags.add_text({"--to", "DESTINATION", "A directory or s3://bucket/prefix", true}, given.to);
    flags.add({"--copier", "auto|stream|s5cmd", "How to copy (default: auto)"},
              [&](const std::string& name) {
                  if (name != "auto" && name != "stream" && name != "s5cmd") {
                      throw std::invalid_argument("is not auto, stream or s5cmd");
                  }
                  given.copier = name;
              });
    flags.parse(argc, argv);
    if (given.from.empty() || given.to.empty())
        throw std::invalid_argument("--from and --to cannot be empty");
    support::check_location(given.from);
    support::check_location(given.to);
    return given;
}

/// Where the files are, and the copiers to try before streaming.
struct stores {
    explicit stores(const arguments& given) {
        if (given.copier == "auto") copiers.emplace_back(tidegate::local_copier{});
        if (!given.from.starts_with("s3://") && !given.to.starts_with("s3://")) return;
        const tidegate::s3_file_system s3{tidegate::s3_options{}};  // from the AWS_* settings
        files.mount("s3://", s3);
        if (given.copier == "auto") copiers.emplace_back(tidegate::s3_copier{s3});
        if (given.copier == "s5cmd") copiers.emplace_back(tidegate::s5cmd_copier{s3});
    }

    tidegate::mount_table files{tidegate::local_file_system{}};
    std::vector<tidegate::any_file_copier> copiers;
};

void show(support::progress_bar& bar, const tidegate::copy_progress& now) {
    // A file counts as a byte more, so that empty ones move the bar too.
    bar.show(static_cast<double>(now.bytes_done + now.files_done) /
                 static_cast<double>(now.bytes_total + now.files_total),
             std::to_string(now.files_done) + " of " + std::to_string(now.files_total) + " files");
}

void print_summary(const tidegate::copy_report& report, std::chrono::duration<double> elapsed) {
    unsigned long long bytes = 0;
    for (const auto& outcome : report.outcomes()) bytes += outcome.value();
    std::printf("%zu files, %llu bytes in %.2f s, %.1f MiB/s\n", report.outcomes().size(), bytes,
                elapsed.count(), static_cast<double>(bytes) / (1 << 20) / elapsed.count());
}

/// Names each file that failed, and then throws the count.
[[noreturn]] void report_failures(const tidegate::tree_report& done) {
    std::size_t copied = 0;
    std::size_t failed = 0;
    bool has_named_cause = false;
    for (std::size_t i = 0; i < done.sources.size(); ++i) {
        const auto& outcome = done.report.outcomes()[i];
        if (outcome) {
            ++copied;
        } else if (tidegate::error_code_of(outcome.failure()) != tidegate::errc::cancelled) {
            ++failed;
            has_named_cause = has_named_cause || outcome.failure() == done.report.failure();
            (void)std::fprintf(stderr, "copy_files: '%s' was not copied: %s\n",
                               done.sources[i].c_str(),
                               tidegate::describe(outcome.failure()).c_str());
        }
    }
    std::string count = std::to_string(copied) + " copied, " + std::to_string(failed) + " failed";
    if (const std::size_t left = done.sources.size() - copied - failed; left > 0) {
        count += ", " + std::to_string(left) + " left out when the copy stopped";
    }
    if (!has_named_cause) count += ": " + tidegate::describe(done.report.failure());
    throw std::runtime_error(count);
}

void run(const arguments& given, const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    const stores where(given);
    support::progress_bar bar;
    tidegate::mailbox main{tidegate::sleep_at_once{}};
    const tidegate::thread_pool io{4, tidegate::sleep_at_once{}};

    tidegate::copy_options options{.copiers = where.copiers, .overwrite = true, .stop = stop};
    if (support::progress_bar::is_visible()) {
        options.progress = {main.get_executor(), [&](const auto& now) { show(bar, now); }};
    }
    const tidegate::tree_report done = main.run_until(tidegate::copy_tree(
        io.get_executor(), where.files, given.from, given.to, std::move(options)));

    bar.clear();
    if (done.report.failure()) report_failures(done);
    print_summary(done.report, std::chrono::steady_clock::now() - start);
}

}  // namespace

int main(int argc, char** argv) {
    const support::interrupt_watch interrupt;
    const int status =
        support::run_main("copy_files", [&] { run(parse(argc, argv), interrupt.token()); });
    return status != 0 && interrupt.token().stop_requested() ? 130 : status;
}
