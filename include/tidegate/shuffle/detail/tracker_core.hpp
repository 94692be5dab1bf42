// The state of a `partition_tracker`. It applies each event to the `partition_table`, and then
// sends the service the notices that the table has queued.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/future/when_all.hpp>
#include <tidegate/shuffle/detail/partition_table.hpp>
#include <tidegate/shuffle/detail/service_link.hpp>

namespace tidegate::detail {

template <timer_executor Executor>
class tracker_core final : public service_link<Executor> {
public:
    tracker_core(Executor owner, std::unique_ptr<erased_shuffle_service> to, tracker_options given)
        : service_link<Executor>(std::move(owner), std::move(to), given),
          options(std::move(given)) {}

    loss_reporter make_reporter() {
        return [place = this->place, weak = std::weak_ptr(share())](std::vector<partition_id> ids) {
            Executor(place).execute(task([weak, ids = std::move(ids)] {
                if (const auto self = weak.lock()) self->on_reported(ids);
            }));
        };
    }

    started_task start(const task_id& id, worker_id worker,
                       const std::vector<partition_options>& outputs) {
        check_open();
        if (table.live() + this->releases.owed() + this->data_sets.partitions() + outputs.size() >
            options.max_partitions) {
            raise(errc::queue_full, "the outputs of " + to_string(id) + " would pass the " +
                                        std::to_string(options.max_partitions) +
                                        " of tracker_options::max_partitions");
        }
        const task_attempt attempt = table.start(id, worker, outputs);
        std::vector<future<partition_descriptor>> answers;
        std::vector<bool> is_tracked;
        for (std::uint32_t output = 0; output < outputs.size(); ++output) {
            is_tracked.push_back(outputs[output].kind != partition_kind::pipelined);
            const partition_id partition{id.job, id.task, attempt.attempt, output};
            answers.push_back(is_tracked.back()
                                  ? ask_to_register(partition, worker)
                                  : make_ready_future(partition_descriptor{partition, worker}));
        }
        this->calls.begin_call(id.job);
        ++starts_under_way_;
        auto on_answers = [self = share(), attempt, since = workers_lost_,
                           is_tracked = std::move(is_tracked)](answer_list given) {
            return self->on_registered(attempt, since, is_tracked, std::move(given));
        };
        return {attempt,
                when_all_settled(std::move(answers)).then(this->place, std::move(on_answers))};
    }

    recovery fail(const task_attempt& attempt, const std::exception_ptr& failure) {
        partition_table<>::damage damage{options.rerun_at_once};
        if (const auto id = lost_partition_of(failure)) {
            lose(*id, release_cause::unreadable, damage);
        }
        if (task_entry* failed = table.find(attempt)) damage.failed.push_back(failed);
        return recover(std::move(damage));
    }

    recovery lose_worker(worker_id worker) {
        if (starts_under_way_ > 0) lost_during_starts_[worker] = ++workers_lost_;
        this->releases.lose_holder(worker);
        partition_table<>::damage damage{options.rerun_at_once};
        table.lose_worker(worker, damage);
        damage.found.lost_data_sets = this->data_sets.lose_worker(worker);
        return recover(std::move(damage));
    }

    recovery lose_partitions(const std::vector<partition_id>& ids, bool rerun_at_once) {
        partition_table<>::damage damage{rerun_at_once};
        for (const partition_id& id : ids) lose(id, release_cause::reported_lost, damage);
        return recover(std::move(damage));
    }

    recovery recover(partition_table<>::damage&& damage) {
        recovery found = table.restart(std::move(damage));
        for (const data_set_id id : found.lost_data_sets) this->release(*this->data_sets.find(id));
        this->send_releases();
        return found;
    }

    void promote_persistent(job_id job) {
        std::map<data_set_id, std::map<partition_id, partition_record*>> sets;
        for (auto& [number, entry] : table.graph_of(job).tasks) {
            for (partition_record& record : entry.outputs) {
                if (!record.options.keep_in) continue;
                sets[*record.options.keep_in].emplace(record.descriptor.id, &record);
            }
        }
        for (const auto& [id, records] : sets) {
            if (const std::exception_ptr obstacle = obstacle_to(id, records)) {
                this->calls.note_failure(job, obstacle);
                continue;
            }
            data_set set{id, {}};
            for (const auto& [partition, record] : records) {
                table.end(*record, partition_state::promoted, release_cause::unneeded);
                set.partitions.push_back(std::move(record->descriptor));
            }
            this->promote(job, std::move(set));
        }
    }

