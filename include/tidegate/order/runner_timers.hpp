// When a runner's event timers fire, so that each key sees what it would see one task at a time.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/unique_function.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/key_lane.hpp>
#include <tidegate/order/runner_job.hpp>
#include <tidegate/order/timer_checkpoint.hpp>
#include <tidegate/order/timer_store.hpp>

namespace tidegate::detail {

/// A timer becomes a job only at the moment it gets its key, in one of two ways.
///
/// - A key with work looks after itself. Whenever it changes hands, the timers that fell due before
///   the next task's epoch go first, each in the epoch of the watermark that made it due.
/// - The other keys are fed to the oldest epoch in order of time, once its records have finished.
///
/// So when the oldest epoch has nothing outstanding, no key with work owes it a timer, and the heap
/// of the others says whether it may go on.
///
/// This is a part of `Core`, and uses its books.
template <class Core, std::copy_constructible Key, class Hash, class Equal>
class runner_timers {
    using job = runner_job<Core>;
    using context = runner_context<Core>;
    using epoch = typename Core::epoch;
    using lane = typename Core::lane;
    using store = timer_store<Key, Hash, Equal>;
    using entry = typename store::entry;
    using job_maker = unique_function<job_ptr<Core>(event_time)>;

public:
    explicit runner_timers(Core& core) noexcept : core_(core) {}

    // The user's calls.

    template <std::invocable<context&, event_time> Handler>
    void on_timer(Handler handler) {
        if (fire_) raise(errc::protocol_error, "this keyed_runner has a timer handler already");
        fire_ = [this, handler = std::move(handler)](event_time time) mutable {
            return make_job(core_, [&handler, time](context& own) { return handler(own, time); });
        };
    }

    template <std::invocable<event_time> Handler>
    void on_progress(std::size_t every, Handler handler) {
        require_positive(every, "keyed_runner::on_timer_progress: the number of timers");
        if (report_)
            raise(errc::protocol_error, "this keyed_runner has a progress handler already");
        report_ = [this, handler = std::move(handler)](event_time time) mutable {
            return make_job(core_, [&handler, time] { return handler(time); });
        };
        report_every_ = every;
    }

    bool set(lane& held, event_time time) {
        require_handler();
        if (held.timers == nullptr) held.timers = &store_.hold(held.key);
        return store_.set(timers_of(held), time);
    }

    bool erase(lane& held, event_time time) noexcept {
        return held.timers != nullptr && store_.erase(timers_of(held), time);
    }

    void seal(epoch_mode mode, event_time time, job_ptr<Core> action) {
        epoch& closing = core_.epochs_.open();
        time = std::max(time, closing.tag.before);
        rises_.erase(rises_.begin(), rises_.upper_bound(oldest().tag.before));
        const auto [rise, is_new] = rises_.try_emplace(time, &closing);
        try {
            core_.close_epoch(mode, std::move(action), nullptr);
        } catch (...) {
            if (is_new) rises_.erase(rise);
            throw;
        }
        closing.tag.after = time;
        closing.tag.closed_at = core_.submissions_;
        core_.epochs_.open().tag = epoch_times::all_at(time);
        core_.pump();
    }

    [[nodiscard]] event_time watermark() const noexcept {
        return std::max(reached_, oldest().tag.before);
    }

    [[nodiscard]] static event_time watermark_of(const job& task) noexcept {
        const epoch_times& times = task.epoch->tag;
        return task.rank.record < times.closed_at ? times.before : times.after;
    }

    [[nodiscard]] auto& checkpoint() noexcept { return checkpoint_; }

    void require_handler() const {
        if (!fire_) raise(errc::no_state, "call keyed_runner::on_timer before setting a timer");
    }

    [[nodiscard]] timer_status status() const {
        timer_status now{store_.size(), store_.keys(), firing_, {}, watermark()};
        now.target = core_.epochs_.open().tag.before;
        if (store_.lists(end_of_time)) now.next = store_.first_time();
        core_.lanes_.for_each([&](const lane& each) {
            if (!has_timer(each, now.next.value_or(end_of_time))) return;
            now.next = each.timers->times.earliest();
        });
        return now;
    }

    // The loop's calls.

    /// Timers that hold a key and are in none of the core's counts.
    [[nodiscard]] std::size_t borrowing() const noexcept { return borrowing_; }

    [[nodiscard]] bool has_due() const noexcept { return store_.lists(oldest().tag.due); }

    /// Makes the lane of a key that has no work, for a task of `during`. If timers go before that
    /// task, the first of them holds the key and is runnable.
    lane& open_lane(Key&& key, std::uint64_t hash, const epoch& during) {
        checkpoint_.refuse_while_listing();
        entry* timers = store_.find(key, hash);
        job_ptr<Core> first;
        if (timers != nullptr && timers->times.earliest() <= during.tag.before) {
            first = make_timer(*timers, oldest(), {});
        }
        lane& opened = attach(core_.lanes_.insert(std::move(key), hash), timers);
        if (first) {
            (void)opened.join(*first);
            core_.runnable_.push(&claim(opened, std::move(first), true));
        }
        return opened;
    }

    /// Returns true if `task` was in none of the core's counts.
    bool count_out(const job& task) noexcept {
        lane& held = *task.lane;
        if (held.firing != &task) return false;
        held.firing = nullptr;
        --firing_;
        if (held.borrows_slot) --borrowing_;
        return held.borrows_slot;
    }

