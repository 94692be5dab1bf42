// What it takes to read the checkpoints in a directory that a user typed. A program that includes
// this links the RocksDB and Redis adapters.
#pragma once

#include <string>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>

#include "support/storage.hpp"

namespace support {

/// `redis` is the server's address, or empty. `io` serves the back end.
inline tidegate::job_storage saved_storage(const std::string& directory, const std::string& redis,
                                           const tidegate::any_executor& io) {
    tidegate::job_storage storage{directory, file_system_for(directory)};
    for (const tidegate::checkpoint_info& each : tidegate::list_checkpoints(storage)) {
        if (each.backend == "rocksdb") {
            storage.make_backend = [io] { return tidegate::rocksdb_backend(io); };
        } else if (each.backend == "redis" && !redis.empty()) {
            // Reading takes the job's name from the checkpoint.
            storage.make_backend = [=] { return tidegate::redis_backend(io, {redis, directory}); };
        }
    }
    return storage;
}

}  // namespace support
