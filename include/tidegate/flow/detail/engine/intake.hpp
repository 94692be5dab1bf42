// Decides when each split is read, and publishes what a read has given.
//
// A read calls the source and then the user's code on one thread, with no lock held. Its batches
// and its position are then published together, under the lock. So a barrier needs only that lock,
// and never waits for a source.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/idle_splits.hpp>

namespace tidegate::detail {

/// The sources as a barrier has found them.
struct intake_snapshot {
    std::vector<split_progress> splits;
    std::vector<source_position> positions;
    std::uint64_t steps = 0;
    std::uint64_t next_number = 0;
    std::vector<bool> is_busy{};  // for each piece: whether a split of it is not idle
};

template <class = on_use>
class intake {
public:
    struct split final : sleeper, split_state<> {
        split(intake& all, std::size_t source_index, std::size_t index_in_source)
            : split_state(all.control_, source_index, index_in_source, all.splits.size()),
              owner(all) {}

        void wake() override { owner.read_if_room(*this); }

        intake& owner;
    };

    explicit intake(job_control<>& control) : control_(control) {
        for (const sink_plan& each : control.plan.sinks) tells_time_ |= each.writer->tells_time;
        for (std::size_t source = 0; source < control.plan.sources.size(); ++source) {
            const std::size_t count = control.plan.sources[source].splits.size();
            for (std::size_t index = 0; index < count; ++index) {
                splits.push_back(std::make_unique<split>(*this, source, index));
            }
        }
    }

    void start() {
        std::unique_lock lock(mutex_);
        for (const auto& each : splits) {
            each->jumps.note(each->progress);
            each->note_news(each->last_record = now());
            each->outputs.send_frontier(each->frontier());
        }
        idleness_.start(splits, control_.cuts.size());
        lock.unlock();
        watch_for_idleness();
        read_all();
    }

    void read_all() {
        for (const auto& each : splits) read_if_room(*each);
    }

    /// Sends a marker down every channel.
    intake_snapshot begin_barrier(checkpoint_id id) {
        const std::lock_guard lock(mutex_);
        intake_snapshot saved{{}, {}, steps_};
        std::fill(control_.cuts.begin(), control_.cuts.end(), stamp::last());
        saved.is_busy.resize(control_.cuts.size());
        for (const auto& each : splits) {
            if (!each->is_known_idle() && !each->progress.has_ended)
                saved.is_busy[each->piece] = true;
            control_.cuts[each->piece] = std::min(control_.cuts[each->piece], each->frontier());
            saved.splits.push_back(each->progress);
            saved.positions.push_back({name_in_checkpoint(*each), each->position});
            saved.next_number = std::max(saved.next_number, each->next_number);
        }
        control_.barrier.store(id, std::memory_order_release);
        for (const auto& each : splits) each->outputs.send_markers();
        return saved;
    }

    /// Whether nothing more will be published.
    [[nodiscard]] bool is_over() const {
        const std::lock_guard lock(mutex_);
        return control_.stop_reading.stop_requested() ||
               all_splits([](const split& each) { return each.progress.has_ended; });
    }

    [[nodiscard]] bool is_reading() const {
        const std::lock_guard lock(mutex_);
        return !all_splits([](const split& each) { return !each.is_reading; });
    }

    /// The name of a source that may be waiting for input now.
    [[nodiscard]] std::optional<std::string> waiting_source() const {
        const std::lock_guard lock(mutex_);
        for (const auto& each : splits) {
            if (each->is_in_source && !each->never_waits) return each->plan.name;
        }
        return std::nullopt;
    }

    [[nodiscard]] std::vector<part_reading> readings_of(std::size_t source) const {
        std::vector<part_reading> all;
        const std::lock_guard lock(mutex_);
        for (const auto& each : splits) {
            if (each->source != source) continue;
            all.push_back(each->reading);
            all.back().watermark = each->frontier().time;
        }
        return all;
    }

    /// The split whose records would come next, and when it last gave any.
    [[nodiscard]] std::optional<std::pair<std::string, time_point>> next_split() const {
        const std::lock_guard lock(mutex_);
        const split* next = splits[0].get();
        for (const auto& each : splits) {
            if (each->frontier() < next->frontier()) next = each.get();
        }
        if (next->progress.has_ended || next->is_held_back) return std::nullopt;
        return std::pair(title_of_split(*next), next->last_record);
    }

