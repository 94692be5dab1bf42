// One subtask of a keyed stage: takes its records and fires its timers in the order of their
// stamps. The two classes derived from it differ in how they call the logic, which is plain or
// waits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/intake.hpp>
#include <tidegate/flow/detail/engine/job_state.hpp>
#include <tidegate/flow/detail/engine/part.hpp>
#include <tidegate/flow/detail/engine/segment.hpp>
#include <tidegate/flow/detail/engine/value_text.hpp>
#include <tidegate/flow/detail/state/table_pager.hpp>
#include <tidegate/future/settled.hpp>

namespace tidegate::detail {

template <class = on_use>
class subtask : public job_part<>, protected stage_core {
public:
    subtask(job_control<>& control, intake<>& sources, std::size_t stage, std::size_t number,
            job_state<>& state)
        : job_part(control, {part_kind::subtask, stage, number},
                   {control.plan.stages[stage].input}),
          after(control.plan, {true, stage}, control.owners),
          table(*this, control.plan.stages[stage], state.stages[stage], control.options.key_groups,
                state.table_budget()),
          code(control.plan.stages[stage].maker->make_code()),
          plan_(control.plan.stages[stage]),
          sources_(sources),
          state_(state) {
        if (!state.backend_of(number).is_a_log()) {
            pager.emplace(table, plan_, state.backend_of(number), state.groups_of(number).first,
                          state.round_bytes());
        }
        results = &after.ports;
        streams = plan_.streams;
        stage_core::order = {stamp::timers_of(stage), plan_.input.form};
        halt = &control.halt;
        takes_timers = plan_.takes_timers;
        checks_codecs = control.options.check_codecs;
        time_to_live = plan_.time_to_live;
    }

    void restore_watermarks(const std::vector<event_time>& saved) {
        watermarks.assign(saved.begin(), saved.end());
    }

    segment<> after;  // the user's code between the stage and its edges
    keyed_table<> table;
    std::optional<table_pager<>> pager;  // none if the table is the only copy of the state

protected:
    /// Takes records of `from`, up to the index `end` and below `bound`. Returns how many.
    virtual std::size_t take_records(merged_inputs<>::input& from, std::size_t end) = 0;
    /// Whether the timers of `slot` at `at` can be fired now. If not, something wakes the subtask.
    virtual bool admits(key_slot& /*slot*/, const stamp& /*at*/) { return true; }
    virtual void fire_timers(key_slot& slot, const stamp& at) = 0;
    /// May fire up to `most` more keys' timers of the time that has begun. Returns how many.
    virtual std::size_t fire_in_a_row(std::size_t /*most*/) { return 0; }
    /// Whether the next timer belongs before work that has begun, so that held results wait for it.
    [[nodiscard]] virtual bool has_overdue_timer() const { return false; }
    [[nodiscard]] virtual bool has_room_for_results() const { return true; }
    virtual void send_results() = 0;
    /// Whether none of the user's calls is running.
    [[nodiscard]] virtual bool is_at_rest() const { return true; }
    virtual void save_visits(part_snapshot& /*into*/) {}

    /// For work that is done between turns.
    void count_step() {
        ++steps_between_turns_;
        if (!std::exchange(has_worked_, true)) wake();
    }

    [[nodiscard]] stamp timer_stamp(event_time time, std::uint64_t key = 0) const noexcept {
        return {time, stage_core::order.own_timers, key};
    }

    [[nodiscard]] stamp next_timer() const noexcept {
        const stamp here =
            table.timers.empty() ? stamp::last() : timer_stamp(table.timers.earliest());
        if (!pager || !pager->has_timers()) return here;
        return std::min(here, timer_stamp(pager->earliest()));
    }

    /// The stamp of whatever the subtask would start next.
    [[nodiscard]] stamp next_step() const noexcept {
        return std::min(inputs.first().next, next_timer());
    }

    [[nodiscard]] bool has_timer_due(const key_slot& slot, const stamp& at) const noexcept {
        return !slot.timers.empty() && !(at < timer_stamp(slot.timers.first().time));
    }

