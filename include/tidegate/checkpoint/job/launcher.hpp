// Makes a job's subtasks, and gives each its share of the checkpoint that the job starts from.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job/stream.hpp>
#include <tidegate/checkpoint/memory_backend.hpp>

namespace tidegate::detail {

/// It belongs to the job's home.
struct job_launcher {
    [[nodiscard]] future<restored_work> deal(std::shared_ptr<const saved_job> saved) const {
        return async(environment.io,
                     [saved = std::move(saved), subtasks = options.subtasks,
                      groups = options.key_groups, files = environment.files,
                      reading = channel_reader_options{.checksum = environment.store.checksum,
                                                       .stop = stream->stop.get_token()}] {
                         return saved->deal({subtasks, groups}, subtasks, files, reading);
                     });
    }

    /// Restores the back ends to checkpoint `id`, and then sets the stream going.
    lazy<void> start(checkpoint_id id, restored_work work, snapshot_location where) const {
        std::vector<any_state_backend> backends;
        backends.reserve(options.subtasks);
        for (std::size_t index = 0; index < options.subtasks; ++index) {
            backends.push_back(environment.make_backend ? environment.make_backend()
                                                        : memory_backend(environment.io));
        }
        std::vector<future<void>> restoring;
        for (const any_state_backend& each : backends) {
            const auto groups =
                key_groups_of(restoring.size(), backends.size(), options.key_groups);
            restoring.push_back(each.restore(id, groups, work.states, where));
        }
        auto restored = co_await when_all_settled(std::move(restoring));
        throw_first_cause(restored);

        // The channels are bounded already, and the writer only shares their batches.
        channel_state_factory writers(environment.io, where.files, where.directory,
                                      {.max_queued_bytes = std::numeric_limits<std::size_t>::max(),
                                       .sync = true,
                                       .checksum = environment.store.checksum});
        for (std::size_t index = 0; index < backends.size(); ++index) {
            subtask_setup setup{.link = {environment.home, stream, index},
                                .workers = environment.workers,
                                .backend = backends[index],
                                .where = where,
                                .max_in_flight = options.max_in_flight,
                                .max_per_key = options.max_per_key,
                                .watermarks = options.watermarks};
            if (options.barriers != barrier_kind::aligned) {
                setup.writer.emplace(writers.join("subtask " + std::to_string(index)));
            }
            stream->subtasks.push_back(parts.make_subtask(std::move(setup)));
            stream->subtasks.back()->start(work.watermark, std::move(work.timers[index]));
        }
        stream->start(std::move(work.replay));
    }

    const user_parts& parts;
    const job_environment& environment;
    const job_options& options;
    std::shared_ptr<job_stream> stream;
};

}  // namespace tidegate::detail