    /// A source's failure ends the job only once the records before the failure are committed.
    [[nodiscard]] std::exception_ptr source_failure() const {
        const std::lock_guard lock(mutex_);
        return source_failure_;
    }

    /// The highest watermark short of the end that has been sent towards a stage.
    [[nodiscard]] event_time highest_watermark(std::size_t stage) const {
        const std::lock_guard lock(mutex_);
        event_time highest = start_of_time;
        for (const auto& each : splits) {
            if (!sources_of_stage[stage][each->source]) continue;
            highest = std::max(highest, each->progress.highest_finite_watermark);
        }
        return highest;
    }

    /// The cause of a stamp, in words.
    [[nodiscard]] std::string position_of(const stamp& at) const {
        if (!at.is_record()) {
            return "the timer for time " + std::to_string(at.time) + " of " +
                   control_.plan.name_of({true, at.stage()});
        }
        if (at.split() == carried_split) return "a record or timer from before the flow changed";
        const std::lock_guard lock(mutex_);
        const split& from = *splits[at.split()];
        const auto before = from.jumps.records_before(at.turn());
        return (before ? "record " + std::to_string(*before + 1) : "an earlier record") + " of " +
               title_of_split(from);
    }

    /// For a failure of the code after a producer, while that failure is being handled. `place` is
    /// where the source has the record, if that is known.
    [[noreturn]] void fail_after(producer_id producer, const stamp& at,
                                 const std::string& place = {}) const {
        const flow_plan& plan = control_.plan;
        const std::string position = position_of(at) + (place.empty() ? "" : " (" + place + ')');
        throw stage_error({producer.is_stage ? plan.stages[producer.index].name
                                             : plan.sources[producer.index].name,
                           "", position},
                          "tidegate: a function after " + plan.name_of(producer) + " failed at " +
                              position + ": " +
                              std::string(without_prefix(describe(std::current_exception()))));
    }

    std::vector<std::unique_ptr<split>> splits;
    std::vector<std::vector<bool>> sources_of_stage;

private:
    /// A source that has nothing is asked again at once this often, and then after longer pauses.
    static constexpr unsigned eager_reads = 16;
    static constexpr duration longest_pause = std::chrono::milliseconds(32);

    [[nodiscard]] time_point now() const noexcept { return control_.environment.home.now(); }

    bool all_splits(std::predicate<const split&> auto holds) const {
        return std::all_of(splits.begin(), splits.end(),
                           [&](const auto& each) { return holds(*each); });
    }

    [[nodiscard]] std::string title_of_split(const split& one) const {
        return (one.plan.splits.size() > 1 ? "split " + std::to_string(one.index) + " of " : "") +
               control_.plan.name_of({false, one.source});
    }

    static std::string name_in_checkpoint(const split& of) {
        return of.plan.name + (of.index == 0 ? "" : '/' + std::to_string(of.index));
    }

    void at_time(time_point deadline, std::invocable auto work) {
        control_.environment.home.execute_at(deadline, [owner = control_.owner, work] {
            if (const auto alive = owner.lock()) work();
        });
    }

    // Reading.

    void read_if_room(split& from) {
        std::unique_lock lock(mutex_);
        if (from.is_reading || from.is_pausing || from.progress.has_ended ||
            control_.stop_reading.stop_requested()) {
            return;
        }
        // A read that stays in the processor's cache is faster than a longer one.
        const time_point asked = now();
        const std::size_t room = std::min(from.outputs.room(asked),
                                          std::max<std::size_t>(2048, 512 * from.outputs.size()));
        if (room == 0 || control_.is_output_full()) {
            from.is_held_back = true;
            return from.reading.time.set(activity::held_back, asked);
        }
        from.reading.time.set(activity::idle, asked);
        from.is_reading = true;
        lock.unlock();
        const job_environment& places = control_.environment;
        const any_executor& place =
            from.never_waits ? places.workers : (places.reads ? *places.reads : places.io);
        (void)async(place, [this, &from, room] { return read(from, room); })
            .handle(inline_executor{}, [this, &from, alive = control_.owner.lock()](
                                           const result<time_point>& next_read) {
                if (!next_read) control_.fail(next_read.failure());
                end_read(from, next_read ? next_read.value() : time_point::min());
            });
    }

