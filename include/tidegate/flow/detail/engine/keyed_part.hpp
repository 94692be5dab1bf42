// A part that keeps keyed state: it loads keys from the back end, stays within its share of the
// memory budget, and saves its changes for each checkpoint.
//
// A barrier only *freezes* the list of changed slots. The part then saves a few of them in each
// turn, and any other just before the logic changes it again. So a barrier's pause does not grow
// with the state, and each slot is still written once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <utility>

#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/flow/detail/engine/job_state.hpp>
#include <tidegate/flow/detail/engine/part.hpp>
#include <tidegate/flow/detail/state/table_pager.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/when_all.hpp>

namespace tidegate::detail {

template <class = on_use>
class keyed_part : public job_part<>, protected stage_core {
public:
    keyed_part(job_control<>& control, std::size_t stage, std::size_t number, job_state<>& state)
        : job_part(control, {part_kind::subtask, stage, number},
                   {control.plan.stages[stage].input}),
          table(*this, control.plan.stages[stage], state.stages[stage], control.options.key_groups,
                state.table_budget()),
          backend_(state.backend_of(number)),
          log_lock_(state.write_locks[number]),
          saves_in_a_turn_(std::clamp<std::size_t>(control.options.memory_budget >> 14U, 1, 2048)) {
        if (backend_.is_a_log()) return;
        pager.emplace(table, control.plan.stages[stage], backend_, state.groups_of(number).first,
                      state.round_bytes());
    }

    keyed_table<> table;
    std::optional<table_pager<>> pager;  // none if the table is the only copy of the state

protected:
    /// While the part fetches keys it takes no records. The back end's answer wakes the part.
    [[nodiscard]] bool is_fetching() const noexcept { return is_fetching_; }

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

    /// Whether no timer in the back end precedes the table's next. If not, the part is woken later.
    bool has_next_timer_at_hand() {
        if (!pager || pager->knows_next_timer()) return true;
        if (!saving_ && may_begin_round() && !run_round(true)) yield();
        return false;
    }

    /// Comes after `calls` calls of the logic.
    void keep_within_budget(std::size_t calls) {
        if (!pager) return;
        pager->count_calls(calls);
        if (is_fetching_ || pending_barrier() != 0 || !may_evict() || !pager->needs_round()) return;
        if (!run_round(false) && pager->needs_round()) yield();
    }

    /// Comes first in each turn.
    void go_on_saving() {
        if (!saving_) return;
        if (pager ? save_to_backend() : save_to_log()) {
            control().report(*std::exchange(saving_, std::nullopt));
        }
    }

    /// After `calls` calls of the logic in this run.
    void note_state(part_reading& into, std::uint64_t calls) const {
        into.keys_added = table.keys_added;
        into.timers_added = timers_added;
        into.cache_misses = pager ? pager->misses : 0;
        // Keys are fetched ahead of their calls, and a count must not fall.
        into.cache_hits = std::max(into.cache_hits, calls - std::min(calls, into.cache_misses));
        into.fetching_since.reset();
        if (is_fetching_ || is_writing_) into.fetching_since = asked_at_;
    }

    /// Settles when the back end has answered everything.
    future<void> wait_for_backend() {
        std::vector<future<void>> calls;
        for (future<void>* each : {&fetched_, &written_}) {
            if (each->valid()) calls.push_back(std::move(*each));
        }
        return when_all(std::move(calls));
    }

private:
    // Saving.

    void hand_in(part_snapshot saved) final {
        if (backend_.wants_everything) table.mark_all_new();
        table.freeze();
        saved.stage = id().index;
        saved.keys_added = table.keys_added;
        saved.timers_added = timers_added;
        saving_ = std::move(saved);
        go_on_saving();
    }

    /// A codec's failure here is not that of the record, so it must not reach the logic.
    void save_before_change(key_slot& slot) noexcept final {
        try {
            if (pager) return pager->write(slot);
            const std::lock_guard lock(log_lock_);
            table.write(slot, backend_);
        } catch (...) {
            control().fail(std::current_exception());
        }
    }

    /// These two return whether everything is saved. If not, the part is woken again.
    bool save_to_log() {
        {
            const std::lock_guard lock(log_lock_);
            table.save_frozen(saves_in_a_turn_,
                              [&](key_slot& slot) { table.write(slot, backend_); });
        }
        if (table.has_frozen()) yield();
        return !table.has_frozen();
    }

    bool save_to_backend() {
        if (is_writing_ && pager->has_full_batch()) return false;
        pager->save_frozen(saves_in_a_turn_);
        if (table.has_frozen()) {
            if (!is_writing_ && pager->has_full_batch()) send_writes();
            yield();
            return false;
        }
        if (is_writing_ || is_fetching_) return false;
        saving_->runs = pager->end_saving();
        if (pager->has_writes()) send_writes();
        return !is_writing_;
    }

    void send_writes() {
        is_writing_ = true;
        written_ = on_answer(pager->send_writes(), [this](const state_batch& /*answers*/) {
            is_writing_ = false;
            wake();
        });
    }

    /// Calls `take` on the part's strand. A failure of the back end ends the job.
    future<void> on_answer(future<state_batch> sent, unique_function<void(state_batch)> take) {
        asked_at_ = now();
        return std::move(sent)
            .handle(executor(),
                    [this, take = std::move(take),
                     alive = control().owner.lock()](result<state_batch> answers) mutable {
                        const auto ended =
                            result<void>::of([&] { take(std::move(answers).value()); });
                        if (!ended) control().fail(ended.failure());
                    })
            .recover(inline_executor{}, [](const std::exception_ptr&) {
                // The workers have closed, which ends the job.
            });
    }

    // Rounds of the pager.

    /// From a barrier to the start of its snapshot, the back end gets only what the barrier froze.
    [[nodiscard]] bool may_evict() const noexcept {
        return control().frozen >= last_barrier_passed();
    }

    /// If no round may begin, the coordinator wakes the part once the snapshot has begun.
    [[nodiscard]] bool may_begin_round() const noexcept {
        return may_evict() || !table.is_over_budget();
    }

    /// Asks for the keys of the queued records, and for those of the timers that are due, all at
    /// once. Returns whether the part has to wait for the back end.
    bool run_round(bool is_for_timer) {
        const std::size_t most = pager->keys_in_a_round();
        event_time reached = end_of_time;
        for (const auto& input : inputs.all()) {
            want_keys_of(input, std::max(most / inputs.all().size(), most / 16));
            reached = std::min(reached, input.news.frontier.time);
        }
        const bool evicts = may_evict();
        evicts ? pager->make_room() : pager->end_wants();
        if (evicts && pager->index.can_merge()) pager->index.merge();
        if (is_for_timer) pager->take_timers(reached);
        return send_batch(evicts || saving_);
    }

    bool send_batch(bool writes) {
        is_fetching_ = pager->has_batch(writes);
        if (!is_fetching_) return false;
        fetched_ = on_answer(pager->send(writes), [this](state_batch answers) {
            pager->receive(std::move(answers));
            if (!control().is_stopped() && !send_batch(false)) wake();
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

    shared_backend<>& backend_;
    std::mutex& log_lock_;
    const std::size_t saves_in_a_turn_;

    std::optional<part_snapshot> saving_;
    bool is_fetching_ = false;
    bool is_writing_ = false;
    time_point asked_at_{};
    future<void> fetched_;
    future<void> written_;
};

}  // namespace tidegate::detail
