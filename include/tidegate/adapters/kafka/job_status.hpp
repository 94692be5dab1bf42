// An operator of a job on many processes asks each process which tasks it has, and how they are.
//
//     for (const tidegate::kafka_task_status& task : job.status()) {
//         if (!task.failure.empty()) log(task.partition, task.failure);
//     }
#pragma once

#include <cstdint>
#include <string>

#include <tidegate/flow/job_options.hpp>

namespace tidegate {

struct kafka_task_status {
    std::int32_t partition = 0;
    bool is_leaving = false;  ///< It is taking its last checkpoint in this process.
    std::int64_t lag = 0;     ///< Offsets that it has not read, as last fetched.
    /// Why it was last restarted, unless it has taken a checkpoint since.
    std::string failure{};
    job_status flow{};
};

}  // namespace tidegate
