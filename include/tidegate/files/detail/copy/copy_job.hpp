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
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/copy_options.hpp>
#include <tidegate/files/detail/copy/aliases.hpp>
#include <tidegate/files/detail/copy/copy_plan.hpp>
#include <tidegate/files/stream_copier.hpp>
#include <tidegate/future/detail/stop_link.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

/// Each worker and each pending progress update holds a reference to the job, and the job's
/// destructor delivers the report. So the report comes after all of them, whether they ran or a
/// closed executor dropped them.
template <class Use = on_use>
class copy_job : public std::enable_shared_from_this<copy_job<Use>> {
    using copy_outcome = deferred<result<std::uint64_t>, Use>;
    using report = deferred<copy_report, Use>;

public:
    copy_job(std::vector<copy_request> requests, copy_options options)
        : options_(std::move(options)),
          plan_(std::move(requests), options_.copiers, options_.limits),
          entries_(plan_.requests.size()) {
        progress_.files_total = entries_.size();
        for (const copy_request& each : plan_.requests)
            progress_.bytes_total += each.size.value_or(0);
    }

    /// The report of a copy that writes nothing, if its requests are in conflict.
    static std::optional<report> refusal_of(const std::vector<copy_request>& requests) {
        auto refused = find_conflict<Use>(requests);
        if (!refused) return std::nullopt;
        std::vector outcomes(requests.size(), copy_outcome(stock_failure<errc::cancelled>()));
        outcomes[refused->index] = copy_outcome(refused->cause);
        return report(std::move(outcomes), std::move(refused->cause));
    }

    copy_job(const copy_job&) = delete;
    copy_job& operator=(const copy_job&) = delete;

    ~copy_job() {
        if (done_) done_.set_outcome_of([this] { return make_report(); });
    }

    future<report> get_future() { return done_.open(); }

    [[nodiscard]] std::size_t useful_workers() const noexcept {
        return std::min(options_.concurrency, plan_.runs.size());
    }

    /// Comes before any `work`, and fails the requests that would write over a source. Blocks.
    void refuse_aliases(const any_file_system& files) noexcept {
        // The last copier streams through `files`. Any other takes a local path for the disk's.
        const bool only_streams = options_.copiers.size() == 1;
        const auto is_on_disk = [&](const std::string& path) {
            return !path.empty() && is_local_path(path) &&
                   !(only_streams && files.storage_of(path) == storage_kind::memory);
        };
        try {
            const auto found = alias_finder<Use>::search(plan_.requests, is_on_disk, writing_.stop);
            if (found.conflict) {
                fail(found.conflict->index, found.conflict->cause);
                stop_.request_stop();
            }
            for (const refused_request& each : found.onto_themselves) fail(each.index, each.cause);
        } catch (...) {
            stop_for(std::current_exception());
        }
    }

    void work() noexcept {
        for (std::size_t run = next_run_++; run < plan_.runs.size(); run = next_run_++) {
            for (const planned_batch& each : plan_.runs[run]) {
                if (writing_.stop.stop_requested()) return;
                copy_undecided(each);
            }
        }
    }

private:
    struct entry {
        std::optional<copy_outcome> outcome;
        std::uint64_t bytes_done = 0;
    };

    class batch_view final : public copy_batch {
    public:
        batch_view(copy_job& job, planned_batch batch) noexcept : job_(job), batch_(batch) {}

        void copy() noexcept {
            std::exception_ptr thrown = result<void>::of([&] {
                                            job_.options_.copiers[batch_.copier].copy(*this);
                                        }).failure();
            for (std::size_t i = 0; i < batch_.count; ++i) {
                if (job_.has_outcome(batch_.first + i)) continue;
                if (!thrown && options().stop.stop_requested()) return;
                if (!thrown) {
                    thrown = make_failure(errc::io_error, "the copier gave no outcome for '" +
                                                              requests()[i].source + "'");
                }
                failed(i, thrown);
                break;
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
            job_.record(at(index), bytes, copy_outcome(std::in_place, bytes));
        }

        void failed(std::size_t index, std::exception_ptr cause) noexcept override {
            job_.fail(at(index), cause);
        }

    private:
        [[nodiscard]] std::size_t at(std::size_t index) const noexcept {
            if (index >= batch_.count)
                abort_with("a copier reported on a request outside its batch");
            return batch_.first + index;
        }

        copy_job& job_;
        planned_batch batch_;
    };

