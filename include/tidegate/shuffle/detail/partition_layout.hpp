// The name, the frames and the index of a partition's file. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <tidegate/core/error.hpp>
#include <tidegate/files/detail/frames/layout.hpp>
#include <tidegate/files/path.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate::detail {

inline constexpr file_format partition_format{"TGSHUFFL", 1, "a shuffle partition"};
inline constexpr std::uint32_t partition_block_frame = 1;
inline constexpr std::uint32_t partition_index_frame = 2;
inline constexpr std::uint32_t partition_trailer_frame = 3;

struct partition_index {
    partition_id id;
    std::vector<std::vector<std::uint64_t>> blocks;  // their offsets, by subpartition

    static auto fields(auto& self) { return std::tie(self.id, self.blocks); }

    std::vector<std::uint64_t>& blocks_of(std::size_t subpartition) {
        if (subpartition < blocks.size()) return blocks[subpartition];
        raise(errc::invalid_argument, "there is no subpartition " + std::to_string(subpartition) +
                                          " among " + std::to_string(blocks.size()));
    }
};

inline std::string partition_file_prefix(job_id job) {
    return "tidegate-partition-" + std::to_string(job) + '-';
}

/// Directly in `directory`, since a `file_system` could not remove a directory made for it.
inline std::string partition_path(std::string_view directory, const partition_id& id) {
    return join_path(directory, partition_file_prefix(id.job) + std::to_string(id.task) + '-' +
                                    std::to_string(id.attempt) + '-' + std::to_string(id.output));
}

}  // namespace tidegate::detail