    /// `holder` is done with its key. Returns true if a timer has taken it over.
    bool hand_over(const job& holder) noexcept {
        lane& held = *holder.lane;
        epoch& during = *holder.epoch;
        const job* heir = held.heir();
        try {
            const event_time passed = during.tag.before;
            if (!core_.epochs_.has_failed(during) &&
                has_timer(held,
                          heir != nullptr ? std::max(passed, heir->epoch->tag.before) : passed)) {
                job_ptr<Core> next = make_timer(timers_of(held), during, holder.rank);
                core_.runnable_.push(&claim(held, std::move(next), heir != nullptr));
                return true;
            }
        } catch (...) {
            core_.failures_.fail_from(during, std::current_exception(), false);
        }
        // Only in a failed epoch. An earlier one, which still finishes, would take them for its
        // own.
        while (has_timer(held, during.tag.before)) erase(held, held.timers->times.earliest());
        if (held.timers != nullptr && held.heir() == nullptr) store_.release(timers_of(held));
        return false;
    }

    /// An epoch with nothing outstanding may go over the limit, as later records may fill it.
    [[nodiscard]] bool can_feed() const noexcept {
        return has_due() && !core_.epochs_.has_failed(oldest()) && !owes_report() &&
               (core_.in_flight_ < core_.options_.max_in_flight || oldest().outstanding == 0);
    }

    void feed() noexcept {
        entry& next = store_.first();
        if (next.is_held) return store_.unlist(next);
        or_fail([&] {
            job_ptr<Core> timer = make_timer(next, oldest(), {});
            lane& opened = attach(core_.lanes_.insert(Key(next.key), next.hash), &next);
            (void)opened.join(*timer);
            last_fed_ = store_.first_time();
            ++fed_;
            core_.start(claim(opened, std::move(timer), false));
        });
    }

    /// The oldest epoch is closed and has nothing outstanding. Returns false if it may go on.
    bool take_turn() noexcept {
        epoch_times& times = oldest().tag;
        times.due = times.after;
        if (!has_due()) {
            reached_ = times.after;
            fed_ = 0;
            return false;
        }
        if (store_.first().is_held || !owes_report()) {
            feed();
        } else if (const event_time done = store_.first_time() - 1; done > watermark()) {
            reached_ = done;
            or_fail([&] { report(done); });
        } else {
            fed_ = 0;
        }
        return true;
    }

private:
    [[nodiscard]] epoch& oldest() const noexcept { return core_.epochs_.oldest(); }
    static entry& timers_of(const lane& held) noexcept { return static_cast<entry&>(*held.timers); }

    static bool has_timer(const lane& held, event_time by) noexcept {
        return held.timers != nullptr && !held.timers->times.empty() &&
               held.timers->times.earliest() <= by;
    }

    static lane& attach(lane& opened, entry* timers) noexcept {
        opened.timers = timers;
        if (timers != nullptr) timers->is_held = true;
        return opened;
    }

    /// A job for the key's earliest timer. If `from` began after its time, it is late, and stands
    /// in the place of the task that set it.
    job_ptr<Core> make_timer(const entry& timers, epoch& from, task_rank if_late) {
        const event_time time = timers.times.earliest();
        const bool is_late = time <= from.tag.before;
        job_ptr<Core> made = fire_(time);
        made->epoch = is_late ? &from : rises_.lower_bound(time)->second;
        made->rank = is_late ? if_late : task_rank{.record = made->epoch->tag.closed_at};
        return made;
    }

    job& claim(lane& held, job_ptr<Core> timer, bool borrows_slot) noexcept {
        store_.unlist(timers_of(held));
        erase(held, held.timers->times.earliest());
        timer->lane = &held;
        ++timer->epoch->outstanding;
        held.firing = timer.get();
        held.borrows_slot = borrows_slot;
        ++firing_;
        std::size_t& own_kind = timer->rank.ancestors == 0 ? core_.in_flight_ : core_.derived_;
        ++(borrows_slot ? borrowing_ : own_kind);
        return *timer.release();
    }

    /// Feeding pauses between two times, so that when the epoch falls quiet its progress is exact.
    [[nodiscard]] bool owes_report() const noexcept {
        return report_ && fed_ >= report_every_ &&
               store_.first_time() > std::max(last_fed_, oldest().tag.before);
    }

    void report(event_time done) {
        job& started = *report_(done).release();
        started.rank = {.record = oldest().tag.closed_at};
        core_.start_action(started);
    }

    void or_fail(std::invocable auto step) noexcept {
        try {
            step();
        } catch (...) {
            core_.failures_.fail_from(oldest(), std::current_exception(), false);
        }
    }

    Core& core_;
    store store_;
    timer_checkpoint<Core, store> checkpoint_{core_, store_};
    job_maker fire_;
    job_maker report_;
    // The first epoch that each watermark closed. Those not above the oldest's `before` are gone.
    std::map<event_time, epoch*> rises_;
    event_time reached_ = start_of_time;
    event_time last_fed_ = start_of_time;
    std::size_t fed_ = 0;  // since the last report
    std::size_t report_every_ = 0;
    std::size_t firing_ = 0;
    std::size_t borrowing_ = 0;
};

}  // namespace tidegate::detail
