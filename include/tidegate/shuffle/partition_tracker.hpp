// Losing a worker should cost only the work whose results went with it. The tracker knows which
// intermediate results are still there, and what has to run again when some are not.
//
//     tidegate::partition_tracker<> tracker{main, tidegate::external_shuffle{io, files, "data"}};
//     tracker.add_job(1);
//     tracker.connect(1, {.producers = {0}, .consumers = {1}});
//     auto started = tracker.start({.job = 1, .task = 0}, worker, {tidegate::partition_options{}});
//     const auto outputs = main.run_until(std::move(started.outputs));  // for the task to write
//     tracker.finish(started.attempt);
//     const tidegate::recovery cost = tracker.lose_worker(worker);  // nothing has to run again
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/shuffle/detail/tracker_core.hpp>

namespace tidegate {

template <class P>
concept tracker_policy =
    serial_executor<typename P::executor_type> && timer_executor<typename P::executor_type>;

struct default_tracker_policy {
    using executor_type = mailbox_executor;
};

/// Tracks each partition by where its data is held, for any number of jobs on one shuffle service.
/// It schedules nothing: the coordinator says what has happened, and learns what to run again.
///
/// A task has one attempt at a time, and news of an earlier one changes nothing. Each registered
/// partition gets one final notice, which is repeated until the service acknowledges it.
///
/// Thread safety: its executor only. Blocking: never.
/// Lifetime: destruction, on any thread, cancels and does not wait. The service is kept until its
/// notices have settled, which needs the executor to run.
template <class Policy = default_tracker_policy>
class partition_tracker {
    static_assert(tracker_policy<Policy>,
                  "tidegate::partition_tracker: Policy must name a serial `executor_type` with "
                  "timers: a mailbox's or a strand, not a pool's.");

public:
    using executor_type = typename Policy::executor_type;

    /// `service` is a `shuffle_service`.
    template <std::move_constructible Service>
    partition_tracker(executor_type place, Service service, tracker_options options = {})
        : owner_(detail::owner_of(place)),
          core_(std::make_shared<core>(std::move(place), erase(std::move(service)),
                                       checked(std::move(options)))) {
        core_->service->attach(core_->make_reporter());
    }

    template <context_of<executor_type> Context, std::move_constructible Service>
    partition_tracker(Context& owner, Service service, tracker_options options = {})
        : partition_tracker(executor_type(owner.get_executor()), std::move(service),
                            std::move(options)) {}

    partition_tracker(const partition_tracker&) = delete;
    partition_tracker& operator=(const partition_tracker&) = delete;

    ~partition_tracker() {
        detail::call_or_report([this] {
            auto stop = [state = core_] {
                state->options.on_loss = nullptr;
                state->cancel();
            };
            owner_.running_in_this_thread() ? stop() : core_->place.execute(task(std::move(stop)));
        });
    }

    /// A job's id names its stored partitions, so no two jobs on one store may have the same.
    void add_job(job_id job) {
        core& state = entered();
        state.check_open();
        if (state.table.jobs().contains(job) || state.calls.contains(job) ||
            state.data_sets.has_job(job)) {
            detail::raise(errc::already_exists, "job " + std::to_string(job) + " was added before");
        }
        state.table.add_job(job);
    }

    /// Says who reads what. Connect all readers of an output before the others have finished.
    void connect(job_id job, const task_connection& connection) {
        entered().table.graph_of(job).connect(job, connection);
    }

    /// Whether the task is waiting, and has no producer to wait for.
    [[nodiscard]] bool is_ready(const task_id& id) const {
        return detail::is_ready(entered().table.graph_of(id.job).entry(id));
    }

    /// In the order of connection. If one is gone, throws a `partition_error` to pass to `fail`.
    [[nodiscard]] std::vector<partition_descriptor> inputs(const task_id& id) const {
        return detail::inputs_of(entered().table.graph_of(id.job).entry(id));
    }

    /// Begins the next attempt of a waiting task, and registers its outputs with the service.
    [[nodiscard]] started_task start(const task_id& id, worker_id worker,
                                     const std::vector<partition_options>& outputs = {}) {
        return entered().start(id, worker, outputs);
    }

    /// The attempt's outputs are whole. Inputs that have no unfinished consumer left are released.
    /// Returns false, and does nothing, for an attempt that is not running.
    bool finish(const task_attempt& attempt) {
        detail::task_entry* entry = entered().table.find(attempt);
        if (!entry || entry->phase != detail::task_phase::running) return false;
        core_->table.finish(*entry);
        core_->send_releases();
        return true;
    }

    /// Gives an attempt up, finished or not. If `failure` names a lost partition, loses that too.
    recovery fail(const task_attempt& attempt, const std::exception_ptr& failure = nullptr) {
        return entered().fail(attempt, failure);
    }

    /// Loses the partitions that the worker holds, and the tasks that run on it with all their
    /// outputs. The time it takes follows those and the answer, not what else is tracked.
    recovery lose_worker(worker_id worker) { return entered().lose_worker(worker); }

    recovery lose_partitions(const std::vector<partition_id>& ids) {
        return entered().lose_partitions(ids, core_->options.rerun_at_once);
    }

