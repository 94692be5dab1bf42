// Copies all that is under a directory or a prefix, and names what it cannot copy.
//
//     auto copying = copy_tree(io, files, "s3://bucket/site", "site", {.overwrite = true});
//     const tree_report done = main.run_until(std::move(copying));
//     for (std::size_t i = 0; i < done.sources.size(); ++i) {
//         if (!done.report.outcomes()[i]) std::cerr << done.sources[i] << " was not copied\n";
//     }
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/detail/copy/tree_plan.hpp>

namespace tidegate {

struct tree_report {
    /// Each file that was found, and each local directory that could not be listed.
    std::vector<std::string> sources;
    /// Has an outcome for each of the sources, in their order.
    copy_report report;
};

namespace detail {

template <class Use>
tree_report finish_tree(const tree_plan<Use>& plan, const copy_report& copied) {
    plan.protect_directories();
    std::vector<std::string> sources;
    sources.reserve(plan.requests.size() + plan.refused.size());
    for (const copy_request& each : plan.requests) sources.push_back(each.source);
    std::vector<result<std::uint64_t>> outcomes = copied.outcomes();
    std::exception_ptr failure = copied.failure();
    for (const failed_path& each : plan.refused) {
        sources.push_back(each.path);
        outcomes.emplace_back(each.failure);
        if (!failure || is_cancellation(failure)) failure = each.failure;
    }
    return {std::move(sources), {std::move(outcomes), std::move(failure)}};
}

template <executor Executor>
auto start_tree(const Executor& io, const any_file_system& files, const std::string& from,
                const std::string& to, copy_options options) {
    const auto plan =
        std::make_shared<const deferred<tree_plan<>, Executor>>(files, from, to, options.stop);
    plan->open_directories();
    options.keep_going = true;
    return copy_files(io, files, plan->requests, std::move(options))
        .then(io, [plan](const copy_report& copied) { return finish_tree(*plan, copied); });
}

}  // namespace detail

/// Copies each file under `from` to the same name under `to`, as `copy_files` does with
/// `keep_going`. The future fails only before anything is written, as when `from` is not there.
///
/// Into an S3 bucket, every name arrives unchanged. Anywhere else, an empty object `logs` beside
/// `logs/...` is a folder marker and is skipped; and a file fails if its name has a part that is
/// empty, `.` or `..`, if other files need its name for their directory, or if a symbolic link
/// under `to` is on its way.
template <class Executor>
future<tree_report> copy_tree(Executor&& io, any_file_system files, std::string from,
                              std::string to, copy_options options = {}) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        return async(
            io, [io = std::decay_t<Executor>(io), files = std::move(files), from = std::move(from),
                 to = std::move(to), options = std::move(options)]() mutable {
                return detail::start_tree(io, files, from, to, std::move(options));
            });
    }
}

}  // namespace tidegate
