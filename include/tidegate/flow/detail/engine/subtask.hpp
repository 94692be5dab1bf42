// One subtask of a keyed stage: takes its records and fires its timers in the order of their
// stamps. `plain_subtask` and `waiting_subtask` derive from it, and call the logic.
#pragma once

#include <algorithm>
#include <atomic>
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
#include <tidegate/flow/detail/engine/keyed_part.hpp>
#include <tidegate/flow/detail/engine/segment.hpp>
#include <tidegate/flow/detail/engine/value_text.hpp>
#include <tidegate/flow/detail/status_words.hpp>

namespace tidegate::detail {

template <class = on_use>
class subtask : public keyed_part<> {
public:
    subtask(job_control<>& control, intake<>& sources, std::size_t stage, std::size_t number,
            job_state<>& state)
        : keyed_part(control, stage, number, state),
          after(control.plan, {true, stage}, control.owners),
          code(control.plan.stages[stage].maker->make_code()),
          plan_(control.plan.stages[stage]),
          sources_(sources),
          timeout_(plan_.timeout != duration::max() ? plan_.timeout
                                                    : control.options.record_timeout) {
        index.share_cache_among(control.options.subtasks);
        results = &after.ports;
        streams = plan_.streams;
        stage_core::order = {stamp::timers_of(stage), plan_.input.form};
        halt = &control.halt;
        takes_timers = plan_.takes_timers;
        checks_codecs = control.options.check_codecs;
        finishes_every_call =
            checks_codecs || plan_.time_to_live != 0 || timeout_ != duration::max();
    }

    void restore_watermarks(const std::vector<event_time>& saved) {
        watermarks.assign(saved.begin(), saved.end());
    }

    /// Any thread may call these three.
    [[nodiscard]] duration timeout() const noexcept { return timeout_; }

    [[nodiscard]] part_reading reading() final {
        part_reading now = keyed_part::reading();
        const bool is_in_logic = is_in_logic_.load(std::memory_order_relaxed);
        std::optional<held_key> blocked = key_on_thread(
            now.calling_since || !is_in_logic ? now.calling_since : now.running_since);
        if (blocked && (!now.oldest_call || blocked->since < now.oldest_call->since)) {
            now.oldest_call = std::move(blocked);
        }
        return now;
    }

    /// While a call blocks the subtask's thread, the subtask can time out no call, so the job's
    /// home checks too. A call that only waits gets twice its timeout here, so that the subtask
    /// normally times it out first, and can make a dead letter of its record.
    void fail_if_blocked() {
        const time_point before_reading = now();
        const part_reading known = gauges.read();
        std::optional<held_key> blocked = key_on_thread(known.calling_since);
        if (!blocked || before_reading - blocked->since < timeout_) {
            blocked = known.oldest_call;
            if (!blocked || (before_reading - blocked->since) / 2 < timeout_) return;
        }
        fail_for_timeout({plan_.name, value_text<>::of(plan_.key_shape, blocked->encoded), ""});
    }

    segment<> after;  // the user's code between the stage and its edges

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

    [[nodiscard]] bool has_dead_letters() const noexcept { return plan_.has_dead_letters; }

    [[nodiscard]] std::exception_ptr timeout_failure() const {
        return make_failure(errc::timed_out, "the call has not ended within its timeout of " +
                                                 time_in_words(timeout_));
    }

    [[noreturn]] void fail_for_timeout(const failure_place& place) const {
        try {
            rethrow(timeout_failure());
        } catch (...) {
            fail_at(place);
        }
    }

    /// Says that a call of the logic begins on this thread, or that none runs here any more.
    void time_call(bool begins) {
        if (timeout_ == duration::max()) return;
        const std::optional<time_point> since = begins ? std::optional(now()) : std::nullopt;
        gauges.change([&](part_reading& reading) { reading.calling_since = since; });
    }

    void note_call(const key_slot& slot) noexcept {
        word_in_call.store(slot.tag, std::memory_order_relaxed);
        slot_in_call.store(&slot, std::memory_order_relaxed);
    }

    [[nodiscard]] std::stop_token stop_token(const key_slot& /*in_call*/) override {
        return control().stop_token();
    }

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

    /// Popping the timer that ends the state's time to live also erases the state.
    key_timer pop_timer(key_slot& slot) {
        mark_changed(slot);
        const key_timer due = slot.timers.pop();
        note_call(slot);
        ++timers_fired_;
        if (due.tag == key_timer::expiry) {
            slot.clear_state();
        } else {
            --timers_added;
        }
        return due;
    }

    /// Gives the slot back to the table. No record is taken past the slot's next timer.
    [[gnu::always_inline]] void file(key_slot& slot) {
        if (!slot.timers.empty()) bound = std::min(bound, timer_stamp(slot.timers.first().time));
        table.file(slot);
    }

