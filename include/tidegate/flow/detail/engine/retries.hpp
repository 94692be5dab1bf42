// Tries a checkpoint or a commit again while its storage or its sink fails.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/detail/back_off.hpp>
#include <tidegate/flow/detail/engine/job_start.hpp>
#include <tidegate/flow/detail/engine/job_watch.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor.
template <class = on_use>
class job_retries {
public:
    job_retries(running_job<>& job, job_watch<>& watch) noexcept : job_(job), watch_(watch) {}

    lazy<void> run(const std::function<lazy<void>()>& attempt) {
        using namespace std::chrono_literals;
        back_off pauses({.initial_delay = 100ms, .max_delay = 10s, .jitter = 0});
        const std::function<bool()> never = [] { return false; };
        for (std::optional<time_point> give_up_at;;) {
            checkpoint_failure failed;
            try {
                co_await attempt();
                co_return watch_.end_task();
            } catch (...) {
                watch_.end_task();
                if (!give_up_at)
                    give_up_at = deadline_after(now(), job_.control.options.retry_checkpoints_for);
                failed = {last_id, std::current_exception(), pauses.next()};
                if (job_.control.is_stopped() || is_final(failed.cause) || now() >= *give_up_at)
                    throw;
            }
            report(failed);
            co_await job_.until(never, now() + failed.pause);
        }
    }

    /// The same for a call that blocks. `task` says what the job then waits for.
    lazy<void> call(std::string task, std::function<void()> blocking) {
        const std::function<lazy<void>()> attempt = [&] {
            watch_.expect("checkpoint " + std::to_string(last_id));
            watch_.begin_task(task);
            return wait_for(call_on(job_.storage, blocking));
        };
        co_await run(attempt);
    }

    checkpoint_id last_id = 0;  // of the latest checkpoint that has begun

private:
    [[nodiscard]] time_point now() const noexcept { return job_.home().now(); }

    static lazy<void> wait_for(future<void> call) { co_await std::move(call); }

    static bool is_final(const std::exception_ptr& failure) noexcept {
        const std::error_code code = error_code_of(failure);
        return code == errc::fenced || code == errc::incompatible || code == errc::newer_format ||
               code == errc::executor_closed || code == errc::invalid_argument ||
               code == errc::protocol_error || code == errc::damaged;
    }

    void report(const checkpoint_failure& failed) const {
        const std::string cause(without_prefix(describe(failed.cause)));
        watch_.monitor.progress.change([&](job_progress& progress) {
            ++progress.status.checkpoint_failures;
            progress.status.last_failure = cause;
            progress.is_retrying = true;
        });
        const job_options& options = job_.control.options;
        if (options.on_checkpoint_failure) return options.on_checkpoint_failure(failed);
        const std::error_code code = error_code_of(failed.cause);
        const bool is_ours = code && code.category() == error_category();
        report_notice(is_ours ? static_cast<errc>(code.value()) : errc::io_error,
                      "checkpoint " + std::to_string(failed.id) +
                          " failed, and the job will try again: " + cause);
    }

    running_job<>& job_;
    job_watch<>& watch_;
};

}  // namespace tidegate::detail
