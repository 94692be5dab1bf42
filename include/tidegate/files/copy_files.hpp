// Copies many files, each by the best way there is for it.
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/copy_job.hpp>
#include <tidegate/files/copy_options.hpp>
#include <tidegate/files/copy_plan.hpp>
#include <tidegate/files/stream_copier.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// Gives each request to the first of `options.copiers` that accepts it, and streams the rest
/// through `files`. The copying blocks threads of `io`.
///
/// A destination is whole or untouched. The first failure stops the rest, and the future is ready
/// only when every transfer has ended and tidied up. Before any I/O, it refuses a destination that
/// is named twice or is also a source.
template <class Executor>
future<copy_report> copy_files(Executor&& io, any_file_system files,
                               std::vector<copy_request> requests, copy_options options = {}) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        detail::require_positive(options.concurrency, "copy_files: concurrency");
        if (auto refused = detail::find_conflict(requests)) {
            using outcome = result<std::uint64_t>;
            std::vector outcomes(requests.size(),
                                 outcome(detail::stock_failure<errc::cancelled>()));
            outcomes[refused->index] = outcome(refused->cause);
            return make_ready_future(copy_report(std::move(outcomes), std::move(refused->cause)));
        }
        options.copiers.emplace_back(stream_copier(std::move(files)));
        const auto job =
            std::make_shared<detail::copy_job>(std::move(requests), std::move(options));
        future<copy_report> report = job->get_future();
        for (std::size_t worker = 0; worker < job->useful_workers(); ++worker) {
            detail::post(io, task([job] { job->work(); }).release());
        }
        return report;
    }
}

}  // namespace tidegate
