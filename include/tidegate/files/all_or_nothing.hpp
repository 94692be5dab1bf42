// A copy that takes back what it wrote if any part of it fails.
#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <system_error>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// What a copy may create, noted before it starts.
class copy_undo {
public:
    /// An empty destination stands for a request that writes no file. Blocks.
    copy_undo(any_file_system files, std::vector<std::string> destinations)
        : files_(std::move(files)), destinations_(std::move(destinations)) {
        std::unordered_set<std::string> seen;
        std::error_code ignored;
        for (const std::string& each : destinations_) {
            if (!is_local_path(each)) continue;
            for (auto parent = std::filesystem::path(each).parent_path();
                 !parent.empty() && seen.insert(parent.string()).second &&
                 !std::filesystem::exists(std::filesystem::symlink_status(parent, ignored));
                 parent = parent.parent_path()) {
                new_directories_.insert(parent.string());
            }
        }
    }

    /// Blocks. A file that cannot be removed goes to the hook, so that it does not hide the cause.
    void take_back(const copy_report& report) const {
        for (std::size_t i = 0; i < destinations_.size(); ++i) {
            if (report.outcomes()[i].has_value() && !destinations_[i].empty()) {
                call_or_report([&] { files_.remove(destinations_[i]); });
            }
        }
        // One that is not empty has come to hold somebody else's files, and stays.
        std::error_code ignored;
        for (const std::string& each : new_directories_) {
            if (std::filesystem::is_directory(each, ignored))
                std::filesystem::remove(each, ignored);
        }
    }

private:
    any_file_system files_;
    std::vector<std::string> destinations_;
    std::set<std::string, std::greater<>> new_directories_;  // children first
};

inline void refuse_overwriting(const copy_options& options) {
    if (options.overwrite) {
        raise(errc::invalid_argument,
              "state is never written over a file, as a failure could not bring that back; clear "
              "`overwrite`, and use new names");
    }
}

/// The report of a copy that succeeded; or, after `undo`, the first cause of its failure.
template <executor Executor>
future<copy_report> keep_all_or_nothing(Executor io, future<copy_report> copying, copy_undo undo) {
    return std::move(copying).then(
        inline_executor{}, [io, undo = std::move(undo)](copy_report report) mutable {
            if (!report.failure()) return make_ready_future(std::move(report));
            const auto tidy = [undo = std::make_shared<copy_undo>(std::move(undo)), report] {
                undo->take_back(report);
            };
            return async(io, tidy).handle(
                inline_executor{}, [tidy, report](const result<void>& tidied) -> copy_report {
                    if (!tidied) tidy();  // the executor is closed, and this is the last chance
                    rethrow(report.failure());
                });
        });
}

}  // namespace tidegate::detail
