// A subtask whose logic may wait. A call that ends at once costs no more than the call. One that
// waits goes into a `keyed_runner`, where later visits of its key queue behind it while other keys
// go on. Each turn's visits are an epoch, and results leave when an epoch has finished.
//
// A barrier waits only for the calls that are running. Visits pause before their next cause, and
// the records that they have not begun are saved as queued ones.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/held_results.hpp>
#include <tidegate/flow/detail/engine/running_calls.hpp>
#include <tidegate/flow/detail/engine/subtask.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/order/keyed_runner.hpp>

namespace tidegate::detail {

template <class = on_use>
class waiting_subtask final : public subtask<> {
public:
    waiting_subtask(job_control<>& control, intake<>& sources, std::size_t stage,
                    std::size_t number, job_state<>& state)
        : subtask(control, sources, stage, number, state),
          held_(after.ports, streams),
          runner_(executor(), {.max_in_flight = control.options.max_in_flight,
                               .max_per_key = control.options.max_per_key}) {
        results = &held_.streams;
        waits_on = executor();
    }

private:
    using visit_ptr = std::unique_ptr<key_visit>;

    struct policy : default_runner_policy {
        using executor_type = subtask_executor;
    };

    /// With this many epochs unfinished, later turns share one epoch.
    static constexpr std::size_t max_epochs = 64;
    /// A visit lets the subtask have a turn after this many calls that ended at once.
    static constexpr int max_calls_in_a_row = 1024;

    std::size_t take_records(merged_inputs<>::input& from, std::size_t end) override {
        batch_of_records& in = from.batch();
        std::size_t index = from.taken;
        for (; index < end && in.headers[index].at < bound && !must_halt(); ++index) {
            const record_header& record = in.headers[index];
            stage_core::index.prefetch(&record, in.headers.end(),
                                       kinds()[0].form == key_form::bytes);
            key_slot* slot = table.find(record, in);
            if (slot == nullptr || !slot->is_loaded) slot = load(record, in);
            if (slot == nullptr || !admits(*slot, record.at)) break;
            visit_ptr visit(code->make_visit(in.columns[0].at(index)));
            visit->has_record = true;
            visit->input = from.index;
            visit->record_time = record.time;
            begin(std::move(visit), *slot, record.at);
        }
        return index - from.taken;
    }

    void fire_timers(key_slot& slot, const stamp& at) override {
        begin(visit_ptr(code->make_visit(nullptr)), slot, at);
    }

    bool admits(key_slot& slot, const stamp& at) override {
        if (!is_runner_busy_) return true;
        if (is_waiting_for_room_) return false;
        if (control().options.watermarks == epoch_mode::serial && !unfinished_.empty() &&
            crosses_watermark(at)) {
            end_epoch(epoch_mode::serial);
        }
        if (runner_.has_room(&slot)) return true;
        is_waiting_for_room_ = true;
        (void)runner_.ready(&slot).handle(
            inline_executor{}, [this, owner = control().owner](const result<void>& room) {
                const auto alive = owner.lock();
                if (!room || !alive) return;  // the job has ended
                is_waiting_for_room_ = false;
                wake();
            });
        return false;
    }

    /// The timers of one watermark may overlap each other, and so may the records after it.
    [[nodiscard]] bool crosses_watermark(const stamp& at) const noexcept {
        const bool is_timer = at.cause == stage_core::order.own_timers;
        if (is_timer != (furthest_.cause == stage_core::order.own_timers)) return true;
        return !is_timer && at.is_record() && at.time != furthest_.time;
    }

