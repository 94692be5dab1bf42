// Where a RocksDB back end works, and how.
//
//     const auto tune = [](rocksdb::Options& settings) { settings.write_buffer_size = 128 << 20; };
//     tidegate::rocksdb_backend backend(io, {.directory = "/mnt/ssd/state", .tune = tune});
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include <rocksdb/options.h>

#include <tidegate/files/state_transfer.hpp>

namespace tidegate {

struct rocksdb_options {
    /// A local directory, in which each back end makes one of its own. Any number of back ends and
    /// jobs may share it. Nothing in it is needed to resume. Empty means `$TMPDIR`, or else
    /// `/var/tmp`, or `/tmp` if that cannot be written.
    std::string directory{};
    /// Changes RocksDB's options, such as its caches or the `env` whose threads flush and compact.
    /// It must leave the comparator and the paths alone.
    std::function<void(rocksdb::Options&)> tune{};
    /// A smaller file goes into the manifest.
    std::uint64_t inline_below = default_inline_below;
    /// How many databases a job opens at most. Its subtasks share them.
    std::size_t most_in_a_job = 4;
};

}  // namespace tidegate
