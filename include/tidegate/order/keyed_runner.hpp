// Asynchronous work on one key must run in sequence, but one slow key should not delay the others.
// A keyed runner keeps the order of each key, and lets different keys overlap.
//
//     tidegate::keyed_runner<std::string> accounts{main};
//     accounts.submit("alice", [] { return fetch("/alice/deposit"); });
//     accounts.submit("alice", [] { return fetch("/alice/withdraw"); });  // after the deposit
//     accounts.submit("bob", [] { return fetch("/bob/deposit"); });       // starts at once
//     accounts.on_non_record(tidegate::epoch_mode::parallel, [] { commit_offset(); });
//     main.run_until(accounts.drain());
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/order/detail/owner_task.hpp>
#include <tidegate/order/detail/runner/make_job.hpp>
#include <tidegate/order/detail/runner/runner_back_pressure.hpp>
#include <tidegate/order/detail/runner/runner_core.hpp>
#include <tidegate/order/detail/runner/runner_farewell.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/runner_context.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate {

/// Starts a task only when the previous task with the same key has finished, and runs each
/// non-record's action only when everything before it has.
///
/// A task, trigger or action is a callable that takes nothing or a `context&`. If it returns a
/// future or is a coroutine, it has finished when that is ready, and the callable is kept until
/// then. One that throws, or gives a failed future or `result`, fails its epoch, so no later action
/// commits past it. One that returns work which cannot be waited for does not compile.
///
/// A key that holds a NaN, or does not equal itself, is refused with `errc::invalid_argument`.
///
/// Thread safety: its executor only; a task's future may complete on any thread.
/// Blocking: outside a task, `submit` and `on_non_record` run the mailbox. Nothing else does.
/// Lifetime: destruction, on any thread, cancels what has not started and does not wait. Do not
/// destroy a runner from inside one of its own calls. An idle key holds no memory. Event
/// timers that are destroyed unfired are reported to the hook for unread failures, unless
/// `cancel`, `for_each_timer` or `restore_timer` has been called.
template <class Key, class Policy = default_runner_policy>
class keyed_runner {
    static_assert(runner_policy<Policy>,
                  "tidegate::keyed_runner: Policy must name a serial `executor_type` (a mailbox's "
                  "or a strand, not a pool's), an `observer` and `on_failure`. Derive it from "
                  "tidegate::default_runner_policy.");
    static_assert(std::copy_constructible<Key> && hashes_key<Policy, Key>,
                  "tidegate::keyed_runner: Key must be copyable and have std::hash and ==. "
                  "Otherwise give Policy its own `hash` and `key_equal`.");

    using types = detail::runner_types<Key, Policy>;
    using core = detail::runner_core<types>;
    using job = typename types::job_ptr;

    template <class F>
    using future_of = future<typename detail::checked_job<types, std::decay_t<F>>::value>;

public:
    using key_type = Key;
    using executor_type = typename Policy::executor_type;
    using observer_type = typename Policy::observer;
    using context = runner_context<types>;
    using status_type = typename types::status;  ///< `runner_status` or `timed_runner_status`.

    explicit keyed_runner(executor_type place, runner_options options = {},
                          observer_type observer = {})
        : core_(new core(std::move(place), checked(options), std::move(observer))) {}

    template <context_of<executor_type> Context>
        requires(!std::derived_from<Context, keyed_runner>)  // that would pass for a copy
    explicit keyed_runner(Context& owner, runner_options options = {}, observer_type observer = {})
        : keyed_runner(executor_type(owner.get_executor()), options, std::move(observer)) {}

    // This exists to explain a mistake.
    template <detail::wrong_place_for<executor_type> Place>
    explicit keyed_runner(const Place& /*place*/, runner_options /*options*/ = {},
                          observer_type /*observer*/ = {}) {
        static_assert(
            detail::never<Place>,
            "tidegate::keyed_runner: it runs on a mailbox, unless Policy says otherwise. For a "
            "strand, give it tidegate::strand_policy<>, or for Asio's, "
            "tidegate::asio_strand_policy<>. To use a pool, return "
            "tidegate::async(pool.get_executor(), f) from a task.");
    }

    keyed_runner(const keyed_runner&) = delete;
    keyed_runner& operator=(const keyed_runner&) = delete;

    ~keyed_runner() { detail::runner_farewell<core>::take_leave_of(*core_); }