    void after_call(const call_site& site) {
        if (!finishes_every_call) return;
        key_slot& slot = *site.slot;
        if (!waits_on) time_call(true);  // times the next call
        if (checks_codecs && slot.has_state) {
            byte_writer encoded;
            slot.encode_state(encoded);
            slot.decode_state(byte_reader(encoded.bytes()));
        }
        if (plan_.time_to_live != 0) renew(site);
    }

    /// Passes the rows in the stage's ports through the code after the stage, into the batch for
    /// the collector. `keys` are those of the rows' timers.
    void fill_batch(std::vector<timer_key::ref>& keys) {
        batch_of_records& out = *outputs.batches()[0];
        for (std::size_t port = 0; port < streams; ++port) {
            const bool is_dead = plan_.has_dead_letters && port + 1 == streams;
            (is_dead ? dead_letters_ : emitted_) += after.ports[port].values.size();
        }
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

    [[nodiscard]] failure_place place_of(const call_site& site) const final {
        const stamp cause = site.is_timer ? timer_stamp(site.time) : site.at;
        return {plan_.name, value_text<>::of(plan_.key_shape, table.encoded_key(*site.slot)),
                sources_.position_of(cause)};
    }

    [[noreturn]] void fail(const call_site& site) final { fail_at(place_of(site)); }

    future<void> wait_and_release() override {
        return wait_for_backend().then(executor(),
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
        go_on_saving();
        is_in_logic_.store(true, std::memory_order_relaxed);
        if (!waits_on) time_call(true);
        const std::size_t room = std::min(outputs.room(now()), max_turn);
        const bool is_full = room == 0 || !has_room_for_results();
        // A receiver may need all of one cause before it can take anything.
        const stamp record_limit = is_full ? std::min(limit, last_record_.after_cause()) : limit;
        const std::size_t most = room == 0 ? max_turn : room;
        std::size_t steps = 0;
        for (std::size_t more = 1; more != 0 && !is_fetching() && !must_halt(); steps += more) {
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
        is_in_logic_.store(false, std::memory_order_relaxed);
        time_call(false);
        is_full_ = is_full;
        has_worked_ = has_worked_ || steps != 0;
        keep_within_budget(steps + steps_between_turns_);
        if (next_timer() < std::min(inputs.first().next, limit)) wake_for_barrier();
        send_results();
        return steps + std::exchange(steps_between_turns_, 0);
    }

    activity note(part_reading& into) final {
        into.records_out = emitted_;
        into.dead_letters = dead_letters_;
        note_state(into, into.records_in + timers_fired_);
        if (!is_at_rest() || is_fetching()) return activity::busy;
        return is_full_ || control().is_output_full() ? activity::held_back : activity::idle;
    }

    /// Any thread. The key of the call that runs on the subtask's thread, if `since` is set.
    [[nodiscard]] std::optional<held_key> key_on_thread(std::optional<time_point> since) const {
        if (!since) return {};
        if (table.form != key_form::bytes) {
            return held_key{encode_key_word(table.form, word_in_call), *since};
        }
        const std::lock_guard lock(key_lock);
        const auto* slot = static_cast<const byte_key_slot<>*>(slot_in_call.load());
        if (slot == nullptr) return {};
        return held_key{std::string(slot->encoded_key.view()), *since};
    }

    /// Nests the failure that is being handled.
    [[noreturn]] static void fail_at(const failure_place& place) {
        throw stage_error(place,
                          "tidegate: stage \"" + place.stage + "\" failed on key " + place.key +
                              (place.position.empty() ? "" : ", at " + place.position) + ": " +
                              std::string(without_prefix(describe(std::current_exception()))));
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
        if (!has_next_timer_at_hand()) return 0;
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
            next = expiry_after(std::max(site.time, site.at.time), plan_.time_to_live);
            if (before && (site.is_timer || before > next)) next = before;
        }
        if (next == before) return;
        mark_changed(slot);
        slot.timers.set_expiry(next);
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
        timers_since_.reset();
        has_worked_ = false;
        alarm_at_ = time_point::max();
        alarm_.cancel();
    }

    void release() noexcept {
        alarm_.cancel();
        code.reset();
        after.release_code();
        std::unique_lock lock(key_lock);
        slot_in_call = nullptr;
        lock.unlock();
        table.slots.clear();
        if (pager) pager->index.clear();
    }

    void drop_results(const call_site& site) final {
        for (rows& stream : *results) stream.drop(site.at);
    }

    [[nodiscard]] subtask_executor get_executor() const final { return executor(); }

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
    const duration timeout_;
    stamp last_record_;
    event_time reached_before_end_ = start_of_time;

    std::atomic<bool> is_in_logic_ = false;
    bool is_full_ = false;
    std::uint64_t emitted_ = 0;
    std::uint64_t dead_letters_ = 0;
    std::uint64_t timers_fired_ = 0;

    std::size_t steps_between_turns_ = 0;
    bool has_worked_ = false;  // since the last barrier
    std::optional<time_point> timers_since_;
    time_point alarm_at_ = time_point::max();
    timer alarm_;
};

}  // namespace tidegate::detail
