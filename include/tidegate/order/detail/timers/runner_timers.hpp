// When a runner's event timers fire, so that each key sees what it would see one task at a time.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <utility>

#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/order/detail/runner/make_job.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/timers/timer_checkpoint.hpp>
#include <tidegate/order/detail/timers/timer_fields.hpp>
#include <tidegate/order/detail/timers/timer_store.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/runner_context.hpp>

namespace tidegate::detail {

/// A timer becomes a job only at the moment it gets its key, in one of two ways.
///
/// - A key that has work is checked whenever one of its tasks ends. The key's timers that fell due
///   before the next task's epoch run first, each in the epoch of the watermark that made it due.
/// - The timers of idle keys run in the oldest epoch, in order of time, once that epoch's records
///   have finished.
///
/// So when the oldest epoch has nothing outstanding, no key with work has a timer due in that
/// epoch, and the heap of idle keys says whether the epoch's action may run.
template <class Types>
class runner_timers {
    using key_type = typename Types::key;
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;
    using context = runner_context<Types>;
    using epoch = typename Types::epoch;
    using active_key = typename Types::active_key;
    using store = timer_store<key_type, typename Types::hash, typename Types::key_equal>;
    using entry = typename store::entry;
    using job_maker = unique_function<job_ptr(event_time)>;

public:
    explicit runner_timers(runner_state<Types>& state) noexcept : state_(state) {}

    // The user's calls.

    template <std::invocable<context&, event_time> Handler>
    void on_timer(typename Types::core& core, Handler handler) {
        if (fire_) raise(errc::protocol_error, "this keyed_runner has a timer handler already");
        fire_ = [&core, handler = std::move(handler)](event_time time) mutable {
            return make_job<Types>(core,
                                   [&handler, time](context& own) { return handler(own, time); });
        };
    }

    template <std::invocable<event_time> Handler>
    void on_progress(typename Types::core& core, std::size_t every, Handler handler) {
        require_positive(every, "keyed_runner::on_timer_progress: the number of timers");
        if (report_)
            raise(errc::protocol_error, "this keyed_runner has a progress handler already");
        report_ = [&core, handler = std::move(handler)](event_time time) mutable {
            return make_job<Types>(core, [&handler, time] { return handler(time); });
        };
        report_every_ = every;
    }

    bool set(active_key& held, event_time time) {
        require_handler();
        if (held.timers == nullptr) held.timers = &store_.hold(held.key);
        return store_.set(timers_of(held), time);
    }

    bool erase(active_key& held, event_time time) noexcept {
        return held.timers != nullptr && store_.erase(timers_of(held), time);
    }

    void seal(epoch_mode mode, event_time time, job_ptr action) {
        epoch& closing = state_.epochs.open();
        time = std::max(time, closing.tag.before);
        epoch_of_watermark_.erase(epoch_of_watermark_.begin(),
                                  epoch_of_watermark_.upper_bound(oldest().tag.before));
        const auto [added, is_new] = epoch_of_watermark_.try_emplace(time, &closing);
        try {
            state_.close_epoch(mode, std::move(action), nullptr);
        } catch (...) {
            if (is_new) epoch_of_watermark_.erase(added);
            throw;
        }
        closing.tag.after = time;
        closing.tag.closed_at = state_.submissions;
        state_.epochs.open().tag = epoch_times::all_at(time);
    }

    [[nodiscard]] event_time watermark() const noexcept {
        return std::max(reached_, oldest().tag.before);
    }

    [[nodiscard]] static event_time watermark_of(const job& task) noexcept {
        const epoch_times& times = task.epoch->tag;
        return task.rank.record < times.closed_at ? times.before : times.after;
    }

    [[nodiscard]] auto& checkpoint() noexcept { return checkpoint_; }

    void restore(const key_type& key, event_time time) {
        checkpoint_.require_fresh();
        require_handler();
        checkpoint_.restore(key, time);
    }

