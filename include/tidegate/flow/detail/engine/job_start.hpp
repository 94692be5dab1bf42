// What a job does in each step of its store's recovery. Everything that can refuse the start comes
// before the take-over, so a start with a mistake in it does no harm to a job that is running.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/flow/detail/engine/plan_check.hpp>
#include <tidegate/flow/detail/engine/running_job.hpp>
#include <tidegate/flow/detail/saved/loader.hpp>
#include <tidegate/flow/detail/saved/state_loader.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/future/when_all.hpp>

namespace tidegate::detail {

/// Throws the failure that the others follow from, if there is any.
template <payload T>
void throw_first_cause(const std::vector<result<T>>& outcomes) {
    std::exception_ptr cause;
    for (const result<T>& each : outcomes) {
        if (!each && (!cause || error_code_of(cause) == errc::peer_failed)) cause = each.failure();
    }
    if (cause) rethrow(cause);
}

/// Waits for a call that blocks. All such calls share one type, which keeps the build short.
template <class = on_use>
future<void> call_on(const any_executor& place, unique_function<void()> call) {
    return async(place, std::move(call));
}

template <class = on_use>
class job_start : public std::enable_shared_from_this<job_start<>> {
public:
    explicit job_start(std::shared_ptr<running_job<>> job) : job_(std::move(job)) {}

    [[nodiscard]] recovery_plan plan() {
        return {control().options.settings,
                {},
                on_home(&job_start::verify),
                on_home(&job_start::accept),
                on_home(&job_start::restore)};
    }

    [[nodiscard]] snapshot_location location_for(const recovery_point& from) const {
        const job_environment& places = control().environment;
        const bool is_writer = !from.state_directory.empty();
        return {places.files,
                from.state_directory,
                places.copiers,
                control().stop_token(),
                is_writer ? job_->store->writer_check() : nullptr,
                from.store_id};
    }

    /// Throws if the job could not resume from a checkpoint that is not in its directory yet.
    void check_origin(const recovery_point& from, const any_file_system& files) {
        const job_options& options = control().options;
        check_settings(from.checkpoint->settings, options.settings,
                       options.start_from.storage.directory);
        saved = read_saved_job(*from.checkpoint, control().plan, options, files,
                               {.checksum = control().environment.store.checksum});
        check_sinks(from);
    }

    std::optional<saved_job> saved;  // none for a new job

private:
    using step = lazy<void> (job_start::*)(const recovery_point&);

    [[nodiscard]] job_control<>& control() const noexcept { return job_->control; }
    [[nodiscard]] bool is_finished() const { return saved && saved->record.is_finished(); }

    recovery_plan::step on_home(step which) {
        return [self = this->shared_from_this(), which](const recovery_point& from) {
            return spawn(self->job_->home(), (*self.*which)(from));
        };
    }

    /// Keeps the job and a copy of `from` until `call` has ended, even if the home closes first.
    future<void> off_home(const any_executor& place, const recovery_point& from,
                          void (job_start::*call)(const recovery_point&)) {
        return call_on(place,
                       [self = this->shared_from_this(), from, call] { (*self.*call)(from); });
    }

    lazy<void> verify(const recovery_point& from) {
        saved.reset();
        if (from.checkpoint) co_await off_home(job_->storage, from, &job_start::read_checkpoint);
        if (is_finished()) co_return;  // needs no state
        make_network();
        if (saved) co_await off_home(job_->storage, from, &job_start::load_network);
        co_await prepare_backends(from, false);
    }

    lazy<void> accept(const recovery_point& from) {
        co_await off_home(job_->storage, from, &job_start::check_sinks);
        const job_environment& places = control().environment;
        const any_executor reads = places.reads.value_or(places.io);
        if (saved) co_await off_home(reads, from, &job_start::resume_sources);
    }

    lazy<void> restore(const recovery_point& from) {
        if (is_finished()) co_return;
        co_await prepare_backends(from, true);
        if (saved) co_await state_->finish(*saved);
    }

    void read_checkpoint(const recovery_point& from) {
        const job_environment& places = control().environment;
        saved = read_saved_job(*from.checkpoint, control().plan, control().options, places.files,
                               {.checksum = places.store.checksum, .stop = control().stop_token()});
    }

    void make_network() {
        job_->state.make_backends(job_->storage);
        job_->state.arrange(saved ? &saved->record : nullptr);
        state_ = std::make_shared<state_loader<>>(job_);
        state_->check();
        job_->network = std::make_unique<job_network<>>(control(), job_->state,
                                                        saved ? saved->record.next_number : 0);
        for (const auto& stage : job_->network->stages) {
            for (const auto& each : stage.subtasks) {
                each->table.has_every_key = !saved || !each->pager;
            }
        }
    }

    void load_network(const recovery_point& from) {
        job_loader<>(control(), *job_->network, from.checkpoint->id).load(*saved);
    }

    void check_sinks(const recovery_point& from) {
        const flow_plan& plan = control().plan;
        // To a sink that the checkpoint does not know, the job is new.
        const recovery_point afresh{{}, {}, from.state_directory, from.store_id};
        for (std::size_t sink = 0; sink < plan.sinks.size(); ++sink) {
            plan.sinks[sink].writer->check(saved ? saved->outputs[sink] : pending_output(),
                                           plan.sinks[sink].is_new ? afresh : from,
                                           plan_check<>::is_repeatable(plan));
        }
    }

    void resume_sources(const recovery_point& /*from*/) {
        has_resumed_.resize(saved->record.splits.size());
        std::size_t number = 0;
        for (const source_plan& source : control().plan.sources) {
            for (const auto& split : source.splits) {
                resume(*split, number, saved->positions[number]);
                ++number;
            }
        }
    }

    /// A source such as a pipe may be unable to move a second time, so it is asked where it is.
    void resume(split_reader& split, std::size_t number, const std::string& position) {
        const bool was_read = saved->record.splits[number].was_read;
        const bool has_moved = has_resumed_[number];
        has_resumed_[number] = was_read;
        if (was_read) split.resume(position);
        if (!has_moved || (was_read && split.position() == position)) return;
        raise(errc::source_changed,
              "the checkpoint to resume from changed while the job started, and its source could "
              "not follow; start the job again");
    }

    /// A back end whose restore only reads is restored before the take-over, in place of a check.
    lazy<void> prepare_backends(const recovery_point& from, bool has_taken_over) {
        const checkpoint_id id = from.checkpoint ? from.checkpoint->id : 0;
        const snapshot_location where = location_for(from);
        const std::vector<saved_state> states = saved ? saved->states : std::vector<saved_state>();
        std::vector<future<void>> calls;
        const auto on_group = [loader = state_](key_group group, group_table<>&& entries) {
            loader->take_group(group, entries);
        };
        for (shared_backend<>& each : job_->state.backends) {
            if (each.backend.restore_only_reads() != has_taken_over) {
                calls.push_back(each.restore(id, states, where, on_group));
            } else if (!has_taken_over) {
                calls.push_back(each.backend.check(id, each.groups, states, where));
            }
        }
        const auto outcomes = co_await when_all_settled(std::move(calls));
        throw_first_cause(outcomes);
    }

    const std::shared_ptr<running_job<>> job_;
    std::shared_ptr<state_loader<>> state_;
    std::vector<bool> has_resumed_;  // for each split
};

}  // namespace tidegate::detail