    /// If it is the one that ends the time to live, this also erases the state.
    key_timer pop_timer(key_slot& slot) {
        mark_changed(slot);
        const key_timer due = slot.timers.pop();
        if (due.tag == key_timer::expiry) slot.clear_state();
        return due;
    }

    void after_call(const call_site& site) {
        key_slot& slot = *site.slot;
        if (checks_codecs && slot.has_state) {
            byte_writer encoded;
            slot.encode_state(encoded);
            slot.decode_state(byte_reader(encoded.bytes()));
        }
        if (time_to_live != 0) renew(site);
    }

    /// Passes the rows in the stage's ports through the code after the stage, into the batch for
    /// the collector. `keys` are those of the rows' timers.
    void fill_batch(std::vector<timer_key::ref>& keys) {
        batch_of_records& out = *outputs.batches()[0];
        try {
            after.run();
        } catch (...) {
            sources_.fail_after({true, id().index}, after.failed_at);
        }
        if (!out.headers.empty()) out.timer_keys.swap(keys);
        keys.clear();
        if (after.edges.size() > 1) merge_edges(out);
    }

    void send(std::vector<timer_key::ref>& keys, const stamp& reached) {
        fill_batch(keys);
        outputs.send(frontier = reached);
        while (!watermarks.empty() && watermarks.front() < frontier.time) watermarks.pop_front();
    }

    key_slot* load(const record_header& record, const batch_of_records& in) final {
        key_slot& slot = table.find_or_add(record, in);
        if (slot.is_loaded) return &slot;
        if (table.has_every_key && !table.is_over_budget()) {
            slot.is_loaded = true;
        } else if (may_begin_round()) {
            pager->want(slot);
            run_round(false);
        }
        return slot.is_loaded && !is_fetching_ ? &slot : nullptr;
    }

    [[noreturn]] void fail(const call_site& site) final {
        const failure_place place = place_of(site);
        throw stage_error(
            place, "tidegate: stage \"" + place.stage + "\" failed on key " + place.key + ", at " +
                       place.position + ": " +
                       std::string(without_prefix(describe(std::current_exception()))));
    }

    future<void> wait_and_release() override {
        if (!fetched_.valid()) fetched_ = make_ready_future();
        return std::move(fetched_).then(executor(),
                                        [this, alive = control().owner.lock()] { release(); });
    }

    /// One watermark can make any number of timers due. They pause while the output is full, and an
    /// aligned barrier overtakes them once they have kept it waiting for the alignment timeout.
    bool may_fire() {
        const bool is_full = control().is_output_full();
        const checkpoint_id barrier = pending_barrier();
        if (barrier == 0) return !is_full;
        if (!is_full && !is_out_of_patience()) return true;
        control().overtake(barrier);
        return false;
    }

    std::unique_ptr<stage_code> code;

private:
    std::size_t work(const stamp& limit) final {
        last_barrier = last_barrier_passed();
        const std::size_t room = std::min(outputs.room(now()), max_turn);
        const bool is_full = room == 0 || !has_room_for_results();
        // A receiver may need all of one cause before it can take anything.
        const stamp record_limit = is_full ? std::min(limit, last_record_.after_cause()) : limit;
        const std::size_t most = room == 0 ? max_turn : room;
        std::size_t steps = 0;
        for (std::size_t more = 1; more != 0 && !is_fetching_ && !must_halt(); steps += more) {
            if (steps >= most) {
                yield();
                break;
            }
            const stamp timer = next_timer();
            if (timer < inputs.first().next) {
                const bool has_room = !is_full || (room != 0 && has_overdue_timer());
                more = has_room && timer < limit && may_fire() ? fire_some(most - steps) : 0;
            } else {
                more = take_next(std::min(record_limit, timer), most - steps);
            }
        }
        has_worked_ = has_worked_ || steps != 0;
        if (pager) keep_within_budget(steps + steps_between_turns_);
        if (next_timer() < std::min(inputs.first().next, limit)) wake_for_barrier();
        send_results();
        return steps + std::exchange(steps_between_turns_, 0);
    }