    void begin(visit_ptr visit, key_slot& slot, const stamp& at) {
        visit->site = {this, &slot};
        visit->target = at;
        furthest_ = std::max(furthest_, at);
        future<void> pending;
        if (slot.visits == 0) {
            pending = advance(*visit);
            if (!pending.valid()) return file(slot);
        }
        ++slot.visits;
        visit->listed_at = unfinished_.size();
        unfinished_.push_back(visit.get());
        is_in_order_ = false;
        is_runner_busy_ = epoch_has_visits_ = true;
        // A visit that only queues must not hold the job, since closed workers never start it.
        std::shared_ptr<void> alive = pending.valid() ? control().owner.lock() : nullptr;
        runner_.submit(&slot, unfinished_visit{this, control().owner, std::move(alive),
                                               std::move(visit), std::move(pending)});
    }

    /// Makes the visit's calls until it has to wait. Returns no future if no call is left.
    future<void> advance(key_visit& visit) {
        for (int calls = 0; visit.has_record || has_timer_due(*visit.site.slot, visit.target);
             ++calls) {
            if (calls == max_calls_in_a_row || !may_go_on(visit)) return pause(visit);
            try {
                time_call(true);
                future<void> pending = start_next_call(visit);
                time_call(false);
                if (pending.valid() && !pending.is_ready()) {
                    calls_.add(visit, now());
                    if (calls_.oldest() == &visit) note_oldest_call();
                    return pending;
                }
                if (pending.valid()) std::move(pending).get();
            } catch (...) {
                time_call(false);
                on_call_failed(visit);
            }
            finish(visit.site);
        }
        return {};
    }

    /// The stamp of the next call of a visit that is between calls.
    [[nodiscard]] stamp next_call_of(const key_visit& visit) const noexcept {
        const key_slot& slot = *visit.site.slot;
        if (!has_timer_due(slot, visit.target)) return visit.target;
        return std::max(visit.site.at, timer_stamp(slot.timers.first().time, slot.tag));
    }

    /// A visit never pauses between two calls that have one cause.
    [[nodiscard]] bool is_within_cause(const key_visit& visit) const noexcept {
        return visit.has_begun && next_call_of(visit) == visit.site.at;
    }

    bool may_go_on(const key_visit& visit) {
        if (pending_barrier() == 0 && !control().is_output_full()) [[likely]] {
            return true;
        }
        if (is_within_cause(visit)) return true;
        if (!(next_call_of(visit) < barrier_limit())) return false;
        return !has_timer_due(*visit.site.slot, visit.target) || may_fire();
    }

    future<void> pause(key_visit& visit) {
        if (is_within_cause(visit)) return make_ready_future();
        wake();
        return paused_.emplace_back(&visit, promise<void>()).second.get_future();
    }

    void resume_paused() {
        const bool is_stopped = control().is_stopped();
        for (auto& [visit, resumed] : std::exchange(paused_, {})) {
            if (is_stopped || may_go_on(*visit)) {
                count_step();
                resumed.set_value();
            } else {
                paused_.emplace_back(visit, std::move(resumed));
            }
        }
    }

    future<void> start_next_call(key_visit& visit) {
        call_site& site = visit.site;
        visit.has_begun = true;
        site.is_timer = has_timer_due(*site.slot, visit.target);
        if (!site.is_timer) {
            note_call(*site.slot);
            visit.has_record = false;
            site.at = visit.target;
            site.time = visit.record_time;
            return visit.start_record();
        }
        const key_timer due = pop_timer(*site.slot);
        site.at = std::max(site.at, timer_stamp(due.time, site.slot->tag));
        site.time = due.time;
        return due.tag == key_timer::expiry ? future<void>() : visit.start_timer(due.tag);
    }

    /// Called while the failure is being handled.
    void on_call_failed(key_visit& visit) {
        if (visit.site.is_timer || !visit.divert(std::current_exception())) fail(visit.site);
    }

    /// A call that was asked to stop has failed, however it ends.
    void on_call_ended(key_visit& visit, std::exception_ptr failure) {
        if (std::exchange(visit.is_timed_out, false)) failure = timeout_failure();
        if (!failure) return;
        try {
            rethrow(failure);
        } catch (...) {
            on_call_failed(visit);
        }
    }

    // Calls that take long.