    /// Any thread.
    [[nodiscard]] executor_type get_executor() const { return core_->get_executor(); }

    /// Queues a task behind the others of its key; on a free key it starts inside this call.
    ///
    /// On a mailbox and outside a task, it runs mail until there is room, and afterwards runs the
    /// mail that is waiting. Elsewhere it throws `errc::queue_full` if there is no room. A stopped
    /// runner throws its failure, and a closed one `errc::closed`.
    template <std::move_constructible F>
    void submit(Key key, F task) {
        const auto where = back_pressure().wait_for_room(key);
        core_->admit(where, std::move(key), detail::make_job<types>(*core_, std::move(task)));
        back_pressure().catch_up();
    }

    /// Like `submit`, with a future of what the task gives.
    template <std::move_constructible F>
    future_of<F> submit_with_result(Key key, F task) {
        const auto where = back_pressure().wait_for_room(key);
        auto [made, outcome] = detail::make_job_with_result<types>(*core_, std::move(task));
        core_->admit(where, std::move(key), std::move(made));
        back_pressure().catch_up();
        return std::move(outcome);
    }

    /// Like `submit`, for a caller that may not block. The future is ready once the task has been
    /// admitted, which is at once if there is room. It does not wait for the task to run.
    ///
    /// Tasks are admitted in the order of the calls, except that one whose key has no room lets
    /// other keys pass. A waiting task belongs to the epoch of its call, and `close()` lets it run.
    /// If the future fails, the task never runs: the runner has stopped, or had been closed, or
    /// `max_waiting` is reached.
    template <std::move_constructible F>
    future<void> async_submit(Key key, F task) {
        core& state = entered();
        return state.admit_in_turn(std::move(key), detail::make_job<types>(state, std::move(task)));
    }

    /// Whether a task of `key` would be admitted now. Throws as `submit` does if none ever will be.
    [[nodiscard]] bool has_room(const Key& key) {
        return back_pressure().check_room(key).gate == admission::open;
    }

    /// Like `submit`, but runs no mail. Without room it returns false and leaves `task` as it was.
    template <class F>
        requires std::constructible_from<std::decay_t<F>, F>
    [[nodiscard]] bool try_submit(const Key& key, F&& task) {
        const auto [where, gate] = back_pressure().check_room(key);
        if (gate != admission::open) return false;
        core_->admit(where, Key(key), detail::make_job<types>(*core_, std::forward<F>(task)));
        return true;
    }

    /// Like `try_submit`, with a future of what the task gives.
    template <class F>
        requires std::constructible_from<std::decay_t<F>, F>
    [[nodiscard]] std::optional<future_of<F>> try_submit_with_result(const Key& key, F&& task) {
        const auto [where, gate] = back_pressure().check_room(key);
        if (gate != admission::open) return std::nullopt;
        auto [made, outcome] = detail::make_job_with_result<types>(*core_, std::forward<F>(task));
        core_->admit(where, Key(key), std::move(made));
        return std::move(outcome);
    }

    /// Closes the open epoch with an action. The trigger, if given, runs first, once the epoch's
    /// tasks have finished; the action then waits for the tasks that the trigger started.
    ///
    /// At `max_pending_epochs` it runs the mailbox, as `submit` does. Where it may not, it goes
    /// over that limit, by at most `max_derived`, and no task is admitted meanwhile.
    template <std::move_constructible Action, std::move_constructible... Trigger>
        requires(sizeof...(Trigger) <= 1)
    void on_non_record(epoch_mode mode, Action action, Trigger... trigger) {
        back_pressure().wait_for_epoch_room();
        core_->seal(mode, detail::make_job<types>(*core_, std::move(action)),
                    job(detail::make_job<types>(*core_, std::move(trigger))...));
    }

    /// Like `on_non_record`, with a future of what the action gives.
    template <std::move_constructible Action, std::move_constructible... Trigger>
        requires(sizeof...(Trigger) <= 1)
    future_of<Action> on_non_record_with_result(epoch_mode mode, Action action,
                                                Trigger... trigger) {
        back_pressure().wait_for_epoch_room();
        auto [made, outcome] = detail::make_job_with_result<types>(*core_, std::move(action));
        core_->seal(mode, std::move(made),
                    job(detail::make_job<types>(*core_, std::move(trigger))...));
        return std::move(outcome);
    }

