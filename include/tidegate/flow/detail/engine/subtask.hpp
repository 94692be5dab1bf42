// One subtask of a keyed stage: takes its records and fires its timers in the order of their
// stamps. The two classes derived from it differ in how they call the logic, which is plain or
// waits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/intake.hpp>
#include <tidegate/flow/detail/engine/part.hpp>
#include <tidegate/flow/detail/engine/segment.hpp>
#include <tidegate/flow/detail/engine/value_text.hpp>
#include <tidegate/flow/detail/state/keyed_table.hpp>
#include <tidegate/future/settled.hpp>

namespace tidegate::detail {

template <class = on_use>
class subtask : public job_part<>, protected stage_core {
public:
    subtask(job_control<>& control, intake<>& sources, std::size_t stage, std::size_t number,
            shared_backend& backend)
        : job_part(control, {part_kind::subtask, stage, number},
                   {control.plan.stages[stage].input}),
          after(control.plan, {true, stage}, control.owners),
          table(*this, control.plan.stages[stage], backend, control.options.key_groups,
                control.options.memory_budget / control.options.subtasks /
                    control.plan.stages.size()),
          code(control.plan.stages[stage].maker->make_code()),
          plan_(control.plan.stages[stage]),
          sources_(sources) {
        results = &after.ports;
        streams = plan_.streams;
        stage_core::order = {stamp::timers_of(stage), plan_.input.form};
        halt = &control.halt;
        takes_timers = plan_.takes_timers;
        checks_codecs = control.options.check_codecs;
    }

    void restore_watermarks(const std::vector<event_time>& saved) {
        watermarks.assign(saved.begin(), saved.end());
    }

    segment<> after;  // the user's code between the stage and its edges
    keyed_table<> table;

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
    /// Adds the slots whose timers may not be in the queue to `with_timers`.
    virtual void save_visits(part_snapshot& /*into*/, std::vector<key_slot*>& /*with_timers*/) {}

    /// For work that is done between turns.
    void count_step() {
        ++steps_between_turns_;
        if (!std::exchange(has_worked_, true)) wake();
    }

    [[nodiscard]] stamp timer_stamp(event_time time, std::uint64_t key = 0) const noexcept {
        return {time, stage_core::order.own_timers, key};
    }

    [[nodiscard]] stamp next_timer() const noexcept {
        return table.timers.empty() ? stamp::last() : timer_stamp(table.timers.earliest());
    }

    /// The stamp of whatever the subtask would start next.
    [[nodiscard]] stamp next_step() const noexcept {
        return std::min(inputs.first().next, next_timer());
    }

    [[nodiscard]] bool has_timer_due(const key_slot& slot, const stamp& at) const noexcept {
        return !slot.timers.empty() && !(at < timer_stamp(slot.timers.first().time));
    }

    void check_state_codec(key_slot& slot) const {
        if (!checks_codecs || !slot.has_state) return;
        byte_writer encoded;
        slot.encode_state(encoded);
        slot.decode_state(bytes_as_text(encoded.bytes()));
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
        if (table.load_now(slot)) return &slot;
        fetch_ahead(false);
        return nullptr;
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
        key_slot* const slot = table.timers.front();
        if (slot == nullptr) return 1;
        const stamp at = timer_stamp(slot->queued_for, slot->tag);
        // A visit that is under way files the slot again when it ends.
        const bool fires = slot->is_queued && slot->visits == 0 && has_timer_due(*slot, at);
        if (fires && !table.load_now(*slot)) {
            table.want(*slot);
            fetch_ahead(true);
            return 0;
        }
        if (fires && !admits(*slot, at)) return 0;
        const bool was_stale = table.timers.pop(index);
        if (fires && !was_stale) {
            fire_timers(*slot, at);
        } else if (slot->is_in_use && slot->visits == 0) {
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

    /// Asks the back end for the keys of the queued records, or of the next timers, all at once.
    void fetch_ahead(bool is_for_timer) {
        table.begin_fetch(control().frozen >= last_barrier_passed());
        std::size_t most = table.keys_in_a_fetch();
        const std::size_t each_most = std::max(most / inputs.all().size(), most / 16);
        for (const auto& input : inputs.all()) want_keys_of(input, each_most);
        if (is_for_timer) {
            table.timers.for_each([&](key_slot& slot) {
                if (slot.is_queued) table.want(slot);
                return --most != 0;
            });
        }
        is_fetching_ = true;
        fetched_ = table.fetch().handle(
            executor(), [this, alive = control().owner.lock()](result<state_batch> answers) {
                const auto ended = result<void>::of([&] { table.end_fetch(answers.value()); });
                if (!ended) return control().fail(ended.failure());
                is_fetching_ = false;
                wake();
            });
        fetched_ = std::move(fetched_).recover(inline_executor{}, [](const std::exception_ptr&) {
            // The workers have closed, which ends the job.
        });
    }

    void want_keys_of(const merged_inputs<>::input& input, std::size_t most) {
        std::size_t first = input.taken;
        for (const auto& batch : input.batches) {
            for (std::size_t at = std::exchange(first, 0); at < batch->headers.size(); ++at) {
                if (most-- == 0) return;
                table.want(table.find_or_add(batch->headers[at], *batch));
            }
        }
    }

    /// Each edge's step has added its own records, which are in order.
    void merge_edges(batch_of_records& out) const {
        std::stable_sort(out.headers.begin(), out.headers.end(), [&](const auto& a, const auto& b) {
            return stage_core::order(a.at, out.timer_keys, b.at, out.timer_keys);
        });
    }

    void save(part_snapshot& into) final {
        std::vector<key_slot*> with_timers;
        save_visits(into, with_timers);
        into.writes = table.write_changes();
        table.timers.for_each([&](key_slot& slot) {
            with_timers.push_back(&slot);
            return true;
        });
        byte_writer out;
        byte_writer scratch;
        for (std::size_t at = 0; at < with_timers.size(); ++at) {
            key_slot::prefetch(with_timers[std::min(at + 8, with_timers.size() - 1)]);
            key_slot* const slot = with_timers[at];
            if (std::exchange(slot->is_marked, true)) continue;  // it is listed twice
            if (slot->timers.empty()) continue;
            const std::string_view key = table.encoded_key(*slot, scratch);
            slot->timers.for_each([&](const key_timer& timer) {
                out.put_number(id().index);
                out.put_string(key);
                codec<event_time>::encode(timer.time, out);
                codec<std::int64_t>::encode(timer.tag, out);
            });
        }
        for (key_slot* slot : with_timers) slot->is_marked = false;
        into.timers = std::move(out).take();
        timers_since_.reset();
        has_worked_ = false;
        alarm_at_ = time_point::max();
        alarm_.cancel();
    }

    void release() noexcept {
        alarm_.cancel();
        code.reset();
        after.release_code();
        table.clear();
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
