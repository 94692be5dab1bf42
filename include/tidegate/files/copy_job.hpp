// One call of `copy_files` under way: its outcomes, its progress and its first failure.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/files/copy_options.hpp>
#include <tidegate/files/copy_plan.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/stop_link.hpp>

namespace tidegate::detail {

/// Each worker and each pending progress report holds a reference, and the last to let go delivers
/// the report. So that comes after all of them, whether they ran or a closed executor dropped them.
class copy_job : public std::enable_shared_from_this<copy_job> {
public:
    copy_job(std::vector<copy_request> requests, copy_options options)
        : options_(std::move(options)),
          plan_(std::move(requests), options_.copiers, options_.limits),
          entries_(plan_.requests.size()) {
        progress_.files_total = entries_.size();
        for (const copy_request& each : plan_.requests)
            progress_.bytes_total += each.size.value_or(0);
    }

    copy_job(const copy_job&) = delete;
    copy_job& operator=(const copy_job&) = delete;

    ~copy_job() {
        if (done_) done_.set_outcome_of([this] { return make_report(); });
    }

    future<copy_report> get_future() { return done_.open(); }

    [[nodiscard]] std::size_t useful_workers() const noexcept {
        return std::min(options_.concurrency, plan_.runs.size());
    }

    void work() noexcept {
        for (std::size_t run = next_run_++; run < plan_.runs.size(); run = next_run_++) {
            for (const copy_plan::batch& each : plan_.runs[run]) {
                if (writing_.stop.stop_requested()) return;
                batch_view(*this, each).copy();
            }
        }
    }

private:
    struct entry {
        std::optional<result<std::uint64_t>> outcome;
        std::uint64_t bytes_done = 0;
    };

    class batch_view final : public copy_batch {
    public:
        batch_view(copy_job& job, copy_plan::batch batch) noexcept : job_(job), batch_(batch) {}

        void copy() noexcept {
            std::exception_ptr thrown = result<void>::of([&] {
                                            job_.options_.copiers[batch_.copier].copy(*this);
                                        }).failure();
            for (std::size_t i = 0; i < batch_.count; ++i) {
                if (job_.has_outcome(batch_.first + i)) continue;
                if (thrown) return failed(i, std::move(thrown));
                if (options().stop.stop_requested()) return;
                return failed(i, make_failure(errc::io_error, "the copier gave no outcome for '" +
                                                                  requests()[i].source + "'"));
            }
            if (thrown) job_.stop_for(thrown);
        }

        [[nodiscard]] std::span<const copy_request> requests() const noexcept override {
            return std::span(job_.plan_.requests).subspan(batch_.first, batch_.count);
        }

        [[nodiscard]] const write_options& options() const noexcept override {
            return job_.writing_;
        }

        void progressed(std::size_t index, std::uint64_t bytes) noexcept override {
            if (job_.options_.progress.observe) job_.record(at(index), bytes, std::nullopt);
        }

        void succeeded(std::size_t index, std::uint64_t bytes) noexcept override {
            job_.record(at(index), bytes, result<std::uint64_t>(std::in_place, bytes));
        }

        void failed(std::size_t index, std::exception_ptr cause) noexcept override {
            job_.record(at(index), 0, result<std::uint64_t>(cause));
            job_.stop_for(cause);
        }

    private:
        [[nodiscard]] std::size_t at(std::size_t index) const noexcept {
            if (index >= batch_.count)
                abort_with("a copier reported on a request outside its batch");
            return batch_.first + index;
        }

        copy_job& job_;
        copy_plan::batch batch_;
    };

    bool has_outcome(std::size_t index) {
        const std::lock_guard lock(mutex_);
        return entries_[index].outcome.has_value();
    }

    void record(std::size_t index, std::uint64_t bytes,
                std::optional<result<std::uint64_t>> outcome) noexcept {
        std::unique_lock lock(mutex_);
        entry& target = entries_[index];
        if (target.outcome) return;
        progress_.bytes_done += bytes - std::exchange(target.bytes_done, bytes);
        if (outcome && outcome->has_value()) ++progress_.files_done;
        target.outcome = std::move(outcome);
        has_news_ = true;
        if (!options_.progress.observe || std::exchange(reporting_, true)) return;
        lock.unlock();
        post_progress();
    }

    void post_progress() noexcept {
        call_or_report([this] {
            options_.progress.execute([self = shared_from_this()] { self->report_progress(); });
        });
    }

    void report_progress() noexcept {
        std::unique_lock lock(mutex_);
        const copy_progress now = progress_;
        has_news_ = false;
        lock.unlock();
        call_or_report([&] { options_.progress.observe(now); });
        lock.lock();
        reporting_ = has_news_;
        if (!reporting_) return;
        lock.unlock();
        post_progress();
    }

    // The cancellations that follow a failure must not hide it.
    void stop_for(const std::exception_ptr& cause) noexcept {
        if (!is_cancellation(cause)) {
            const std::lock_guard lock(mutex_);
            if (!first_failure_) first_failure_ = cause;
        }
        stop_.request_stop();
    }

    copy_report make_report() {
        const std::exception_ptr& untried = writing_.stop.stop_requested()
                                                ? stock_failure<errc::cancelled>()
                                                : stock_failure<errc::executor_closed>();
        std::vector outcomes(entries_.size(), result<std::uint64_t>(untried));
        for (std::size_t i = 0; i < entries_.size(); ++i) {
            if (entries_[i].outcome) outcomes[plan_.origins[i]] = std::move(*entries_[i].outcome);
        }
        if (!first_failure_ && progress_.files_done != entries_.size()) first_failure_ = untried;
        return {std::move(outcomes), std::move(first_failure_)};
    }

    const copy_options options_;
    const copy_plan plan_;
    const stop_link stop_{options_.stop};
    const write_options writing_{options_.overwrite, options_.sync, stop_.token()};
    std::atomic<std::size_t> next_run_{0};
    state_writer<copy_report> done_;

    std::mutex mutex_;
    std::vector<entry> entries_;  // in the plan's order
    std::exception_ptr first_failure_;
    copy_progress progress_;
    bool has_news_ = false;
    bool reporting_ = false;
};

}  // namespace tidegate::detail
