// What a running flow or `keyed_job` is given.
//
//     tidegate::mailbox home;
//     tidegate::thread_pool workers{4};
//     tidegate::thread_pool io{2};
//     const tidegate::job_summary done = home.run_until(flow.run(
//         {home.get_executor(), workers.get_executor(), io.get_executor(),
//          tidegate::local_file_system{}, "checkpoints"},
//         {.subtasks = 4, .checkpoint_every = std::chrono::seconds(10)}));
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/checkpoint/barrier.hpp>
#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/checkpoint/store_options.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/upgrade.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/flow/job_status.hpp>
#include <tidegate/flow/saved_point.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate {

/// Where a job runs and keeps its checkpoints. One manual executor may be all the executors.
struct job_environment {
    /// Owns the job, takes its checkpoints, and gives it its clock.
    mailbox_executor home;
    /// The subtasks take turns on it, whatever its number of threads. It must not run tasks inline.
    any_executor workers;
    /// For storage and sinks, and for sources that may wait unless `reads` is given. While such
    /// sources hold all of its threads, the job's storage borrows the workers.
    any_executor io;
    any_file_system files;
    std::string directory;

    /// Makes the back end of one subtask, or of several if it is a `shared_state_backend`. The
    /// default is a `memory_backend`. For a savepoint it is also called on `io`.
    std::function<any_state_backend()> make_backend{};
    /// For sources that may wait. Give it a thread for each of their splits.
    std::optional<any_executor> reads{};
    /// For a back end's whole files. What none accepts is streamed.
    std::vector<any_file_copier> copiers{};
    checkpoint_store_options store{};
};

struct checkpoint_failure {
    checkpoint_id id = 0;
    std::exception_ptr cause{};
    duration pause{};  ///< Before the next attempt.
};

/// All but `settings` and `key_groups` may differ when the job is resumed.
struct job_options {
    /// What identifies the job. A checkpoint with other settings is refused.
    std::vector<job_setting> settings{};
    /// The first bytes of a `keyed_job`'s new output. A flow's sinks each take their own.
    std::string header{};
    std::size_t subtasks = 4;

    /// From the start of one to the start of the next. With `duration::max()`, only the last one
    /// and those that `max_pending_output` calls for are taken.
    duration checkpoint_every = std::chrono::seconds(1);
    barrier_kind barriers = barrier_kind::aligned;
    /// How long an `aligned_with_timeout` barrier waits, and an aligned one behind timers.
    duration alignment_timeout = std::chrono::milliseconds(100);

    /// For logic that waits: whether records may start while an earlier watermark is unfinished.
    /// The output is the same.
    epoch_mode watermarks = epoch_mode::parallel;
    /// Records that one subtask has started and not finished.
    std::size_t max_in_flight = 6000;
    /// The same for one key.
    std::size_t max_per_key = std::numeric_limits<std::size_t>::max();
    /// A part of the job pauses while this many of its records wait for any one subtask or sink.
    std::size_t channel_capacity = 16384;
    /// Lowers that to about what a subtask takes in half of `checkpoint_every`, so that slow
    /// subtasks do not make checkpoints slow.
    bool adaptive_channels = true;
    /// With this many bytes of output uncommitted, sources and timers wait and a checkpoint begins.
    std::size_t max_pending_output = std::size_t{16} << 20U;
    /// The most subtasks that the job can ever have.
    std::size_t key_groups = default_key_groups;

    /// Called on `home` with what the job starts from. Without it, a damaged checkpoint that was
    /// passed over goes to the hook for unread failures.
    callback<void(const recovery_point&)> on_start{};
    /// Called on `home`. What an observer throws fails the job.
    callback<void(const checkpoint_report&)> on_checkpoint{};
    /// Called on `home` before a checkpoint is tried again. Without it, the failure goes to the
    /// hook for unread failures.
    callback<void(const checkpoint_failure&)> on_checkpoint_failure{};

    /// The job ends once its checkpoints have kept failing for this long.
    duration retry_checkpoints_for = std::chrono::minutes(5);
    /// The least time from the end of a checkpoint to the start of the next that is only due by the
    /// clock. The default is as long as that checkpoint took, and at most 5 s.
    std::optional<duration> checkpoint_pause{};
    /// About how many bytes the whole job's state and timers take in memory, with the back end's
    /// own caches. With the default back end, everything is in memory and this has no effect.
    std::size_t memory_budget = std::size_t{256} << 20U;
    /// For tests: passes every record and state through its codec, as a restart would. A member
    /// that a codec leaves out then shows at once.
    bool check_codecs = false;

    /// Called on `home` this often, and once more when the job has ended.
    callback<void(const job_status&)> on_status{};
    duration status_every = std::chrono::seconds(1);
    /// Called on `home` with a sentence that says who holds the job up, when a checkpoint or the
    /// job's end has taken `overdue_after`, and whenever that time has doubled. Without it, the
    /// sentence goes to the hook for unread failures.
    callback<void(const std::string&)> on_overdue{};
    duration overdue_after = std::chrono::seconds(30);
    /// How long one call of a stage's logic may take, in the stages that have no `timeout` of their
    /// own.
    duration record_timeout = duration::max();
    /// The timeout of a `close()` that is given none.
    duration close_timeout = std::chrono::seconds(60);
    /// Makes SIGINT and SIGTERM close the job. It replaces the handlers of those until the job
    /// ends.
    bool close_on_signal = false;

    /// How to convert stored values whose types have changed in ways that no rule covers.
    std::vector<type_upgrade> upgrades{};
    /// The sources, stages and sinks that the flow no longer has, and whose part of the checkpoint
    /// may be discarded. "STAGE.FIELD" gives up a field's values where the job would refuse to.
    std::vector<std::string> drop{};

    // With `{}` in place of `saved_point()`, g++ 12 gives its callers false warnings at -O3.

    /// A `savepoint_in` or a `checkpoint_in`, for a job whose own directory is new. If the job has
    /// started from there before, it goes on from its own newest checkpoint.
    saved_point start_from = saved_point();
    /// A `savepoint_in`, which the job makes when it has finished or been closed.
    saved_point save_to = saved_point();
};

}  // namespace tidegate
