// What the flow examples show of a running job: a line on a terminal, and a file of metrics.
#pragma once

#include <string>

#include <tidegate/flow/job_options.hpp>

#include "support/command_line.hpp"

namespace support {

void add_metrics_flag(command_line& flags, std::string& path);

/// Sets the options by which a job shows its progress, keeps `metrics_file` up to date unless that
/// is empty, and closes on SIGINT and SIGTERM. Throws if it cannot write the file.
[[nodiscard]] tidegate::job_options with_display(tidegate::job_options options,
                                                 const std::string& name,
                                                 const std::string& metrics_file);

/// Names the checkpoint that a job resumes from, and those that were too damaged to use.
void report_start(const tidegate::recovery_point& from);

/// If the job has stopped without finishing, says how to go on and returns true.
[[nodiscard]] bool report_if_stopped(const tidegate::job_summary& done);

}  // namespace support