    void end_job(job_id job) {
        if (table.jobs().contains(job)) table.end_job(job);
        this->send_releases();
    }

    void cancel() {
        is_closed = true;
        while (!table.jobs().empty()) end_job(table.jobs().begin()->first);
    }

    void check_open() const {
        if (is_closed) raise(errc::closed, "the partition_tracker is closed to new work");
    }

    tracker_options options;
    partition_table<> table{this->releases};
    bool is_closed = false;

private:
    using answer_list = std::vector<result<partition_descriptor>>;

    std::shared_ptr<tracker_core> share() {
        return std::static_pointer_cast<tracker_core>(this->shared_from_this());
    }

    future<partition_descriptor> ask_to_register(const partition_id& id, worker_id worker) {
        try {
            return this->service->register_partition(id, worker);
        } catch (...) {
            return make_failed_future<partition_descriptor>(std::current_exception());
        }
    }

    /// `since` is how many workers had been lost when the attempt started.
    std::vector<partition_descriptor> on_registered(const task_attempt& attempt,
                                                    std::uint64_t since,
                                                    const std::vector<bool>& is_tracked,
                                                    answer_list answers) {
        std::vector<partition_descriptor> outputs(answers.size());
        std::exception_ptr refusal;
        std::optional<partition_id> ended;
        for (std::uint32_t output = 0; output < answers.size(); ++output) {
            const partition_id id{attempt.job, attempt.task, attempt.attempt, output};
            if (!answers[output]) {
                if (!refusal) refusal = answers[output].failure();
                if (partition_record* record = table.find(id)) {
                    table.end(*record, partition_state::released, release_cause::producer_failed);
                }
                continue;
            }
            partition_descriptor& given = outputs[output] = std::move(answers[output]).value();
            given.id = id;
            if (is_tracked[output] && !table.register_as(given, is_lost(given.holder, since))) {
                ended = id;
            }
        }
        if (--starts_under_way_ == 0 && !lost_during_starts_.empty()) lost_during_starts_.clear();
        const bool is_given_up = table.find(attempt) == nullptr;
        this->send_releases();
        this->calls.end_call(attempt.job);

        if (refusal) rethrow(refusal);
        if (is_given_up) {
            raise(errc::cancelled, "attempt " + std::to_string(attempt.attempt) + " of " +
                                       to_string(task_id{attempt.job, attempt.task}) +
                                       " was given up while its outputs were registered");
        }
        if (ended) throw partition_error(*ended, "it ended while it was being registered");
        return outputs;
    }

    [[nodiscard]] bool is_lost(std::optional<worker_id> holder, std::uint64_t since) const {
        const auto found = holder ? lost_during_starts_.find(*holder) : lost_during_starts_.end();
        return found != lost_during_starts_.end() && found->second > since;
    }

    void lose(const partition_id& id, release_cause cause, partition_table<>::damage& into) {
        if (partition_record* record = table.find(id)) return table.lose(*record, cause, into);
        for (const data_set_id set : this->data_sets.lose(id, "it was found missing")) {
            into.found.lost.push_back(id);
            into.found.lost_data_sets.push_back(set);
        }
    }

    void on_reported(const std::vector<partition_id>& ids) {
        const auto on_loss = options.on_loss;  // a copy, as it may destroy the tracker
        const recovery found = lose_partitions(ids, options.rerun_at_once && on_loss);
        if (on_loss && !found.empty()) on_loss(found);
    }

    std::exception_ptr obstacle_to(data_set_id set,
                                   const std::map<partition_id, partition_record*>& records) {
        const std::string name = "data set " + std::to_string(set);
        if (this->data_sets.find(set)) return make_failure(errc::already_exists, name + " exists");
        for (const auto& [id, record] : records) {
            if (record->state == partition_state::finished) continue;
            return std::make_exception_ptr(
                partition_error(id, "it is not there, finished, to be promoted to " + name));
        }
        return nullptr;
    }

    // A descriptor may arrive naming a holder that was lost after it was asked for.
    std::size_t starts_under_way_ = 0;
    std::uint64_t workers_lost_ = 0;
    std::unordered_map<worker_id, std::uint64_t> lost_during_starts_;
};

}  // namespace tidegate::detail
