// What a `keyed_job` is given, and what it says about itself.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/checkpoint/barrier.hpp>
#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/checkpoint/store_options.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate {

/// Where a job runs and keeps its checkpoints. One manual executor may be all the executors.
struct job_environment {
    /// Owns the job, merges the results, and gives it its clock.
    mailbox_executor home;
    /// The subtasks take turns on it, whatever its number of threads. It must not run tasks inline.
    any_executor workers;
    /// For storage and output, and for the source unless `reads` is given. A source that waits for
    /// input holds a thread, so a pool that serves both needs at least two.
    any_executor io;
    any_file_system files;
    std::string directory;

    /// Makes the back end of one subtask. The default is a `memory_backend`.
    std::function<any_state_backend()> make_backend{};
    std::optional<any_executor> reads{};
    /// For a back end's whole files. What none accepts is streamed.
    std::vector<any_file_copier> copiers{};
    checkpoint_store_options store{};
};

struct checkpoint_report {
    checkpoint_id id = 0;
    duration elapsed{};               ///< From its start until its output was committed.
    std::uint64_t channel_bytes = 0;  ///< Of the records and watermarks that its barriers overtook.
    std::uint64_t output_bytes = 0;
};

/// All but `settings` and `key_groups` may differ when the job is resumed.
struct job_options {
    /// What identifies the job. A checkpoint with other settings is refused.
    std::vector<job_setting> settings{};
    /// The first bytes of a new output.
    std::string header{};
    std::size_t subtasks = 4;

    /// From the start of one to the start of the next. With `duration::max()`, only the last one
    /// and those that `max_pending_output` calls for are taken.
    duration checkpoint_every = std::chrono::seconds(1);
    barrier_kind barriers = barrier_kind::aligned;
    duration alignment_timeout = std::chrono::milliseconds(100);

    /// Whether records may start while an earlier watermark is unfinished. The output is the same.
    epoch_mode watermarks = epoch_mode::parallel;
    /// Records that one subtask has started and not finished.
    std::size_t max_in_flight = 6000;
    /// The same for one key. Every barrier waits for them, one after another.
    std::size_t max_per_key = std::numeric_limits<std::size_t>::max();
    /// The source is not read while this many records and watermarks wait for any one subtask.
    std::size_t channel_capacity = 16384;
    /// Lowers that to about what a subtask takes in half of `checkpoint_every`, so that slow
    /// subtasks do not make checkpoints slow.
    bool adaptive_channels = true;
    /// With this many bytes of output uncommitted, the source waits and a checkpoint begins.
    std::size_t max_pending_output = std::size_t{16} << 20U;
    /// The most subtasks that the job can ever have.
    std::size_t key_groups = default_key_groups;

    /// Called on `home` with what the job starts from. Without it, a damaged checkpoint that was
    /// passed over goes to the hook for unread failures.
    std::function<void(const recovery_point&)> on_start{};
    /// Called on `home`. What either throws fails the job.
    std::function<void(const checkpoint_report&)> on_checkpoint{};
};

/// What a job's latest checkpoint covers, counted from the start of its first run.
struct job_summary {
    checkpoint_id checkpoint = 0;  ///< 0 if there is none.
    bool finished = false;         ///< The source has ended, and all output is committed.
    std::uint64_t records = 0;     ///< Given by the source.
    std::uint64_t results = 0;     ///< Calls of `emit` whose bytes are in the output.
    std::string source_position{};
};

enum class job_phase { created, restoring, running, stopping, ended };

struct job_status {
    job_phase phase = job_phase::created;
    job_summary saved{};
    bool reading = false;                       ///< A call of the source is under way.
    std::vector<std::size_t> queued{};          ///< Records and watermarks in each channel.
    std::optional<std::size_t> slowest{};       ///< The subtask that the merge waits for.
    std::size_t unmerged_results = 0;           ///< Waiting for it.
    std::size_t pending_output = 0;             ///< Bytes that wait for a checkpoint.
    std::optional<checkpoint_id> checkpoint{};  ///< The one under way.
    std::vector<std::size_t> barriers_due{};    ///< The subtasks that have not passed its barrier.
};

}  // namespace tidegate