    /// Returns when to read again.
    time_point read(split& from, std::size_t room) {
        const time_point began = now();
        const std::optional<bool> gave_records = call_source(from, room);
        std::unique_lock lock(mutex_);
        from.is_in_source = false;
        if (!gave_records || control_.stop_reading.stop_requested()) return time_point::min();
        split_progress progress = from.progress;
        const std::uint64_t first_turn = progress.turn;
        from.is_processing = true;
        // The time in a source that may wait is not work.
        from.reading.running_since = from.never_waits ? began : now();
        from.reading.time.set(activity::busy, *from.reading.running_since);
        from.reading.backlog = from.worker.backlog();
        lock.unlock();
        try {
            from.worker.process(progress);
        } catch (...) {
            fail_after({false, from.source}, from.worker.after.failed_at,
                       from.worker.place_of_failure(first_turn));
        }
        lock.lock();
        from.is_processing = false;
        if (control_.stop_reading.stop_requested()) return time_point::min();
        const bool is_news = *gave_records || progress.watermark != from.progress.watermark;
        if (is_news || from.worker.position != from.position) {
            publish(from, progress, is_news);
            from.empty_reads = 0;
        }
        idleness_.on_read(splits, from, is_news, began);
        if (from.worker.is_behind()) from.note_news(now());
        if (is_news || ++from.empty_reads <= eager_reads) return time_point::min();
        const unsigned doublings = std::min(from.empty_reads - eager_reads, 16U);
        return began +
               std::min<duration>(std::chrono::microseconds(125U << doublings), longest_pause);
    }

    /// None if the source has failed, or the job has stopped reading.
    std::optional<bool> call_source(split& from, std::size_t room) {
        const std::stop_token stop = control_.stop_reading.get_token();
        if (stop.stop_requested()) return std::nullopt;
        std::unique_lock lock(mutex_);
        from.is_in_source = true;
        from.read_began = now();
        lock.unlock();
        try {
            return from.worker.read(room, stop);
        } catch (...) {
            const std::exception_ptr failure = std::current_exception();
            if (stop.stop_requested() && answers_a_stop(failure)) return std::nullopt;
            lock.lock();
            const bool is_first = !source_failure_;
            if (is_first) source_failure_ = failure;
            lock.unlock();
            if (!is_first) report_unread(failure);
            control_.stop_reading.request_stop();
            return std::nullopt;
        }
    }

    void publish(split& from, const split_progress& progress, bool is_news) {
        from.reading.records_in += progress.records - from.progress.records;
        from.reading.late += progress.late - from.progress.late;
        from.progress = progress;
        from.position.swap(from.worker.position);
        for (const auto& edge : from.worker.after.edges) {
            from.next_number =
                std::max(from.next_number, edge.writer->next_order - stamp::first_of_edge(edge.id));
        }
        if (is_news) from.note_news(from.last_record = now());
        from.outputs.send(from.frontier(), from.worker.watermarks);
        from.reading.records_out = from.outputs.records_sent();
        count_step();
    }

    void count_step() {
        ++steps_;
        control_.count_steps(1);
    }

    void end_read(split& from, time_point next_read) {
        std::unique_lock lock(mutex_);
        const time_point ended = now();
        from.is_reading = false;
        from.reading.running_since.reset();
        from.reading.time.set(activity::idle, ended);
        from.is_pausing = next_read > ended;
        const bool pauses = from.is_pausing;
        const bool is_last = from.progress.has_ended || control_.stop_reading.stop_requested();
        lock.unlock();
        if (is_last) return control_.notify();
        if (!pauses) return read_if_room(from);
        at_time(next_read, [this, &from] {
            std::unique_lock paused(mutex_);
            from.is_pausing = false;
            paused.unlock();
            read_if_room(from);
        });
    }

    // Idle splits.

    /// Looks at every split, and sets a timer to do that again.
    void watch_for_idleness() {
        std::unique_lock lock(mutex_);
        if (control_.stop_reading.stop_requested()) return;
        const time_point next = idleness_.look(splits, now());
        if (tells_time_) count_changes_of_time();
        lock.unlock();
        if (next != time_point::max()) at_time(next, [this] { watch_for_idleness(); });
    }

    void count_changes_of_time() {
        for (const auto& each : splits) {
            const std::pair seen(each->progress.watermark, each->is_known_idle());
            if (std::exchange(each->last_counted, seen) != seen) count_step();
        }
    }

    job_control<>& control_;
    bool tells_time_ = false;  // some sink passes event time on
    mutable std::mutex mutex_;
    std::exception_ptr source_failure_;
    std::uint64_t steps_ = 0;
    idle_splits<> idleness_;
};

}  // namespace tidegate::detail
