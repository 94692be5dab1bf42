// A job that runs for months cannot write one file, and its readers must never see half of one.
// `rolling_files` cuts the output into part files that appear whole, on any file system.
//
//     lines.write("report", tidegate::rolling_files(tidegate::local_file_system{}, "report",
//                                                   {.suffix = ".csv", .header = "page,views\n"}));
//     // report/part-000000000001.csv, report/part-000000000002.csv, ...
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/flow/detail/ends/rolling_output.hpp>

namespace tidegate {

/// Each may differ when the job is resumed.
struct rolling_options {
    /// Ends the name of each part, such as ".csv".
    std::string suffix{};
    /// The first bytes of each part.
    std::string header{};
    /// A part appears once it has this many bytes after its header. It never splits a commit, so
    /// it may have more.
    std::uint64_t part_bytes = std::uint64_t{64} << 20U;
    /// A smaller part appears this long after its first commit, and when the job ends or is closed.
    duration flush_after = std::chrono::minutes(1);
};

/// A `committed_output` that `flushes_later`. A commit is durable at once, under the hidden
/// directory `.tidegate`, which must stay for as long as the job may resume. Parts sort in order by
/// name, and none is empty.
///
/// A consumer may remove parts. On a local disk it may do so as soon as they appear. Other file
/// systems cannot rename, so a part that is removed in the moment of a crash may appear again, with
/// the same name and bytes. A consumer avoids that by leaving the newest part.
///
/// It replaces no file, and removes only what it has staged. A job that was fenced out can add only
/// bytes that its successor would add, so the two need no lock.
///
/// Thread safety: copies share their place in the output, and take one call at a time. Make one
/// for each job.
class rolling_files {
public:
    /// Does no I/O.
    template <class = detail::on_use>
    rolling_files(any_file_system files, std::string directory, rolling_options options = {})
        : flush_after_(options.flush_after),
          directory_(directory.substr(0, directory.find_last_not_of('/') + 1)),
          output_(std::make_shared<detail::rolling_output<>>(
              std::move(files), std::move(directory), std::move(options.suffix),
              std::move(options.header), options.part_bytes)) {}

    /// Changes nothing, and throws where `commit(first)` would.
    template <class = detail::on_use>
    void check(const pending_output& first, const recovery_point& /*from*/) const {
        output_->check(first);
    }

    template <class = detail::on_use>
    [[nodiscard]] pending_output prepare(std::string bytes) const {
        return output_->prepare(std::move(bytes));
    }

    /// Adds nothing if it throws `errc::already_exists`, as the job is new and the directory has
    /// had output, or `errc::incompatible`, as that output is not the checkpoints'.
    template <class = detail::on_use>
    void commit(const pending_output& pending) const {
        output_->commit(pending);
    }

    /// Makes a part of the commits that are in none yet.
    template <class = detail::on_use>
    void flush() const {
        output_->flush();
    }

    [[nodiscard]] duration flush_after() const noexcept { return flush_after_; }

    /// By which a flow refuses two sinks in one directory.
    [[nodiscard]] const std::string& destination() const noexcept { return directory_; }

private:
    duration flush_after_;
    std::string directory_;
    std::shared_ptr<detail::rolling_output<>> output_;
};

}  // namespace tidegate
