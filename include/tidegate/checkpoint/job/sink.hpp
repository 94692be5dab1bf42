// The end of a job's stream: aligns the subtasks' barriers, and merges what they report.
//
// This edge has no channel state, whatever the barriers. The sink takes each report as it comes,
// so a barrier has nothing to overtake; and while it holds one subtask back for the others, it
// waits only for snapshots that the checkpoint needs anyway. A report that is held back frees no
// room in the subtask's channel, which bounds what is held.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/barrier_aligner.hpp>
#include <tidegate/checkpoint/job/feed.hpp>
#include <tidegate/checkpoint/job/result_merge.hpp>

namespace tidegate::detail {

/// What a subtask has done since its last report.
struct subtask_report {
    std::string results{};
    stream_position finished = 0;                 // it has given every result up to here
    std::size_t taken = 0;                        // from its channel
    std::optional<checkpoint_barrier> barrier{};  // comes after the rest
};

struct sink_snapshot {
    std::string output;
    std::string unmerged;
    std::uint64_t results = 0;
    stream_position merged = 0;
};

class job_sink {
public:
    job_sink(job_feed& feed, std::size_t subtasks, key_sorter sort_by_key, thread_owner home)
        : merge(subtasks, sort_by_key),
          feed_(feed),
          inputs_(subtasks),
          aligner_(*this, subtasks, {.force_aligned = true}, {}, home) {}

    void receive(std::size_t subtask, subtask_report report) {
        inputs_[subtask].reports.push_back(std::move(report));
        drain(subtask);
        if (!std::exchange(resumed_, false)) return;
        for (std::size_t each = 0; each < inputs_.size(); ++each) drain(each);
    }

    // For the aligner.
    void block(std::size_t subtask) { inputs_[subtask].blocked = true; }
    void resume(std::size_t subtask) { inputs_[subtask].blocked = false; }
    void snapshot(const checkpoint_barrier& /*barrier*/) {
        saved = {std::exchange(merge.output, {}), merge.save_unmerged(), merge.written,
                 merge.merged()};
    }
    void complete(checkpoint_id /*id*/) { resumed_ = true; }
    // Alignment is forced, and a job ends rather than give a checkpoint up.
    static void overtake(std::size_t /*subtask*/, checkpoint_id /*id*/) {}
    static void save_overtaken(std::size_t /*subtask*/, checkpoint_id /*id*/) {}
    static void abort(checkpoint_id /*id*/, const std::exception_ptr& cause) { rethrow(cause); }

    result_merge merge;
    std::optional<sink_snapshot> saved;  // once every barrier has come

private:
    struct input {
        std::deque<subtask_report> reports;
        bool blocked = false;
    };

    void drain(std::size_t subtask) {
        for (input& from = inputs_[subtask]; !from.blocked && !from.reports.empty();) {
            subtask_report report = std::move(from.reports.front());
            from.reports.pop_front();
            feed_.on_taken(subtask, report.taken);
            merge.add(std::move(report.results));
            merge.advance(subtask, report.finished);
            if (report.barrier) aligner_.on_barrier(subtask, *report.barrier);
        }
    }

    job_feed& feed_;
    std::vector<input> inputs_;
    bool resumed_ = false;
    barrier_aligner<job_sink> aligner_;
};

}  // namespace tidegate::detail
