// What it takes to read the checkpoints in a directory that a user typed. A program that includes
// this links the RocksDB and Redis adapters.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>

#include "support/storage.hpp"

namespace support {

/// The back end in `storage` suits `checkpoints`. It may not suit a later listing, since a job that
/// is starting has no checkpoint to name its back end.
struct saved_storage {
    tidegate::job_storage storage;
    std::vector<tidegate::checkpoint_info> checkpoints;
};

/// `redis` is the server's address, or empty. `io` serves the back end.
inline saved_storage find_saved(const std::string& directory, const std::string& redis,
                                const tidegate::any_executor& io) {
    tidegate::job_storage storage{directory, file_system_for(directory)};
    std::vector<tidegate::checkpoint_info> checkpoints = tidegate::list_checkpoints(storage);
    for (const tidegate::checkpoint_info& each : checkpoints) {
        if (each.backend == "rocksdb") {
            storage.make_backend = [io] { return tidegate::rocksdb_backend(io); };
        } else if (each.backend == "redis" && !redis.empty()) {
            // Reading takes the job's name from the checkpoint.
            storage.make_backend = [=] { return tidegate::redis_backend(io, {redis, directory}); };
        }
    }
    return {std::move(storage), std::move(checkpoints)};
}

}  // namespace support