    /// Ready when there is room for a task. Unlike `async_submit`, it reserves nothing and keeps
    /// no order among several producers. It fails if the runner stops or closes first.
    future<void> ready() { return entered().ready(std::nullopt); }
    future<void> ready(Key key) { return entered().ready(std::move(key)); }

    /// Ready when no task or action is left. If the runner has stopped, it fails with the first
    /// cause once the running tasks have settled.
    future<void> drain() { return entered().drain(); }

    [[nodiscard]] status_type status() const { return entered().status(); }
    [[nodiscard]] observer_type& observer() const { return entered().state().epochs.observer(); }

    /// Refuses new tasks and non-records. What was accepted finishes, and may still derive.
    void close() { entered().close(); }

    /// Closes, and drops the tasks and actions that have not started. If there were any, their
    /// futures and `drain()` fail with `errc::cancelled`.
    void cancel() {
        core_->enter();
        // The destructor, in contrast, reports the timers that it drops.
        if constexpr (types::has_timers) core_->timers().checkpoint().allow_dropping();
        core_->cancel();
    }

    // The rest needs `with_event_timers`. A task sets timers through its context.

    /// Gives the one handler for all timers, before the first is set. It is called as
    /// `handler(context&, event_time)`, and is a task of the timer's key.
    template <std::move_constructible Handler>
    void on_timer(Handler handler) {
        if constexpr (detail::check_event_timers<Policy>()) {
            static_assert(std::invocable<Handler&, context&, event_time>,
                          "tidegate::keyed_runner::on_timer: the handler must take "
                          "(keyed_runner::context&, tidegate::event_time).");
            core_->timers().on_timer(*core_, std::move(handler));
        }
    }

    /// A non-record whose action runs once every timer up to `time` has fired and finished. The
    /// watermark never falls.
    template <std::move_constructible Action>
    void on_watermark(epoch_mode mode, event_time time, Action action) {
        back_pressure().wait_for_epoch_room();
        core_->timers().seal(mode, time, detail::make_job<types>(*core_, std::move(action)));
        core_->pump();
    }

    /// Like `on_watermark`, with a future of what the action gives.
    template <std::move_constructible Action>
    future_of<Action> on_watermark_with_result(epoch_mode mode, event_time time, Action action) {
        back_pressure().wait_for_epoch_room();
        auto [made, outcome] = detail::make_job_with_result<types>(*core_, std::move(action));
        core_->timers().seal(mode, time, std::move(made));
        core_->pump();
        return std::move(outcome);
    }

    /// While a watermark works through a backlog, calls `handler(time)` after about `every` timers,
    /// when all up to `time` have finished. It may return a future, which the backlog waits for.
    template <std::invocable<event_time> Handler>
    void on_timer_progress(std::size_t every, Handler handler) {
        core_->timers().on_progress(*core_, every, std::move(handler));
    }

    /// How far the timers have got. In an action, the last watermark up to its own non-record.
    [[nodiscard]] event_time watermark() const
        requires policy_with_event_timers<Policy>
    {
        return core_->timers().watermark();
    }

    /// Calls `visit(key, time)` for each pending timer, a key's together and in order. Only in a
    /// serial non-record's action or with nothing left to do; else it throws
    /// `errc::protocol_error`.
    template <std::invocable<const Key&, event_time> Visit>
    void for_each_timer(Visit visit) const {
        auto& timers = core_->timers().checkpoint();
        timers.require_listable();
        core_->run_while_paused([&] { timers.for_each(visit); });
    }

    /// These two come before the first task or non-record, or throw `errc::protocol_error`.
    void restore_watermark(event_time time)
        requires policy_with_event_timers<Policy>
    {
        core_->timers().checkpoint().restore_watermark(time);
    }

    void restore_timer(const Key& key, event_time time)
        requires policy_with_event_timers<Policy>
    {
        core_->timers().restore(key, time);
    }

private:
    static runner_options checked(runner_options options) {
        detail::require_positive(options.max_in_flight, "keyed_runner: max_in_flight");
        detail::require_positive(options.max_per_key, "keyed_runner: max_per_key");
        detail::require_positive(options.max_pending_epochs, "keyed_runner: max_pending_epochs");
        return options;
    }

    [[nodiscard]] core& entered() const {
        core_->enter();
        return *core_;
    }

    [[nodiscard]] auto back_pressure() const noexcept {
        return detail::runner_back_pressure<types>(*core_);
    }

    typename core::ref core_;
};

}  // namespace tidegate
