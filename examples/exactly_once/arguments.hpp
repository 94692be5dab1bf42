// The flags of exactly_once, and what they stand for.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/mailbox_executor.hpp>

#include "support/options.hpp"
#include "support/state_flags.hpp"

namespace exactly_once {

struct arguments : support::window_options {
    /// Throws as command_line::parse does, and also if the output is the input.
    arguments(int argc, const char* const* argv);

    /// What must not change between runs. The source checks the input, as far as it was read.
    [[nodiscard]] std::vector<tidegate::job_setting> settings() const;

    /// Opens and locks the output, and changes nothing in it.
    [[nodiscard]] tidegate::output_file open_output() const;

    /// The back end of one subtask. `timers` serves --state-latency.
    [[nodiscard]] tidegate::any_state_backend backend(const tidegate::any_executor& io,
                                                      tidegate::mailbox_executor timers) const;

    std::string output;
    std::string checkpoint_dir;
    std::chrono::milliseconds checkpoint_every{200};
    std::size_t subtasks = 4;
    bool unaligned = false;
    support::state_flags state;
    bool overwrite = false;
    bool follow = false;
    std::string metrics_file;
    std::string savepoint;
    std::string from;
    std::uint64_t from_checkpoint = 0;
};

}  // namespace exactly_once
