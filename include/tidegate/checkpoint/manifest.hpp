// To resume, a job needs its sources' positions, its state and its last output, all from one
// moment. A manifest lists them for one checkpoint.
//
//     const tidegate::checkpoint_manifest checkpoint{
//         .id = 1,
//         .settings = {{"window", "1h"}},
//         .sources = {{"log", "17"}},
//         .states = {{"sums", "", {tidegate::whole_file{path, size}}}}};
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate {

/// Something that must be the same for a job to resume, such as {"window", "1h"}.
struct job_setting {
    std::string name;
    std::string value;

    static auto fields(auto& self) { return std::tie(self.name, self.value); }
    friend bool operator==(const job_setting&, const job_setting&) = default;
};

/// The value for a setting that a job no longer has. A checkpoint may have any value for it, or
/// none.
inline constexpr const char* retired_setting = "\x7fretired";

/// The shape of a type whose values a checkpoint holds, such as {"state", shape_of<totals>()}.
struct type_shape {
    std::string name;
    std::string shape;

    static auto fields(auto& self) { return std::tie(self.name, self.shape); }
    friend bool operator==(const type_shape&, const type_shape&) = default;
};

/// Where a source goes on from, in its own encoding.
struct source_position {
    std::string name;
    std::string position;

    static auto fields(auto& self) { return std::tie(self.name, self.position); }
    friend bool operator==(const source_position&, const source_position&) = default;
};

/// The state of one part of a job. Every file that it needs is among the `handles`, and no path is
/// in the `description`: the store removes other files, and its directory may be moved.
struct saved_state {
    std::string name;
    std::string description;
    std::vector<state_handle> handles;

    friend bool operator==(const saved_state&, const saved_state&) = default;
};

/// Output that the checkpoint makes final: `bytes` follow the first `offset` bytes.
struct pending_output {
    std::string name{};
    std::uint64_t offset = 0;
    std::string bytes{};
    std::uint64_t digest = 0;  ///< By which the output recognises those first bytes.

    static auto fields(auto& self) {
        return std::tie(self.name, self.offset, self.bytes, self.digest);
    }
    friend bool operator==(const pending_output&, const pending_output&) = default;
};

struct checkpoint_manifest {
    checkpoint_id id = 0;
    std::vector<job_setting> settings{};
    std::vector<source_position> sources{};
    std::vector<saved_state> states{};
    std::vector<pending_output> outputs{};
    std::vector<type_shape> shapes{};

    friend bool operator==(const checkpoint_manifest&, const checkpoint_manifest&) = default;
};

}  // namespace tidegate
