// What a coordinator asks of a worker that holds partitions. The program carries it between them.
//
//     const std::string message = tidegate::encode(request);  // in the coordinator's gateway
//     // On the worker, whose `worker_partitions` is `held`:
//     auto served = held.serve(tidegate::decode<tidegate::worker_request>(message));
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
