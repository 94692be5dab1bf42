// What a job says about itself. `to_table` shows it to a person, and `to_prometheus` to a monitor.
//
//     const tidegate::job_status now = flow.status();  // on any thread
//     std::puts(now.waiting_for.c_str());  // stage "enrich" has held key "acct-17" for 42 s
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

struct checkpoint_report {
    checkpoint_id id = 0;
    duration elapsed{};               ///< From its start until its output was committed.
    std::uint64_t channel_bytes = 0;  ///< Of the queued records that it saved.
    std::uint64_t output_bytes = 0;
    /// These two count what is in the checkpoint directory, and so leave out state on a server.
    std::uint64_t written_bytes = 0;
    std::uint64_t total_bytes = 0;  ///< With the files that it shares with earlier checkpoints.
};

/// What a job's latest checkpoint covers, counted from the start of its first run.
struct job_summary {
    checkpoint_id checkpoint = 0;   ///< 0 if there is none.
    bool finished = false;          ///< The sources have ended, and all output is committed.
    std::uint64_t records = 0;      ///< Given by the sources.
    std::uint64_t results = 0;      ///< Rows in the sinks.
    std::string source_position{};  ///< Of the first split of the first source.
    std::uint64_t late = 0;         ///< Records that `event_time` found late.
};

enum class job_phase { created, restoring, running, stopping, ended };

enum class part_role : std::uint8_t { source, stage, sink };

/// A source, a stage or a sink. Its counts and times begin with this run of the job.
struct part_status {
    std::string name{};
    part_role role = part_role::source;
    std::size_t parallelism = 1;  ///< Its splits or subtasks.

    std::uint64_t records_in = 0;
    /// What a source has passed on, what a stage has emitted, or what a sink has committed.
    std::uint64_t records_out = 0;
    double rate = 0;  ///< Of `records_in` in a second, lately.
    std::uint64_t late = 0;
    std::uint64_t dead_letters = 0;
    std::optional<event_time> watermark{};
    /// The records that wait for it. A source has this only if it calls `set_backlog`.
    std::optional<std::uint64_t> backlog{};

    /// These two are averages over the splits or subtasks.
    duration busy{};
    duration back_pressured{};  ///< It had to wait for a later part, or for a checkpoint.

    /// These two are for a stage, and include what is only in the back end. The keys are unknown
    /// if that back end has state from before jobs counted them.
    std::optional<std::uint64_t> keys{};
    std::uint64_t timers = 0;
    std::uint64_t cache_hits = 0;    ///< Records and timers whose key was in memory.
    std::uint64_t cache_misses = 0;  ///< Keys that were asked of the back end.
};

/// Subtasks are counted through all the stages, those of the first stage first.
struct job_status {
    job_phase phase = job_phase::created;
    job_summary saved = job_summary();          // with {}, g++ 12 gives false warnings at -O3
    bool reading = false;                       ///< A call of a source is under way.
    std::vector<std::size_t> queued{};          ///< Records that wait for each subtask.
    std::optional<std::size_t> slowest{};       ///< The subtask that the merge waits for.
    std::size_t unmerged_results = 0;           ///< Waiting for it.
    std::size_t pending_output = 0;             ///< Bytes that wait for a checkpoint.
    std::optional<checkpoint_id> checkpoint{};  ///< The one under way.
    std::vector<std::size_t> barriers_due{};    ///< The subtasks that have not passed its barrier.

    /// One sentence, for people, on what the job is waiting for.
    std::string waiting_for = "the job has not started";
    duration uptime{};                 ///< Since the job had restored its state.
    std::vector<part_status> parts{};  ///< The sources, then the stages, then the sinks.

    /// These are about this run.
    std::optional<checkpoint_report> last_checkpoint{};
    duration checkpoint_age{};  ///< Since the end of that one.
    std::uint64_t checkpoints = 0;
    std::uint64_t checkpoint_failures = 0;  ///< Of storage or a sink, which were tried again.
    std::string last_failure{};
};

}  // namespace tidegate
