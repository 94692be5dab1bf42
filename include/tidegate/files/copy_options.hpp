// What goes into `copy_files`, and what comes out. By default a copy replaces nothing, and its
// first failure stops the rest.
//
//     const tidegate::copy_options options{.overwrite = true, .keep_going = true};
//     const tidegate::copy_report report =
//         main.run_until(tidegate::copy_files(io, files, {{"in/a", "out/a"}}, options));
//     if (!report.outcomes()[0]) std::cerr << "in/a was not copied\n";
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/files/any_file_copier.hpp>

namespace tidegate {

struct copy_progress {
    std::size_t files_done = 0;
    std::size_t files_total = 0;
    std::uint64_t bytes_done = 0;
    std::uint64_t bytes_total = 0;  ///< Of the declared sizes.
};

/// A function that hears of progress, and the executor it runs on. Calls never overlap, and updates
/// that come while one is pending are merged. The last is made before the copy's future is ready.
struct progress_observer {
    progress_observer() = default;

    template <executor Executor, std::invocable<const copy_progress&> Observe>
    progress_observer(Executor place, Observe function)
        : execute([place](task work) mutable { place.execute(std::move(work)); }),
          observe(std::move(function)) {}

    std::function<void(task)> execute;
    callback<void(const copy_progress&)> observe;
};

struct copy_options {
    /// In order of preference. What none of them accepts is streamed.
    std::vector<any_file_copier> copiers{};
    /// If false, a destination that exists fails with `errc::already_exists`.
    bool overwrite = false;
    /// Whether a file counts as copied only once it would survive a loss of power. Unless it is
    /// set, `upload_state` syncs, as a manifest will name its files, and other copies do not.
    std::optional<bool> sync{};
    /// The most batches that run at once, each on a thread of the I/O executor.
    std::size_t concurrency = 4;
    /// Lowers every copier's own limits on the files and bytes in a batch.
    batch_limits limits{};
    std::stop_token stop{};
    progress_observer progress{};
    /// If false, the first failure stops the rest. If true, only a failure of a whole copier does,
    /// or `max_io_errors_in_a_row`, which mean that a store is out of reach or full.
    bool keep_going = false;

    static constexpr std::size_t max_io_errors_in_a_row = 20;
};

/// If it holds a real failure and nobody calls any of its members, the failure goes to the hook.
class copy_report {
public:
    template <class = detail::on_use>
    copy_report(std::vector<result<std::uint64_t>> outcomes, std::exception_ptr failure)
        : shared_(std::make_shared<contents>(std::move(outcomes), std::move(failure))) {}

    /// For each request, the bytes copied or why not. Those not tried have `errc::cancelled`.
    [[nodiscard]] const std::vector<result<std::uint64_t>>& outcomes() const noexcept {
        return read().outcomes;
    }

    /// The first real failure, or else `errc::cancelled` if a stop left anything out; or null.
    [[nodiscard]] const std::exception_ptr& failure() const noexcept { return read().failure; }

    void throw_if_failed() const {
        if (failure()) detail::rethrow(failure());
    }

private:
    struct contents {
        contents(std::vector<result<std::uint64_t>> each, std::exception_ptr first) noexcept
            : outcomes(std::move(each)), failure(std::move(first)) {}
        contents(const contents&) = delete;
        contents& operator=(const contents&) = delete;
        ~contents() {
            if (!was_read && failure && !detail::is_cancellation(failure))
                detail::report_unread(failure);
        }

        std::vector<result<std::uint64_t>> outcomes;
        std::exception_ptr failure;
        std::atomic<bool> was_read{false};
    };

    [[nodiscard]] const contents& read() const noexcept {
        shared_->was_read = true;
        return *shared_;
    }

    std::shared_ptr<contents> shared_;
};

}  // namespace tidegate
