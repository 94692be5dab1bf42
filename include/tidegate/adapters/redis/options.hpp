// Which server holds a job's state, and under which name.
#pragma once

#include <chrono>
#include <string>

namespace tidegate {

struct redis_options {
    /// `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`. The port is 6379 unless given.
    std::string address;
    /// Any text, the same for all of a job's subtasks and runs, and different for each job on the
    /// server. The job owns the keys `tidegate:JOB:*`, and starting it empty clears them.
    std::string job;
    /// For connecting, and for each wait to send or to receive.
    std::chrono::milliseconds timeout = std::chrono::seconds(10);
};

}  // namespace tidegate
