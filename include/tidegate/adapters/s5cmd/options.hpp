// How to run s5cmd, and how much to give it at a time.
//
//     const tidegate::s5cmd_copier copier(tidegate::s5cmd_options{
//         .extra_arguments = {"--numworkers", "32"},
//         .endpoint = "http://127.0.0.1:9000",
//         .max_batch_files = 500,
//     });
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tidegate {

/// They reach s5cmd in its environment, and never appear in an argument, a file or an error.
struct s5cmd_credentials {
    std::string access_key_id{};
    std::string secret_access_key{};
    std::string session_token{};
};

struct s5cmd_options {
    /// Without a slash, it is looked up in `PATH`.
    std::string path = "s5cmd";
    /// Global options of s5cmd, a word each: `{"--numworkers", "32"}`.
    std::vector<std::string> extra_arguments{};
    /// If empty: `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`, `S3_ENDPOINT_URL`, or else Amazon's.
    /// A profile's endpoint is reached only by a copier that is made from an `s3_file_system`.
    std::string endpoint{};
    /// If empty: `AWS_REGION` or `AWS_DEFAULT_REGION`. There must be an endpoint or a region.
    std::string region{};
    /// If absent, s5cmd finds its own, though never in instance metadata.
    std::optional<s5cmd_credentials> credentials{};
    /// A batch closes once it reaches either limit.
    std::size_t max_batch_files = 100;
    std::uint64_t max_batch_bytes = std::uint64_t{1} << 30U;
    /// On a stop, how long s5cmd has between SIGTERM and SIGKILL.
    std::chrono::milliseconds kill_grace = std::chrono::seconds(1);
    /// s5cmd is stopped once it has moved no data for this long. Copies within S3, which move none,
    /// get as long again for each 256 MiB.
    std::chrono::milliseconds stall_timeout = std::chrono::minutes(2);
};

}  // namespace tidegate