    /// Returns how many records it has dealt with.
    std::size_t take_next(const stamp& limit, std::size_t most) {
        merged_inputs<>::input& from = inputs.first();
        if (from.empty() || !(from.next < limit)) return 0;

        bound = std::min(inputs.second(), limit);
        const std::size_t count =
            take_records(from, std::min(from.batch().headers.size(), from.taken + most));
        if (count == 0) return 0;
        last_record_ = from.batch().headers[from.taken + count - 1].at;
        timers_since_.reset();
        inputs.take(count);
        return count;
    }

    /// Returns how many timers it has dealt with.
    std::size_t fire_some(std::size_t most) {
        const std::size_t count = pending_barrier() == 0 ? fire_in_a_row(most) : 0;
        return count != 0 ? count : fire_next();
    }

    std::size_t fire_next() {
        if (pager && !pager->knows_next_timer()) {
            if (may_begin_round() && !run_round(true)) yield();
            return 0;
        }
        key_slot* const slot = table.timers.front();
        if (slot == nullptr) return 1;
        const stamp at = timer_stamp(slot->queued_for, slot->tag);
        // A visit that is under way files the slot again when it ends.
        const bool fires = slot->is_queued && slot->visits == 0 && has_timer_due(*slot, at);
        if (fires && !admits(*slot, at)) return 0;
        const bool was_stale = table.timers.pop(index);
        if (fires && !was_stale) {
            fire_timers(*slot, at);
        } else if (slot->is_loaded && slot->visits == 0) {
            table.file(*slot);
        }
        return 1;
    }

    bool is_out_of_patience() { return has_worked_ && now() >= patience_ends(); }

    time_point patience_ends() {
        if (!timers_since_) timers_since_ = now();
        return std::max(deadline_after(*timers_since_, control().options.alignment_timeout),
                        control().patient_until);
    }

    /// For a subtask whose next step is a timer that has to wait for room.
    void wake_for_barrier() {
        const checkpoint_id barrier = pending_barrier();
        if (barrier == 0 || !may_fire() || !has_worked_) return;
        const time_point deadline = patience_ends();
        if (std::exchange(alarm_at_, deadline) == deadline) return;
        alarm_.cancel();
        alarm_ = executor().execute_at(deadline, [this, owner = control().owner] {
            if (const auto alive = owner.lock()) wake();
        });
    }

    /// A state lives for its time to live after its key's latest record.
    void renew(const call_site& site) {
        key_slot& slot = *site.slot;
        const std::optional<event_time> before = slot.timers.expiry();
        std::optional<event_time> next;
        if (slot.has_state) {
            next = expiry_after(std::max(site.time, site.at.time), time_to_live);
            if (before && (site.is_timer || before > next)) next = before;
        }
        if (next == before) return;
        slot.timers.set_expiry(next);
        mark_changed(slot);
    }

    // Rounds of the pager.

    /// Between passing a barrier and the start of its snapshot, the subtask may only read.
    [[nodiscard]] bool may_write() const noexcept {
        return control().frozen >= last_barrier_passed();
    }

    /// If not, the coordinator wakes the subtask when the snapshot has begun.
    [[nodiscard]] bool may_begin_round() const noexcept {
        return may_write() || !table.is_over_budget();
    }

    void keep_within_budget(std::size_t calls) {
        pager->count_calls(calls);
        if (is_fetching_ || pending_barrier() != 0 || !may_write() || !pager->needs_round()) return;
        if (!run_round(false) && pager->needs_round()) yield();
    }

    /// Asks for the keys of the queued records, and for those of the timers that are due, all at
    /// once. Returns whether the subtask has to wait for the back end.
    bool run_round(bool is_for_timer) {
        const std::size_t most = pager->keys_in_a_round();
        event_time reached = end_of_time;
        for (const auto& input : inputs.all()) {
            want_keys_of(input, std::max(most / inputs.all().size(), most / 16));
            reached = std::min(reached, input.news.frontier.time);
        }
        const bool writes = may_write();
        writes ? pager->make_room() : pager->end_wants();
        if (writes && pager->index.can_merge()) pager->index.merge();
        if (is_for_timer) pager->take_timers(reached);
        return send_batch(writes);
    }