    [[nodiscard]] timer_status status() const {
        timer_status now{store_.size(), store_.keys(), firing_, {}, watermark()};
        now.target = state_.epochs.open().tag.before;
        if (store_.has_timer_by(end_of_time)) now.next = store_.first_time();
        state_.keys.for_each_entry([&](const active_key& each) {
            if (!has_timer(each, now.next.value_or(end_of_time))) return;
            now.next = each.timers->times.earliest();
        });
        return now;
    }

    // The loop's calls.

    /// How many timers run in the slot of a task that waits behind them. These count as neither in
    /// flight nor derived.
    [[nodiscard]] std::size_t borrowing() const noexcept { return borrowing_; }

    [[nodiscard]] bool has_due() const noexcept { return store_.has_timer_by(oldest().tag.due); }

    /// Adds an idle key to the active keys, for a task of `during`. If timers must fire before that
    /// task, the first of them holds the key and is runnable.
    active_key& activate_key(runner_state<Types>& /*state*/, key_type&& key, std::uint64_t hash,
                             const epoch& during) {
        checkpoint_.refuse_while_listing();
        entry* timers = store_.find(key, hash);
        job_ptr first;
        if (timers != nullptr && timers->times.earliest() <= during.tag.before) {
            first = make_timer(*timers, oldest(), {});
        }
        active_key& opened = attach(state_.keys.insert(std::move(key), hash), timers);
        if (first) {
            (void)opened.join(*first);
            state_.runnable.push(&claim(opened, std::move(first), true));
        }
        return opened;
    }

    static bool is_firing(const active_key& held) noexcept { return held.firing != nullptr; }

    /// Returns true if `task` is a timer that ran in a borrowed slot, so the runner has no count to
    /// lower.
    bool count_out(const job& task) noexcept {
        active_key& held = *task.own_key;
        if (held.firing != &task) return false;
        held.firing = nullptr;
        --firing_;
        if (held.borrows_slot) --borrowing_;
        return held.borrows_slot;
    }

    /// `holder` is done with its key. Returns true if a timer has taken it over.
    bool hand_over(const job& holder) noexcept {
        active_key& held = *holder.own_key;
        epoch& during = *holder.epoch;
        const job* successor = held.first_waiting();
        try {
            const event_time passed = during.tag.before;
            if (!state_.epochs.has_failed(during) &&
                has_timer(held, successor != nullptr
                                    ? std::max(passed, successor->epoch->tag.before)
                                    : passed)) {
                job_ptr next = make_timer(timers_of(held), during, holder.rank);
                state_.runnable.push(&claim(held, std::move(next), successor != nullptr));
                return true;
            }
        } catch (...) {
            state_.fail_from(during, std::current_exception(), false);
        }
        // Due timers remain here only if this epoch has failed. Delete them, or an earlier epoch
        // that is still running would fire them.
        while (has_timer(held, during.tag.before)) erase(held, held.timers->times.earliest());
        if (held.timers != nullptr && held.first_waiting() == nullptr)
            store_.release(timers_of(held));
        return false;
    }

    /// Whether an idle key's timer may start. Later records may fill every slot, so an epoch with
    /// nothing outstanding may exceed `max_in_flight` by one timer.
    [[nodiscard]] bool can_fire_next() const noexcept {
        return has_due() && !state_.epochs.has_failed(oldest()) && !is_report_due() &&
               (state_.in_flight < state_.options.max_in_flight || oldest().outstanding == 0);
    }

    /// The job of the earliest timer, for the loop to start. Null if that timer's key has work.
    job* take_next() noexcept {
        entry& next = store_.first();
        if (next.is_held) {
            store_.remove_from_heap(next);
            return nullptr;
        }
        return or_fail([&]() -> job& {
            job_ptr timer = make_timer(next, oldest(), {});
            active_key& opened = attach(state_.keys.insert(key_type(next.key), next.hash), &next);
            (void)opened.join(*timer);
            last_fired_ = store_.first_time();
            ++fired_since_report_;
            return claim(opened, std::move(timer), false);
        });
    }

