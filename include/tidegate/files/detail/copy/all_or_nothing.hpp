// A copy that takes back what it wrote if any part of it fails.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/detail/path_parts.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// What a copy may create, noted before it starts.
template <class Use = on_use>
class copy_undo {
public:
    /// An empty destination stands for a request that writes no file. Blocks.
    copy_undo(any_file_system files, std::vector<std::string> destinations)
        : files_(std::move(files)), destinations_(std::move(destinations)) {
        std::string previous;  // most destinations share a directory with the one before
        for (const std::string& each : destinations_) {
            if (!is_local_path(each)) continue;
            const std::string directory = parent_of(each);
            if (directory != std::exchange(previous, directory)) note_missing(directory);
        }
    }

    /// Blocks. A file that cannot be removed goes to the hook, so that it does not hide the cause.
    void take_back(const copy_report& report) const {
        for (std::size_t i = 0; i < destinations_.size(); ++i) {
            if (report.outcomes()[i].has_value() && !destinations_[i].empty()) {
                call_or_report([&] { files_.remove(destinations_[i]); });
            }
        }
        // A directory that is not empty has come to hold somebody else's files, and stays.
        for (const std::string& each : new_directories_) ::rmdir(each.c_str());
    }

private:
    void note_missing(std::string directory) {
        struct stat status {};
        while (!directory.empty() && ::lstat(directory.c_str(), &status) != 0 &&
               new_directories_.insert(directory).second) {
            directory = parent_of(directory);
        }
    }

    any_file_system files_;
    std::vector<std::string> destinations_;
    deferred<std::set<std::string, std::greater<>>, Use> new_directories_;  // children first
};

inline void refuse_overwriting(const copy_options& options) {
    if (options.overwrite) {
        raise(errc::invalid_argument,
              "state is never written over a file, as a failure could not bring that back; clear "
              "`overwrite`, and use new names");
    }
}

/// The report of a copy that succeeded; or, after `undo`, the first cause of its failure.
template <executor Executor, std::same_as<copy_report> Report, class Use>
future<Report> keep_all_or_nothing(Executor io, future<Report> copying, copy_undo<Use> undo) {
    return std::move(copying).then(
        inline_executor{}, [io, undo = std::move(undo)](Report report) mutable {
            if (!report.failure()) return make_ready_future(std::move(report));
            const auto tidy = [undo = std::make_shared<copy_undo<Use>>(std::move(undo)), report] {
                undo->take_back(report);
            };
            return async(io, tidy).handle(
                inline_executor{}, [tidy, report](const result<void>& tidied) -> Report {
                    if (!tidied) tidy();  // the executor is closed, and this is the last chance
                    rethrow(report.failure());
                });
        });
}

}  // namespace tidegate::detail
