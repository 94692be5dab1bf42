// The flags of sessions, and what they stand for.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/output_file.hpp>

#include "support/options.hpp"

namespace sessions {

/// The column of groups is `columns.value`.
struct arguments : support::window_options {
    /// Throws as command_line::parse does, and also if two of the files are the same.
    arguments(int argc, const char* const* argv);

    /// What must not change between runs.
    [[nodiscard]] std::vector<tidegate::job_setting> settings() const;

    /// Opens and locks an output, and changes nothing in it.
    [[nodiscard]] tidegate::output_file open(const std::string& path) const;

    std::chrono::milliseconds gap{};
    std::string output;
    std::optional<std::string> late;
    std::string checkpoint_dir;
    std::chrono::milliseconds checkpoint_every{200};
    std::size_t subtasks = 4;
    bool overwrite = false;
    std::string metrics_file;
};

}  // namespace sessions
