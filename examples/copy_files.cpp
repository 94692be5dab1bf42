// Copies the tree under a directory or an S3 prefix to another, each file by the best way there is.
#include <chrono>
#include <cstdio>
#include <filesystem>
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
                      throw std::invalid_argument("it must be auto, stream or s5cmd");
                  }
                  given.copier = name;
              });
    flags.parse(argc, argv);
    if (given.from.empty() || given.to.empty())
        throw std::invalid_argument("--from and --to cannot be empty");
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
        if (given.copier == "s5cmd")
            copiers.emplace_back(tidegate::s5cmd_copier{tidegate::s5cmd_options{}});
    }

    tidegate::mount_table files{tidegate::local_file_system{}};
    std::vector<tidegate::any_file_copier> copiers;
};

std::vector<tidegate::copy_request> list_tree(const tidegate::mount_table& files,
                                              const arguments& given, const std::stop_token& stop) {
    const std::string root = given.from.ends_with('/') ? given.from : given.from + '/';
    std::vector<tidegate::copy_request> requests;
    for (const tidegate::file_info& file : files.list(root, stop)) {
        requests.push_back(
            {file.path, tidegate::join_path(given.to, file.path.substr(root.size())), file.size});
    }
    if (requests.empty() && !std::filesystem::is_directory(root)) {
        throw std::runtime_error("'" + given.from +
                                 "' is not a directory or a prefix with files under it");
    }
    return requests;
}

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

void copy_tree(const arguments& given, const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    const stores where(given);
    support::progress_bar bar;
    tidegate::mailbox main{tidegate::sleep_at_once{}};
    const tidegate::thread_pool io{4, tidegate::sleep_at_once{}};

    tidegate::copy_options options{.copiers = where.copiers, .overwrite = true, .stop = stop};
    if (support::progress_bar::is_visible()) {
        options.progress = {main.get_executor(), [&](const auto& now) { show(bar, now); }};
    }
    const tidegate::copy_report report = main.run_until(tidegate::copy_files(
        io.get_executor(), where.files, list_tree(where.files, given, stop), std::move(options)));

    bar.clear();
    report.throw_if_failed();
    print_summary(report, std::chrono::steady_clock::now() - start);
}

}  // namespace

int main(int argc, char** argv) {
    const support::interrupt_watch interrupt;
    const int status =
        support::run_main("copy_files", [&] { copy_tree(parse(argc, argv), interrupt.token()); });
    return status != 0 && interrupt.token().stop_requested() ? 130 : status;
}