    /// The oldest epoch is closed and has nothing outstanding. Returns true if no timer is due in
    /// it either, so that its action may run.
    bool let_action_run() noexcept {
        epoch_times& times = oldest().tag;
        times.due = times.after;
        if (has_due()) return false;
        reached_ = times.after;
        fired_since_report_ = 0;
        return true;
    }

    /// Otherwise the loop starts this job, if there is one: a timer, or a report of progress.
    job* take_next_before_action() noexcept {
        if (store_.first().is_held || !is_report_due()) return take_next();
        const event_time done = store_.first_time() - 1;
        if (done <= watermark()) {
            fired_since_report_ = 0;
            return nullptr;
        }
        reached_ = done;
        return or_fail([&]() -> job& {
            job& report = *report_(done).release();
            report.rank = {.record = oldest().tag.closed_at};
            return state_.join_oldest(report);
        });
    }

private:
    void require_handler() const {
        if (!fire_) raise(errc::no_state, "call keyed_runner::on_timer before setting a timer");
    }

    [[nodiscard]] epoch& oldest() const noexcept { return state_.epochs.oldest(); }
    static entry& timers_of(const active_key& held) noexcept {
        return static_cast<entry&>(*held.timers);
    }

    static bool has_timer(const active_key& held, event_time by) noexcept {
        return held.timers != nullptr && !held.timers->times.empty() &&
               held.timers->times.earliest() <= by;
    }

    static active_key& attach(active_key& opened, entry* timers) noexcept {
        opened.timers = timers;
        if (timers != nullptr) timers->is_held = true;
        return opened;
    }

    /// A job for the key's earliest timer. If the watermark had passed the timer before the epoch
    /// `from` began, the timer is late: it runs in `from`, with the rank `if_late`.
    job_ptr make_timer(const entry& timers, epoch& from, task_rank if_late) {
        const event_time time = timers.times.earliest();
        const bool is_late = time <= from.tag.before;
        job_ptr made = fire_(time);
        made->epoch = is_late ? &from : epoch_of_watermark_.lower_bound(time)->second;
        made->rank = is_late ? if_late : task_rank{.record = made->epoch->tag.closed_at};
        return made;
    }

    job& claim(active_key& held, job_ptr timer, bool borrows_slot) noexcept {
        store_.remove_from_heap(timers_of(held));
        erase(held, held.timers->times.earliest());
        timer->own_key = &held;
        ++timer->epoch->outstanding;
        held.firing = timer.get();
        held.borrows_slot = borrows_slot;
        ++firing_;
        ++(borrows_slot ? borrowing_ : state_.count_of(*timer));
        return *timer.release();
    }

    /// Firing pauses for a report only between two distinct times. So once the running timers have
    /// finished, every timer up to the reported time has.
    [[nodiscard]] bool is_report_due() const noexcept {
        return report_ && fired_since_report_ >= report_every_ &&
               store_.first_time() > std::max(last_fired_, oldest().tag.before);
    }

    job* or_fail(std::invocable auto make) noexcept {
        try {
            return &make();
        } catch (...) {
            state_.fail_from(oldest(), std::current_exception(), false);
        }
        return nullptr;
    }

    runner_state<Types>& state_;
    store store_;
    timer_checkpoint<Types, store> checkpoint_{state_, store_};
    job_maker fire_;
    job_maker report_;
    // The first epoch that each watermark closed. seal() erases the watermarks that the oldest
    // epoch has passed.
    std::map<event_time, epoch*> epoch_of_watermark_;
    event_time reached_ = start_of_time;
    event_time last_fired_ = start_of_time;
    std::size_t fired_since_report_ = 0;
    std::size_t report_every_ = 0;
    std::size_t firing_ = 0;
    std::size_t borrowing_ = 0;
};

}  // namespace tidegate::detail
