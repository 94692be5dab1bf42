// Delivers notices to the shuffle service, each until it is acknowledged or its tries are used up.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include <tidegate/future/retry.hpp>
#include <tidegate/shuffle/detail/data_set_table.hpp>
#include <tidegate/shuffle/detail/erased_service.hpp>
#include <tidegate/shuffle/detail/release_queue.hpp>
#include <tidegate/shuffle/tracker_options.hpp>

namespace tidegate::detail {

/// Each call under way keeps the link alive, so notices go on after the tracker is destroyed.
template <timer_executor Executor>
class service_link : public std::enable_shared_from_this<service_link<Executor>> {
public:
    service_link(Executor owner, std::unique_ptr<erased_shuffle_service> to,
                 const tracker_options& options)
        : place(std::move(owner)),
          service(std::move(to)),
          releases(calls, options.max_batch, options.max_calls_in_flight),
          retry_(options.retry) {}

    void send_releases() {
        for (const release_queue<>::handle batch : releases.take_sendable()) {
            deliver(
                [this, batch](const auto& stop) { return service->release(batch->notice, stop); },
                [this, batch](const std::exception_ptr& failure) { on_released(batch, failure); });
        }
    }

    void promote(job_id job, data_set set) {
        data_set_entry& entry = data_sets.add(std::move(set));
        entry.is_busy = true;
        entry.origin = job;
        calls.begin_call(job);
        deliver([this, &entry](const auto& stop) { return service->promote(entry.set, stop); },
                [this, &entry](const std::exception_ptr& failure) { on_promoted(entry, failure); },
                [&entry] { return !entry.release_reason; });
    }

    /// For a data set with a `release_reason`. One that is being promoted is released afterwards.
    void release(data_set_entry& entry) {
        if (std::exchange(entry.is_busy, true)) return;
        deliver(
            [this, &entry](const auto& stop) {
                return service->release_data_set(entry.remains(), stop);
            },
            [this, &entry](const std::exception_ptr& failure) { on_set_released(entry, failure); });
    }

    Executor place;
    std::unique_ptr<erased_shuffle_service> service;
    pending_calls<> calls;
    release_queue<> releases;
    data_set_table<> data_sets;

private:
    /// Neither function is called before this returns.
    void deliver(std::function<future<void>(const std::stop_token&)> notice,
                 std::function<void(const std::exception_ptr&)> on_end,
                 std::function<bool()> is_wanted = {}) {
        auto may_pass = [is_wanted = std::move(is_wanted)](const result<void>& outcome) {
            const std::error_code code = error_code_of(outcome.failure());
            return !outcome && code != errc::partition_lost && code != errc::already_exists &&
                   (!is_wanted || is_wanted());
        };
        (void)retry(place, retry_, std::move(notice), std::move(may_pass))
            .handle(place, [self = this->shared_from_this(), on_end = std::move(on_end)](
                               const result<void>& outcome) { on_end(outcome.failure()); });
    }

    void on_released(release_queue<>::handle batch, const std::exception_ptr& failure) {
        const job_id job = batch->job;
        if (failure && !batch->is_holder_lost) {
            const auto& partitions = batch->notice.partitions;
            calls.note_failure(
                job, explain(failure, "gave up releasing " + std::to_string(partitions.size()) +
                                          " partition(s), of which the first is " +
                                          to_string(partitions.front().id)));
        }
        releases.remove(batch);
        send_releases();
        calls.end_call(job);
    }

    void on_promoted(data_set_entry& entry, const std::exception_ptr& failure) {
        entry.is_busy = false;
        if (!entry.release_reason) entry.release_reason = failure;
        if (!entry.release_reason) {
            return calls.end_call(*std::exchange(entry.origin, std::nullopt));
        }
        calls.note_failure(*entry.origin,
                           explain(entry.release_reason,
                                   "could not promote data set " + std::to_string(entry.set.id)));
        release(entry);
    }

    /// After a failure the entry stays, so that its release can be asked for again.
    void on_set_released(data_set_entry& entry, std::exception_ptr failure) {
        entry.is_busy = false;
        auto waiters = std::exchange(entry.waiters, {});
        const auto origin = std::exchange(entry.origin, std::nullopt);
        if (failure) {
            failure =
                explain(failure, "gave up releasing data set " + std::to_string(entry.set.id));
            if (waiters.empty()) report_unread(failure);
        } else {
            data_sets.erase(entry.set.id);
        }
        settle_all(std::move(waiters), failure);
        if (origin) calls.end_call(*origin);
    }

    static std::exception_ptr explain(const std::exception_ptr& cause, const std::string& what) {
        const std::error_code code = error_code_of(cause);
        return make_failure(
            code.category() == error_category() ? static_cast<errc>(code.value()) : errc::io_error,
            what + ": " + describe(cause));
    }

    retry_options retry_;
};

}  // namespace tidegate::detail
