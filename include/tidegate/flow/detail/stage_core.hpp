// Where the typed code of a keyed stage meets the subtask that runs it. What each record needs is
// inline here. The rest is a virtual call, so that the engine need not know the user's types.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/flow/detail/data/batch.hpp>
#include <tidegate/flow/detail/data/rows.hpp>
#include <tidegate/flow/detail/state/slot_index.hpp>
#include <tidegate/flow/stage_error.hpp>
#include <tidegate/flow/subtask_executor.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

template <class>
class basic_stage_core;
using stage_core = basic_stage_core<on_use>;

/// One call of the user's logic, for a record or for a timer.
struct call_site {
    stage_core* stage = nullptr;
    key_slot* slot = nullptr;
    stamp at{};  // a timer that is due when it is set has the stamp of the call that set it
    event_time time = start_of_time;
    bool is_timer = false;
};

template <class>
class basic_stage_core {
public:
    virtual ~basic_stage_core() = default;

    /// Gives the loaded slot of a record's key. Null if the record has to wait for the back end.
    virtual key_slot* load(const record_header& record, const batch_of_records& in) = 0;
    /// After a call of plain logic: fires the key's timers that are due, and files the slot.
    virtual void finish(call_site& site) = 0;
    /// For a slot that has changed before a barrier, and has not been saved yet.
    virtual void save_before_change(key_slot& slot) noexcept = 0;
    /// Throws a `stage_error` around the failure that is being handled.
    [[noreturn]] virtual void fail(const call_site& site) = 0;
    /// Drops what the call has emitted.
    virtual void drop_results(const call_site& site) = 0;

    [[nodiscard]] virtual failure_place place_of(const call_site& site) const = 0;
    [[nodiscard]] virtual subtask_executor get_executor() const = 0;
    [[nodiscard]] virtual std::stop_token stop_token(const key_slot& in_call) = 0;
    /// Whether no watermark but the end of the input has reached `time`.
    [[nodiscard]] virtual bool only_end_reaches(event_time time) = 0;
    /// The first watermark at or after `time`. Only for a `keyed_job`.
    [[nodiscard]] virtual event_time watermark_that_reached(event_time time) const = 0;

    /// Whether a barrier or the job's end wants the subtask's attention.
    [[nodiscard]] bool must_halt() const noexcept {
        return halt->load(std::memory_order_relaxed) > last_barrier;
    }

    /// Only logic that waits can carry its context to another thread.
    [[gnu::always_inline]] void check_thread() const {
        if (!waits_on || waits_on->running_in_this_thread()) return;
        raise(errc::wrong_thread,
              "a key's context was used away from its subtask. Return the value from the other "
              "thread, and use the context after the co_await or in then(at.get_executor(), f)");
    }

    [[gnu::always_inline]] void note_change(key_slot& slot) {
        check_thread();
        mark_changed(slot);
    }

    /// Comes before any change to the slot's state or timers.
    [[gnu::always_inline]] void mark_changed(key_slot& slot) {
        if (is_among_changed(slot)) return;
        if (slot.changed_at != key_slot::unchanged) [[unlikely]] {
            save_before_change(slot);
        }
        slot.changed_at = static_cast<std::uint32_t>(changed.size()) ^ era;
        changed.push_back(&slot);
    }

    [[nodiscard, gnu::always_inline]] bool is_among_changed(const key_slot& slot) const noexcept {
        return (slot.changed_at ^ era) < key_slot::unchanged / 2;
    }

    bool set_timer(key_slot& slot, key_timer timer) {
        check_thread();
        if (!takes_timers) {
            raise(errc::invalid_argument,
                  "the logic has set a timer, and has no on_timer(at, time). In a flow, give that "
                  "function to process() after the one for records");
        }
        if (timer.tag == key_timer::expiry) {
            raise(errc::invalid_argument, "a timer's tag must be below 2^63 - 1");
        }
        if (!is_among_changed(slot) && slot.timers.contains(timer)) return false;
        mark_changed(slot);
        if (!slot.timers.add(timer)) return false;
        ++timers_added;
        return slot.needs_care = true;
    }

    slot_index<> index;
    plain_vector<key_slot*> changed;  // since the last barrier, and since they were last written
    /// The top bit of `changed_at` in the slots of `changed`. Each barrier flips it.
    std::uint32_t era = 0;

    std::vector<rows>* results = nullptr;  // one for each of the stage's output streams
    std::size_t streams = 0;
    std::vector<timer_key::ref> timer_keys;
    result_order order;

    /// Records are taken only below this. A new timer lowers it.
    stamp bound;
    const std::atomic<checkpoint_id>* halt = nullptr;
    checkpoint_id last_barrier = 0;
    std::optional<subtask_executor> waits_on;
    bool takes_timers = false;
    bool checks_codecs = false;
    bool finishes_every_call = false;  // for codec checks, a time to live or a timeout
    std::int64_t timers_added = 0;     // in this run, less those that are gone

    /// The key of the latest call, so that another thread can name it if the call blocks. An
    /// integer key is in `word_in_call`, and any other in the slot. A slot changes its
    /// `encoded_key` only under the lock.
    std::atomic<std::uint64_t> word_in_call = 0;
    std::atomic<const key_slot*> slot_in_call = nullptr;
    mutable spin_lock key_lock;
};

/// Logic that waits works on a key in visits. A visit fires the key's timers up to the stamp
/// `target`, and calls the logic for the record that has that stamp, if there is one.
class key_visit : public pooled {
public:
    virtual ~key_visit() = default;

    /// These two return no future if the call has ended already.
    virtual future<void> start_record() = 0;
    virtual future<void> start_timer(std::int64_t tag) = 0;
    /// Undoes the record's call and emits a dead letter. False if the stage has no dead letters.
    virtual bool divert(const std::exception_ptr& cause) = 0;

    /// Only before the record's call.
    [[nodiscard]] virtual const void* record() const noexcept = 0;

    call_site site;
    stamp target;
    event_time record_time = start_of_time;
    std::size_t input = 0;    // that the record came from
    bool has_record = false;  // whose call is still to come
    bool has_begun = false;
    bool is_timed_out = false;
    std::size_t listed_at = 0;  // among the subtask's unfinished visits

    // For `running_calls`.
    bool is_in_call = false;
    time_point waits_since{};
    key_visit* older = nullptr;
    key_visit* newer = nullptr;
};

/// One subtask's copy of the user's logic.
class stage_code {
public:
    virtual ~stage_code() = default;

    /// For plain logic. Takes records from `first` on while it may, and returns where it stopped.
    virtual std::size_t run(stage_core& /*stage*/, batch_of_records& /*in*/, std::size_t first,
                            std::size_t /*end*/) {
        return first;
    }
    virtual void fire(const call_site& /*site*/, std::int64_t /*tag*/) {}

    /// For logic that waits. Moves from `record`, unless that is null.
    virtual key_visit* make_visit(void* /*record*/) { return nullptr; }
};

}  // namespace tidegate::detail