    bool send_batch(bool writes) {
        is_fetching_ = pager->has_batch(writes);
        if (!is_fetching_) return false;
        fetched_ = pager->send(writes).handle(
            executor(), [this, alive = control().owner.lock()](result<state_batch> answers) {
                const auto ended = result<void>::of([&] {
                    pager->receive(std::move(answers).value());
                    if (!control().is_stopped() && !send_batch(false)) wake();
                });
                if (!ended) control().fail(ended.failure());
            });
        fetched_ = std::move(fetched_).recover(inline_executor{}, [](const std::exception_ptr&) {
            // The workers have closed, which ends the job.
        });
        return true;
    }

    void want_keys_of(const merged_inputs<>::input& input, std::size_t most) {
        std::size_t first = input.taken;
        for (const auto& batch : input.batches) {
            for (std::size_t at = std::exchange(first, 0); at < batch->headers.size(); ++at) {
                if (most-- == 0) return;
                pager->want(table.find_or_add(batch->headers[at], *batch));
            }
        }
    }

    /// Each edge's step has added its own records, which are in order.
    void merge_edges(batch_of_records& out) const {
        std::stable_sort(out.headers.begin(), out.headers.end(), [&](const auto& a, const auto& b) {
            return stage_core::order(a.at, out.timer_keys, b.at, out.timer_keys);
        });
    }

    [[nodiscard]] bool can_save() const final {
        return is_at_rest() && (!pager || pager->can_save());
    }

    void save(part_snapshot& into) final {
        save_visits(into);
        if (pager) {
            into.runs = pager->save(into.writes);
        } else {
            shared_backend<>& log = state_.backend_of(id().subtask);
            const std::lock_guard lock(state_.write_locks[id().subtask]);
            if (log.wants_everything) table.mark_all_new();
            table.for_each_change([&](key_slot& slot) { table.write(slot, log); });
        }
        timers_since_.reset();
        has_worked_ = false;
        alarm_at_ = time_point::max();
        alarm_.cancel();
    }

    void release() noexcept {
        alarm_.cancel();
        code.reset();
        after.release_code();
        table.slots.clear();
        if (pager) pager->index.clear();
    }

    void drop_results(const call_site& site) final {
        for (rows& stream : *results) stream.drop(site.at);
    }

    [[nodiscard]] failure_place place_of(const call_site& site) const final {
        const stamp cause = site.is_timer ? timer_stamp(site.time) : site.at;
        return {plan_.name, value_text<>::of(plan_.key_shape, table.encoded_key(*site.slot)),
                sources_.position_of(cause)};
    }

    [[nodiscard]] subtask_executor get_executor() const final { return executor(); }
    [[nodiscard]] std::stop_token stop_token() const final { return control().stop_token(); }

    bool only_end_reaches(event_time time) final {
        if (time > reached_before_end_)
            reached_before_end_ = sources_.highest_watermark(id().index);
        return time > reached_before_end_;
    }

    [[nodiscard]] event_time watermark_that_reached(event_time time) const final {
        const auto found = std::lower_bound(watermarks.begin(), watermarks.end(), time);
        return found == watermarks.end() ? end_of_time : *found;
    }

    const stage_plan& plan_;
    intake<>& sources_;
    job_state<>& state_;
    stamp last_record_;
    event_time reached_before_end_ = start_of_time;

    bool is_fetching_ = false;
    future<void> fetched_;

    std::size_t steps_between_turns_ = 0;
    bool has_worked_ = false;  // since the last barrier
    std::optional<time_point> timers_since_;
    time_point alarm_at_ = time_point::max();
    timer alarm_;
};

}  // namespace tidegate::detail
