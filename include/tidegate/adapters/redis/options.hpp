// Which server holds a job's state, and under which name.
//
//     tidegate::redis_backend backend(io, {.address = "redis://:password@localhost:6379/2",
//                                          .job = "stock",
//                                          .timeout = std::chrono::seconds(5)});
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace tidegate {

struct redis_options {
    /// `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`. The port is 6379 unless given.
    std::string address;
    /// Any text, the same for all of a job's subtasks and runs, and different for each job on the
    /// server. The job owns the keys `tidegate:JOB:*`.
    std::string job;
    /// For connecting, and for each wait to send or to receive.
    std::chrono::milliseconds timeout = std::chrono::seconds(10);
    /// Lets a job that starts empty discard the state that another job has under the same name.
    bool overwrite = false;
    /// Accepts a server that can lose a checkpoint when it restarts. The job then cannot resume.
    bool allow_volatile = false;
    /// How many back ends, each with a connection, a job makes at most. Its subtasks share them.
    std::size_t most_in_a_job = 4;
};

}  // namespace tidegate
