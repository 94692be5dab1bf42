// Copies many files at once, each by the best way there is for it, and says what became of each.
//
//     auto copying = tidegate::copy_files(io, files, {{"in/a", "out/a"}, {"in/b", "out/b"}});
//     const tidegate::copy_report report = main.run_until(std::move(copying));
//     report.throw_if_failed();
#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/copy_options.hpp>
#include <tidegate/files/detail/copy/copy_job.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// Gives each request to the first of `options.copiers` that accepts it, and streams the rest
/// through `files`. The copying blocks threads of `io`.
///
/// A destination is whole or untouched. The first failure stops the rest, unless
/// `options.keep_going`, and the future is ready only when every transfer has ended and tidied up.
/// Before it writes anything, it refuses a destination that is named twice or is also a source, by
/// whatever links, mounts or spellings.
template <class Executor>
future<copy_report> copy_files(Executor&& io, any_file_system files,
                               std::vector<copy_request> requests, copy_options options = {}) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        detail::require_positive(options.concurrency, "copy_files: concurrency");
        return detail::start_copy(io, std::move(files), std::move(requests), std::move(options));
    }
}

}  // namespace tidegate
