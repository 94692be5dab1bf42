// What a coordinator asks of a worker that holds partitions.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include <tidegate/shuffle/partition.hpp>

namespace tidegate {

/// `encode` and `decode` know it, for the way from `local_shuffle` to `worker_partitions::serve`.
struct worker_request {
    std::vector<partition_id> partitions{};
    /// The data set to promote them to. Without one, they are to be released.
    std::optional<data_set_id> promote_to{};

    static auto fields(auto& self) { return std::tie(self.partitions, self.promote_to); }
    friend bool operator==(const worker_request&, const worker_request&) = default;
};

}  // namespace tidegate