    void note_oldest_call() {
        const key_visit* const oldest = calls_.oldest();
        gauges.change([&](part_reading& reading) {
            if (oldest == nullptr) return reading.oldest_call.reset();
            held_key& held =
                reading.oldest_call ? *reading.oldest_call : reading.oldest_call.emplace();
            held.encoded = table.encoded_key(*oldest->site.slot);
            held.since = oldest->waits_since;
        });
        watch_oldest_call();
    }

    void watch_oldest_call() {
        if (calls_.empty() || timeout() == duration::max() || std::exchange(is_watching_, true))
            return;
        const time_point deadline = deadline_after(calls_.oldest()->waits_since, timeout());
        timeout_alarm_ = executor().execute_at(deadline, [this, owner = control().owner] {
            const auto alive = owner.lock();
            if (!alive || control().is_stopped()) return;
            const auto ended = result<void>::of([&] { time_out_calls(); });
            if (!ended) control().fail(ended.failure());
        });
    }

    void time_out_calls() {
        while (!calls_.empty() && now() - calls_.oldest()->waits_since >= timeout()) {
            key_visit& visit = *calls_.oldest();
            if (visit.site.is_timer || !has_dead_letters() || visit.is_timed_out) {
                fail_for_timeout(place_of(visit.site));
            }
            visit.is_timed_out = true;
            calls_.remove(visit);
            calls_.add(visit, now());
            calls_.stop_of(*visit.site.slot).request_stop();
        }
        is_watching_ = false;
        note_oldest_call();
    }

    [[nodiscard]] std::stop_token stop_token(const key_slot& in_call) override {
        const bool is_the_jobs =
            timeout() == duration::max() || !has_dead_letters() || control().is_stopped();
        if (is_the_jobs) return control().stop_token();
        check_thread();
        return calls_.stop_of(in_call).get_token();
    }

    struct unfinished_visit {
        lazy<void> operator()() {
            if (!alive) alive = owner.lock();
            if (!alive) co_return;
            try {
                if (!pending.valid() && !self->control().is_stopped()) {
                    pending = self->advance(*visit);
                }
                while (pending.valid()) {
                    std::exception_ptr failure;
                    try {
                        co_await std::move(pending);
                    } catch (...) {
                        failure = std::current_exception();
                    }
                    const bool was_in_call = self->leave_call(*visit);
                    self->on_call_ended(*visit, std::move(failure));
                    if (self->control().is_stopped()) break;
                    if (was_in_call) self->end_call(*visit);
                    pending = self->advance(*visit);
                }
                if (!self->control().is_stopped()) self->end(*visit);
            } catch (...) {
                self->control().fail(std::current_exception());
            }
            // This may be the last hold on the job, whose runner must not be destroyed from within.
            if (self->control().is_stopped())
                self->executor().execute([last = std::move(alive)] {});
        }

        waiting_subtask* self;
        std::weak_ptr<void> owner;
        std::shared_ptr<void> alive;
        visit_ptr visit;
        future<void> pending;  // none if the visit has not begun
    };

    /// False if the visit had only paused.
    bool leave_call(key_visit& visit) {
        if (!visit.is_in_call) return false;
        const bool was_oldest = calls_.oldest() == &visit;
        calls_.remove(visit);
        if (was_oldest) note_oldest_call();
        return true;
    }

    void end_call(key_visit& visit) {
        finish(visit.site);
        count_step();
        if (calls_.empty() && pending_barrier() != 0) wake();
    }

    void end(const key_visit& visit) {
        key_visit* const last = unfinished_.back();
        unfinished_[last->listed_at = visit.listed_at] = last;
        unfinished_.pop_back();
        key_slot& slot = *visit.site.slot;
        if (--slot.visits == 0) file(slot);
        const bool holds_barrier = calls_.empty() && pending_barrier() != 0;
        if (holds_barrier || has_overdue_timer() || unfinished_.empty()) wake();
    }

