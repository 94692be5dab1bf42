// The tasks that `async_submit` has taken and that wait for room in a `keyed_runner`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/order/detail/runner/admission_rules.hpp>
#include <tidegate/order/detail/runner/key_table.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate::detail {

/// What a runner's loop calls. It is virtual so that only users of `async_submit` compile the rest.
class any_submission_queue {
public:
    virtual ~any_submission_queue() = default;

    /// Admits the first task, if there is room for it.
    virtual bool admit_one() noexcept = 0;

    /// Tells one caller that its task was admitted or refused, if any has yet to hear.
    virtual bool answer_one() noexcept = 0;

    /// The key may have room now.
    virtual void unpark(parked_key& key) noexcept = 0;

    /// Refuses the tasks of the epochs that have failed.
    virtual void refuse_failed() noexcept = 0;
};

/// A waiting task gets its epoch and its rank when `async_submit` is called. The task holds that
/// epoch back, so no later action commits past the task.
///
/// Each key has a list of its waiting tasks. A key that has its share of the slots is *parked*
/// until one of its admitted tasks ends. Any other key is a *candidate* for the next free slot, in
/// the order of its first waiting task. While there is a candidate, the runner admits no new task
/// directly.
template <class Types, class Timers>
class submission_queue final : public any_submission_queue {
    using key_type = typename Types::key;
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;
    using active_key = typename Types::active_key;

public:
    submission_queue(runner_state<Types>& state, Timers& timers) noexcept
        : state_(state), timers_(timers) {}

    future<void> add(key_type&& key, active_key* own, job_ptr task) {
        // Whatever can throw comes before anything changes.
        std::list<submission> added(1);
        candidate_map spare{{place{}, nullptr}};
        const auto where = keys_.find(key);
        entry& waiting =
            where.found != nullptr ? *where.found : keys_.insert(std::move(key), where.hash);
        future<void> admitted;
        try {
            admitted = state_.promises.make(added.front().promised);
        } catch (...) {
            if (waiting.tasks.empty()) keys_.erase(waiting);
            throw;
        }

        task->epoch = &state_.joined_epoch();
        task->rank = {.record = ++state_.submissions};
        ++task->epoch->outstanding;
        added.front().at = {task->epoch->id, task->rank.record};
        added.front().oldest_needed = oldest_epoch_for_admission(state_);
        added.front().task = std::move(task);
        ++state_.waiting;
        ++state_.unanswered;

        if (waiting.tasks.empty()) {
            waiting.node = spare.extract(spare.begin());
        } else {
            withdraw(waiting);
        }
        // A task goes last, unless an action has submitted it to the action's own, older epoch.
        auto after = waiting.tasks.end();
        while (after != waiting.tasks.begin() && added.front().at < std::prev(after)->at) --after;
        waiting.tasks.splice(after, added);
        park_or_nominate(waiting, own);
        return admitted;
    }

    bool admit_one() noexcept override {
        if (candidates_.empty() || state_.in_flight >= state_.options.max_in_flight) return false;
        auto& waiting = static_cast<entry&>(*candidates_.begin()->second);
        submission& first = waiting.tasks.front();
        if (state_.epochs.oldest().id < first.oldest_needed) return false;
        try {
            const auto where = state_.keys.find(waiting.key);
            active_key* own = where.found;
            const bool has_room = !has_its_share(state_, own);
            if (own == nullptr) {
                own = &timers_.activate_key(state_, key_type(waiting.key), where.hash,
                                            *first.task->epoch);
            }
            withdraw(waiting);
            if (has_room) admit_first(waiting, *own);
            park_or_nominate(waiting, own);
        } catch (...) {
            state_.fail_from(*first.task->epoch, std::current_exception(), false);
        }
        return true;
    }

    bool answer_one() noexcept override {
        if (unanswered_.empty()) return false;
        submission done = std::move(unanswered_.front());
        unanswered_.pop_front();
        --state_.unanswered;
        const bool was_refused = done.task != nullptr;
        done.task.reset();
        if (auto caller = state_.promises.take(done.promised)) {
            caller.set_result(was_refused ? result<void>(state_.epochs.read_failure())
                                          : result<void>(std::in_place));
        }
        return true;
    }

    void unpark(parked_key& key) noexcept override {
        auto& waiting = static_cast<entry&>(key);
        withdraw(waiting);
        park_or_nominate(waiting, nullptr);
    }

    void refuse_failed() noexcept override {
        keys_.for_each([this](entry& waiting) {
            active_key* own = waiting.parked_on;
            withdraw(waiting);
            const auto first_failed = std::find_if(
                waiting.tasks.begin(), waiting.tasks.end(), [this](const submission& each) {
                    return state_.epochs.has_failed(*each.task->epoch);
                });
            for (auto each = first_failed; each != waiting.tasks.end(); ++each)
                count_out(*each->task);
            unanswered_.splice(unanswered_.end(), waiting.tasks, first_failed, waiting.tasks.end());
            park_or_nominate(waiting, own);
        });
    }

private:
    using place = std::pair<epoch_id, std::uint64_t>;  // the epoch, and the number of the call

    struct submission {
        job_ptr task;  // null once it is admitted
        promise_registry::handle<void> promised = nullptr;
        place at;
        epoch_id oldest_needed = 0;  // the epochs before this one must finish first
    };

    struct waiting_key;
    using candidate_map = std::map<place, waiting_key*>;

    struct waiting_key : parked_key {
        std::list<submission> tasks;
        active_key* parked_on = nullptr;
        // The key's node of `candidates_` while the key is no candidate, so that becoming one
        // cannot fail.
        typename candidate_map::node_type node;
    };
    using table = key_table<key_type, waiting_key, typename Types::hash, typename Types::key_equal>;
    using entry = typename table::entry;

    void admit_first(entry& waiting, active_key& own) noexcept {
        job& task = *waiting.tasks.front().task.release();
        unanswered_.splice(unanswered_.end(), waiting.tasks, waiting.tasks.begin());
        count_out(task);
        ++state_.in_flight;
        if (state_.join(task, own, *task.epoch)) state_.runnable.push(&task);
    }

    void count_out(const job& task) noexcept {
        --task.epoch->outstanding;
        --state_.waiting;
    }

    /// Leaves the key neither parked nor a candidate. Follow it with park_or_nominate().
    void withdraw(entry& waiting) noexcept {
        if (waiting.parked_on != nullptr) {
            std::exchange(waiting.parked_on, nullptr)->parked = nullptr;
        } else {
            waiting.node = candidates_.extract(waiting.tasks.front().at);
        }
    }

    /// `own` is the key's entry among the active keys, or null. A key with no waiting task is
    /// erased.
    void park_or_nominate(entry& waiting, active_key* own) noexcept {
        if (waiting.tasks.empty()) {
            keys_.erase(waiting);
        } else if (has_its_share(state_, own)) {
            waiting.parked_on = own;
            own->parked = &waiting;
        } else {
            waiting.node.key() = waiting.tasks.front().at;
            waiting.node.mapped() = &waiting;
            candidates_.insert(std::move(waiting.node));
        }
        state_.keeps_slots = !candidates_.empty();
        if (state_.keeps_slots) state_.open_below = 0;
    }

    runner_state<Types>& state_;
    Timers& timers_;
    table keys_;
    candidate_map candidates_;
    std::list<submission> unanswered_;
};

}  // namespace tidegate::detail