    /// Skips those that are unknown, have ended or are in a data set.
    void release(const std::vector<partition_id>& ids) {
        core& state = entered();
        for (const partition_id& id : ids) {
            if (detail::partition_record* record = state.table.find(id)) {
                state.table.end(*record, partition_state::released, release_cause::unneeded);
            }
        }
        state.send_releases();
    }

    /// Ready when the service owes the job no answer. Fails with the first notice given up since
    /// the last such future.
    future<void> drain(job_id job) { return entered().calls.drain(job); }

    /// Promotes the persistent partitions, releases the rest, and drains. A data set that cannot be
    /// promoted whole is released, and fails the future.
    future<void> finish_job(job_id job) {
        entered().promote_persistent(job);
        return abort_job(job);
    }

    /// Releases every partition of the job, and drains. It may be called for a job that has ended.
    future<void> abort_job(job_id job) {
        entered().end_job(job);
        return drain(job);
    }

    /// None unless it is promoted and whole.
    [[nodiscard]] std::optional<data_set> find_data_set(data_set_id id) const {
        const detail::data_set_entry* entry = entered().data_sets.find(id);
        return entry && entry->is_available() ? std::optional(entry->set) : std::nullopt;
    }

    /// Takes over a data set that an earlier coordinator promoted.
    void adopt(data_set set) {
        core& state = entered();
        state.check_open();
        bool is_known = state.data_sets.find(set.id) != nullptr;
        for (const partition_descriptor& each : set.partitions) {
            is_known |= state.data_sets.has_partition(each.id) || state.table.find(each.id);
        }
        if (is_known) {
            detail::raise(errc::already_exists, "data set " + std::to_string(set.id) +
                                                    ", or a partition of it, is tracked already");
        }
        state.data_sets.add(std::move(set));
    }

    /// Takes a worker's whole list of promoted partitions. One that it no longer lists is lost.
    recovery report_promoted(worker_id worker, std::vector<partition_id> held) {
        detail::partition_table<>::damage damage;
        damage.found.lost_data_sets = entered().data_sets.compare_report(worker, std::move(held));
        return core_->recover(std::move(damage));
    }

    /// Ready once the service has acknowledged; at once if the set is unknown. Calls share a
    /// release that is under way, and one after a failure tries again.
    future<void> release_data_set(data_set_id id) {
        detail::data_set_entry* entry = entered().data_sets.find(id);
        if (!entry) return make_ready_future();
        if (!entry->release_reason)
            entry->release_reason = detail::stock_failure<errc::cancelled>();
        core_->release(*entry);
        return entry->waiters.emplace_back().get_future();
    }

    /// None once its task has started again, or its job or data set has ended.
    [[nodiscard]] std::optional<partition_state> state_of(const partition_id& id) const {
        if (const auto* record = entered().table.find(id)) return record->state;
        if (core_->data_sets.has_partition(id)) return partition_state::promoted;
        return std::nullopt;
    }

    /// Whether the worker holds a partition, so that letting it go would lose or strand one.
    [[nodiscard]] bool holds_partitions(worker_id worker) const {
        const core& state = entered();
        return state.table.holds(worker) || state.releases.owes(worker) ||
               state.data_sets.has_host(worker);
    }

    [[nodiscard]] tracker_status status() const {
        core& state = entered();
        return {.jobs = state.table.jobs().size(),
                .registering = state.table.count(partition_state::registering),
                .producing = state.table.count(partition_state::producing),
                .finished = state.table.count(partition_state::finished),
                .data_sets = state.data_sets.ids(),
                .unacknowledged = state.releases.owed_by_holder()};
    }

    /// Refuses new jobs, attempts and data sets with `errc::closed`. Everything else goes on.
    void close() { entered().is_closed = true; }

    /// Closes, and aborts every job. Data sets stay with the service.
    void cancel() { entered().cancel(); }

private:
    using core = detail::tracker_core<executor_type>;

    template <class Service>
    static std::unique_ptr<detail::erased_shuffle_service> erase(Service service) {
        static_assert(shuffle_service<Service>,
                      "tidegate::partition_tracker: a shuffle service needs register_partition(id, "
                      "worker) returning future<partition_descriptor>, and release(notice, stop), "
                      "promote(set, stop) and release_data_set(set, stop) returning future<void>.");
        return std::make_unique<detail::shuffle_service_model<Service>>(std::move(service));
    }

    static tracker_options checked(tracker_options options) {
        detail::check_options(options.retry);
        detail::require_positive(options.max_batch, "partition_tracker: max_batch");
        detail::require_positive(options.max_calls_in_flight,
                                 "partition_tracker: max_calls_in_flight");
        detail::require_positive(options.max_partitions, "partition_tracker: max_partitions");
        return options;
    }

    [[nodiscard]] core& entered() const {
        if (!owner_.running_in_this_thread()) {
            detail::raise(errc::wrong_thread,
                          "a partition_tracker belongs to its executor; hop there first with "
                          "then(executor, f)");
        }
        return *core_;
    }

    detail::owner_of_t<executor_type> owner_;
    std::shared_ptr<core> core_;
};

}  // namespace tidegate
