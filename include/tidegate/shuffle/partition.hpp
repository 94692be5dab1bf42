// The names of tasks and of the partitions they produce, and where a partition's data is held.
//
//     const tidegate::partition_id id{.job = 1, .task = 4, .attempt = 2, .output = 0};
//     const tidegate::partition_descriptor on_worker{.id = id, .holder = 7};
//     std::cerr << to_string(id);  // partition 0 of task 4 of job 1, attempt 2
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace tidegate {

using job_id = std::uint64_t;
using worker_id = std::uint64_t;
using data_set_id = std::uint64_t;

struct task_id {
    job_id job = 0;
    std::uint32_t task = 0;

    friend auto operator<=>(const task_id&, const task_id&) = default;
};

/// One run of a task. Attempts count from 1.
struct task_attempt {
    job_id job = 0;
    std::uint32_t task = 0;
    std::uint32_t attempt = 0;

    friend auto operator<=>(const task_attempt&, const task_attempt&) = default;
};

/// The attempt is part of the name, so a report about an old partition never touches a newer one.
struct partition_id {
    job_id job = 0;
    std::uint32_t task = 0;
    std::uint32_t attempt = 0;
    std::uint32_t output = 0;

    static auto fields(auto& self) {
        return std::tie(self.job, self.task, self.attempt, self.output);
    }
    friend auto operator<=>(const partition_id&, const partition_id&) = default;
};

struct partition_descriptor {
    partition_id id;
    /// The worker that the data dies with. An external partition has none.
    std::optional<worker_id> holder{};
    /// Whatever else the service's writers and readers need, such as a path.
    std::string location{};

    static auto fields(auto& self) { return std::tie(self.id, self.holder, self.location); }
    friend bool operator==(const partition_descriptor&, const partition_descriptor&) = default;
};

/// Partitions that outlive their job, in the order of their ids.
struct data_set {
    data_set_id id = 0;
    std::vector<partition_descriptor> partitions;

    static auto fields(auto& self) { return std::tie(self.id, self.partitions); }
    friend bool operator==(const data_set&, const data_set&) = default;
};

inline std::string to_string(const task_id& id) {
    return "task " + std::to_string(id.task) + " of job " + std::to_string(id.job);
}

inline std::string to_string(const partition_id& id) {
    return "partition " + std::to_string(id.output) + " of " + to_string(task_id{id.job, id.task}) +
           ", attempt " + std::to_string(id.attempt);
}

}  // namespace tidegate