    void end_epoch(epoch_mode mode) {
        epoch_has_visits_ = false;
        ++epochs_;
        runner_.on_non_record(mode, [this] {
            is_release_due_ = true;
            is_runner_busy_ = --epochs_ != 0 || epoch_has_visits_;
            wake();
        });
    }

    [[nodiscard]] bool has_overdue_timer() const override {
        if (table.timers.has_missed()) return true;
        const stamp timer = next_timer();
        return timer < furthest_ && !timer.has_cause_of(furthest_);
    }

    [[nodiscard]] bool is_at_rest() const override { return calls_.empty(); }

    [[nodiscard]] bool has_room_for_results() const override {
        return held_.size() + sent_early_ <
               std::max(control().options.channel_capacity, control().options.max_in_flight);
    }

    void send_results() override {
        if (!paused_.empty()) resume_paused();
        if (epoch_has_visits_ && epochs_ < max_epochs) end_epoch(epoch_mode::parallel);
        if (is_in_order_) {
            held_.release_all(after.ports);
            return send(timer_keys, next_step());
        }
        is_in_order_ = unfinished_.empty() && !has_overdue_timer();
        const bool may_pass_barrier = is_at_rest() && pending_barrier() != 0;
        if (!std::exchange(is_release_due_, false) && !is_in_order_ && !may_pass_barrier) return;
        const bool was_full = !has_room_for_results();
        const stamp reached = lowest_unfinished();
        auto keys = held_.release(is_in_order_ ? stamp::last() : reached, *this, after.ports);
        send(keys, reached);
        if (is_in_order_ || sent_early_until_ < reached) sent_early_ = 0;
        if (was_full && has_room_for_results()) wake();
    }

    /// Nothing that is still to be emitted has a lower stamp.
    [[nodiscard]] stamp lowest_unfinished() const noexcept {
        stamp lowest = next_step();
        for (const key_visit* visit : unfinished_) {
            lowest = std::min(lowest, visit->is_in_call ? visit->site.at : next_call_of(*visit));
        }
        if (lowest.cause == stage_core::order.own_timers) lowest.order = 0;
        return std::max(lowest, frontier);
    }

    /// Results that are still held go to the collector out of turn, and the collector saves them.
    void save_visits(part_snapshot& into) override {
        queued_writer<> records(id(), kinds(), {});
        for (const key_visit* visit : unfinished_) {
            if (!visit->has_record) continue;
            records.add(visit->input, visit->target, visit->record_time,
                        std::string(table.encoded_key(*visit->site.slot)), visit->record());
        }
        into.queued += std::move(records).take();
        if (held_.size() == 0) return;
        sent_early_ += held_.size();
        sent_early_until_ = furthest_;
        auto keys = held_.release(stamp::last(), *this, after.ports);
        fill_batch(keys);
        outputs.send_out_of_turn();
    }

    future<void> wait_and_release() override {
        timeout_alarm_.cancel();
        calls_.stop_all();
        resume_paused();
        return runner_.drain().then(executor(), [this, alive = control().owner.lock()] {
            return subtask::wait_and_release();
        });
    }

    void finish(call_site& site) override {
        after_call(site);
        table.count(*site.slot);
        calls_.forget_stop(*site.slot);
    }

    held_results<> held_;
    keyed_runner<key_slot*, policy> runner_;
    std::vector<key_visit*> unfinished_;
    std::vector<std::pair<key_visit*, promise<void>>> paused_;
    running_calls<> calls_;
    timer timeout_alarm_;
    bool is_watching_ = false;
    std::size_t sent_early_ = 0;  // results that count as held until the frontier has passed them
    stamp sent_early_until_;
    stamp furthest_;  // of the visits that have begun
    std::size_t epochs_ = 0;
    bool epoch_has_visits_ = false;
    bool is_runner_busy_ = false;
    bool is_waiting_for_room_ = false;
    bool is_release_due_ = false;
    bool is_in_order_ = true;  // every held result came from a visit that ended at once, in turn
};

}  // namespace tidegate::detail
