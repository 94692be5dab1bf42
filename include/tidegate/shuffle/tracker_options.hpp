// What a user tells a `partition_tracker`, and what it answers.
//
//     const tidegate::tracker_options options{.on_loss = [](const tidegate::recovery& cost) {
//         for (const tidegate::task_id& task : cost.rerun) std::cerr << to_string(task) << '\n';
//     }};
//     tidegate::partition_tracker<> tracker{main, service, options};
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/retry.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate {

/// The first three lead to one of the last three, which are final.
enum class partition_state : std::uint8_t {
    registering,
    producing,
    finished,
    lost,
    released,
    promoted,
};

enum class partition_kind : std::uint8_t {
    blocking,   ///< Readable once its producer has finished.
    hybrid,     ///< Readable while it is produced, and afterwards.
    pipelined,  ///< Ended by its producer, so neither registered nor tracked.
};

struct partition_options {
    partition_kind kind = partition_kind::blocking;
    /// Makes it persistent: `finish_job` promotes it to this data set.
    std::optional<data_set_id> keep_in{};
};

/// Every consumer reads output `output` of every producer.
struct task_connection {
    std::vector<std::uint32_t> producers{};
    std::vector<std::uint32_t> consumers{};
    std::uint32_t output = 0;
    /// Reading uses the data up, so a consumer that runs again needs its producers to do so too.
    bool read_once = false;
};

struct started_task {
    task_attempt attempt;
    /// One for each output. Fails if a registration does, or the attempt or a partition ends first.
    future<std::vector<partition_descriptor>> outputs;
};

/// What a loss or a failure has cost, in no particular order.
struct recovery {
    std::vector<partition_id> lost{};
    /// These are waiting again, and their partitions are released. Cancel those that still run.
    std::vector<task_id> rerun{};
    /// What is left of these is being released.
    std::vector<data_set_id> lost_data_sets{};

    [[nodiscard]] bool empty() const noexcept {
        return lost.empty() && rerun.empty() && lost_data_sets.empty();
    }
};

struct tracker_options {
    /// Whether losing a partition that is still needed reruns its producer. Otherwise that waits
    /// until a consumer fails.
    bool rerun_at_once = true;
    /// Hears, on the tracker's executor, what the service's loss reports have cost. Without it,
    /// such a report marks partitions as lost and reruns nothing.
    callback<void(const recovery&)> on_loss{};
    /// For each notice to the service.
    retry_options retry{.max_attempts = 5, .attempt_timeout = std::chrono::minutes(1)};
    /// Partitions in one `release`.
    std::size_t max_batch = 256;
    /// Unanswered `release` calls for one worker, and for all external partitions together.
    std::size_t max_calls_in_flight = 4;
    /// Partitions that are tracked or are still owed their notice.
    std::size_t max_partitions = std::size_t{1} << 24U;
};

struct tracker_status {
    std::size_t jobs = 0;
    std::size_t registering = 0;
    std::size_t producing = 0;
    std::size_t finished = 0;
    /// Data sets, including those being promoted or released.
    std::vector<data_set_id> data_sets{};
    /// How many partitions each holder has yet to acknowledge the release of; no holder stands for
    /// the external ones.
    std::map<std::optional<worker_id>, std::size_t> unacknowledged{};
};

}  // namespace tidegate
