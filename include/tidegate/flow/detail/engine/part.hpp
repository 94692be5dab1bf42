// What subtasks, collectors and sinks have in common: a strand, inputs, and a way through barriers.
//
// A barrier begins at the sources, which send a marker down every channel. A part saves itself once
// it has a marker from each sender, and then sends markers on. What it has not taken by then is
// saved with it. An aligned barrier first lets the part work up to the *cut*, the frontier of the
// slowest split. A barrier that overtakes does not.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/gauges.hpp>
#include <tidegate/flow/detail/engine/outputs.hpp>
#include <tidegate/flow/detail/saved/queued_record.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

template <class = on_use>
class job_part : public sleeper {
public:
    /// The most records and timers in one turn.
    static constexpr std::size_t max_turn = 4096;

    job_part(job_control<>& control, part_id id, std::vector<record_kind> kinds,
             result_order order = {})
        : inputs(order),
          outputs(control.options),
          control_(control),
          id_(id),
          kinds_(std::move(kinds)),
          order_(order),
          strand_(control.environment.workers, {.on_refused = [&control, owner = control.owner] {
                      if (const auto alive = owner.lock())
                          control.fail_without_callbacks(stock_failure<errc::executor_closed>());
                  }}) {}

    void wake() final {
        if (!wake_flag_.raise()) return;
        strand_.get_executor().on_idle([this, alive = control_.owner.lock()] {
            if (alive) take_turn();
        });
    }

    /// Settles when none of the part's work runs any more, and it has let go of the user's code.
    future<void> shut_down() {
        return async(strand_.get_executor(),
                     [this, alive = control_.owner.lock()] { return wait_and_release(); });
    }

    [[nodiscard]] const part_id& id() const noexcept { return id_; }
    [[nodiscard]] const std::vector<record_kind>& kinds() const noexcept { return kinds_; }
    [[nodiscard]] const result_order& order() const noexcept { return order_; }

    /// Any thread may call the next three, except for a collector's `backlog` and `reading`.
    [[nodiscard]] checkpoint_id last_barrier_passed() const noexcept { return passed_; }

    [[nodiscard]] std::size_t backlog() {
        std::size_t queued = 0;
        for (auto& each : inputs.all()) queued += each.channel.check().queued;
        return queued;
    }

    [[nodiscard]] virtual part_reading reading() {
        part_reading now = gauges.read();
        now.backlog = backlog();
        return now;
    }

    merged_inputs<> inputs;
    channel_outputs<> outputs;
    std::size_t piece = 0;  // of the flow, whose cut applies

protected:
    /// Works below `limit`, and sends what comes of it. Returns the number of steps.
    virtual std::size_t work(const stamp& limit) = 0;
    [[nodiscard]] virtual bool can_save() const { return true; }
    virtual void save(part_snapshot& into) = 0;
    /// The part has passed the barrier. It may add to `saved`, and report that in a later turn.
    virtual void hand_in(part_snapshot saved) { control_.report(std::move(saved)); }
    /// Adds what only the derived class knows, at the end of a turn. Returns what the part does
    /// until its next turn.
    virtual activity note(part_reading& /*into*/) { return activity::idle; }
    virtual future<void> wait_and_release() { return make_ready_future(); }

    /// 0 if the part has passed the newest barrier.
    [[nodiscard]] checkpoint_id pending_barrier() const noexcept {
        const checkpoint_id newest = control_.barrier.load(std::memory_order_acquire);
        return newest > passed_.load(std::memory_order_relaxed) ? newest : 0;
    }

    [[nodiscard]] bool is_overtaken() const noexcept { return control_.halt > passed_; }

    /// A barrier lets the part begin only what is below this.
    [[nodiscard]] stamp barrier_limit() const noexcept {
        if (is_overtaken()) return {};
        return pending_barrier() != 0 ? control_.cuts[piece] : stamp::last();
    }

    [[nodiscard]] job_control<>& control() const noexcept { return control_; }
    [[nodiscard]] time_point now() const noexcept { return control_.environment.home.now(); }

    [[nodiscard]] subtask_executor executor() const {
        return {strand_.get_executor(), control_.environment.home};
    }

    /// Ends the strand's turn, so that other parts get theirs, and asks for another.
    void yield() {
        strand_.charge(SIZE_MAX / 4);
        wake();
    }

    /// The part has finished all that has a lower stamp. `work` keeps it up to date.
    stamp frontier;
    std::deque<event_time> watermarks;  // of a keyed_job, from the frontier on
    published<part_reading> gauges;

private:
    void take_turn() noexcept {
        wake_flag_.lower();
        if (control_.is_stopped()) return;
        gauges.change([began = now()](part_reading& reading) {
            reading.time.set(activity::busy, began);
            reading.running_since = began;
        });
        try {
            inputs.receive(watermarks);
            const checkpoint_id barrier = pending_barrier();
            const std::size_t steps = work(barrier_limit());
            inputs.acknowledge();
            steps_ += steps;
            control_.count_steps(steps);
            if (barrier != 0) pass_if_ready(barrier);
        } catch (...) {
            control_.fail(std::current_exception());
        }
        gauges.change([this, ended = now()](part_reading& reading) {
            reading.running_since.reset();
            reading.records_in = inputs.records_taken();
            reading.watermark = frontier.time;
            reading.time.set(note(reading), ended);
        });
    }

    void pass_if_ready(checkpoint_id barrier) {
        if (!inputs.all_are_marked() || control_.is_stopped()) return;
        const bool reached_cut = !(frontier < control_.cuts[piece]);
        if ((reached_cut || is_overtaken()) && can_save()) pass(barrier, reached_cut);
    }

    void pass(checkpoint_id barrier, bool reached_cut) {
        part_snapshot saved{.subtask = id_.subtask, .steps = steps_, .reached_cut = reached_cut};
        saved.queued = save_queued();
        saved.watermarks.assign(watermarks.begin(), watermarks.end());
        save(saved);
        passed_ = barrier;
        inputs.pass_markers();
        outputs.send_markers();
        hand_in(std::move(saved));
        wake();
    }

    std::string save_queued() {
        queued_writer<> out(id_, kinds_, order_);
        std::size_t index = 0;
        for (const auto& input : inputs.all()) {
            std::size_t taken = input.taken;
            for (const auto& batch : input.batches) out.add(index, *batch, std::exchange(taken, 0));
            ++index;
        }
        return std::move(out).take();
    }

    job_control<>& control_;
    const part_id id_;
    const std::vector<record_kind> kinds_;
    const result_order order_;
    const strand<any_executor> strand_;
    wake_flag wake_flag_;
    std::atomic<checkpoint_id> passed_ = 0;
    std::uint64_t steps_ = 0;
};

}  // namespace tidegate::detail