    /// A request that was refused cuts its batch in two, so that no copier sees it.
    void copy_undecided(const planned_batch& whole) noexcept {
        const std::size_t last = whole.first + whole.count;
        for (std::size_t first = whole.first; first < last && !writing_.stop.stop_requested();) {
            std::size_t end = first;
            while (end < last && !has_outcome(end)) ++end;
            if (end > first) batch_view(*this, {whole.copier, first, end - first}).copy();
            first = end + 1;
        }
    }

    bool has_outcome(std::size_t index) {
        const std::lock_guard lock(mutex_);
        return entries_[index].outcome.has_value();
    }

    void record(std::size_t index, std::uint64_t bytes,
                std::optional<copy_outcome> outcome) noexcept {
        std::unique_lock lock(mutex_);
        entry& target = entries_[index];
        if (target.outcome) return;
        progress_.bytes_done += bytes - std::exchange(target.bytes_done, bytes);
        if (outcome && outcome->has_value()) {
            ++progress_.files_done;
            io_errors_in_a_row_ = 0;
        }
        target.outcome = std::move(outcome);
        progress_changed_ = true;
        if (!options_.progress.observe || std::exchange(reporting_, true)) return;
        lock.unlock();
        post_progress();
    }

    void post_progress() noexcept {
        call_or_report([this] {
            options_.progress.execute(
                [self = this->shared_from_this()] { self->report_progress(); });
        });
    }

    void report_progress() noexcept {
        std::unique_lock lock(mutex_);
        const copy_progress now = progress_;
        progress_changed_ = false;
        lock.unlock();
        call_or_report([&] { options_.progress.observe(now); });
        lock.lock();
        reporting_ = progress_changed_;
        if (!reporting_) return;
        lock.unlock();
        post_progress();
    }

    void fail(std::size_t index, const std::exception_ptr& cause) noexcept {
        record(index, 0, copy_outcome(cause));
        if (!options_.keep_going || is_cancellation(cause)) return stop_for(cause);
        std::unique_lock lock(mutex_);
        if (!first_failure_) first_failure_ = cause;
        if (error_code_of(cause) == errc::io_error) ++io_errors_in_a_row_;
        if (io_errors_in_a_row_ < copy_options::max_io_errors_in_a_row) return;
        lock.unlock();
        stop_.request_stop();
    }

    // The cancellations that follow a failure must not hide it.
    void stop_for(const std::exception_ptr& cause) noexcept {
        if (!is_cancellation(cause)) {
            const std::lock_guard lock(mutex_);
            if (!first_failure_) first_failure_ = cause;
        }
        stop_.request_stop();
    }

    report make_report() {
        const std::exception_ptr& untried = writing_.stop.stop_requested()
                                                ? stock_failure<errc::cancelled>()
                                                : stock_failure<errc::executor_closed>();
        std::vector outcomes(entries_.size(), copy_outcome(untried));
        for (std::size_t i = 0; i < entries_.size(); ++i) {
            if (entries_[i].outcome) outcomes[plan_.origins[i]] = std::move(*entries_[i].outcome);
        }
        if (!first_failure_ && progress_.files_done != entries_.size()) first_failure_ = untried;
        return {std::move(outcomes), std::move(first_failure_)};
    }

    const copy_options options_;
    const copy_plan<Use> plan_;
    const stop_link stop_{options_.stop};
    const write_options writing_{options_.overwrite, options_.sync.value_or(false), stop_.token()};
    std::atomic<std::size_t> next_run_{0};
    state_writer<report> done_;

    std::mutex mutex_;
    std::vector<entry> entries_;  // in the plan's order
    std::exception_ptr first_failure_;
    std::size_t io_errors_in_a_row_ = 0;
    copy_progress progress_;
    bool progress_changed_ = false;
    bool reporting_ = false;
};

template <class Executor>
    requires executor<std::decay_t<Executor>>
auto start_copy(Executor& io, any_file_system files, std::vector<copy_request> requests,
                copy_options options) {
    using job_type = deferred<copy_job<>, Executor>;
    if (auto refusal = job_type::refusal_of(requests))
        return make_ready_future(std::move(*refusal));
    options.copiers.emplace_back(deferred<stream_copier, Executor>(files));
    const auto job = std::make_shared<job_type>(std::move(requests), std::move(options));
    auto report = job->get_future();
    auto start = [job, io = std::decay_t<Executor>(io), files = std::move(files)]() mutable {
        job->refuse_aliases(files);
        for (std::size_t worker = 1; worker < job->useful_workers(); ++worker) {
            detail::post(io, task([job] { job->work(); }).release());
        }
        job->work();
    };
    if (job->useful_workers() > 0) detail::post(io, task(std::move(start)).release());
    return report;
}

}  // namespace tidegate::detail
