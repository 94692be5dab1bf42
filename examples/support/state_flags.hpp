// The flags that choose a job's back end. A program that includes this links the RocksDB and Redis
// adapters.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/files/path.hpp>

#include "support/command_line.hpp"

namespace support {

/// Names a job on Redis after its checkpoints, the same for every spelling of their directory.
inline std::string job_name_of(std::string directory) {
    if (tidegate::is_local_path(directory)) {
        directory = std::filesystem::weakly_canonical(std::filesystem::absolute(directory));
    }
    return directory.erase(directory.find_last_not_of('/') + 1);
}

struct state_flags {
    /// This object must outlive `flags.parse()`.
    void add_to(command_line& flags) {
        flags.add(
            {"--state", "memory|rocksdb|redis://HOST:PORT", "Where the state is (memory)"},
            [this](const std::string& text) {
                where = text;
                if (where != "memory" && where != "rocksdb" && !is_redis()) {
                    throw std::invalid_argument("is not memory, rocksdb or redis://HOST:PORT");
                }
            });
        flags.add_switch(
            {"--allow-volatile-redis", "", "Accept a Redis that a restart would empty"},
            allow_volatile_redis);
    }

    [[nodiscard]] bool is_redis() const { return where.starts_with("redis://"); }

    /// `job` and `overwrite` are those of `redis_options`.
    [[nodiscard]] tidegate::any_state_backend backend(const tidegate::any_executor& io,
                                                      const std::string& job,
                                                      bool overwrite) const {
        if (where == "memory") return tidegate::memory_backend(io);
        if (where == "rocksdb") return tidegate::rocksdb_backend(io);
        return tidegate::redis_backend(io, {.address = where,
                                            .job = job,
                                            .overwrite = overwrite,
                                            .allow_volatile = allow_volatile_redis});
    }

    std::string where = "memory";
    bool allow_volatile_redis = false;
};

}  // namespace support
