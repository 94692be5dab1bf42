// What a user may say about an S3 store and how to talk to it.
//
//     const tidegate::s3_file_system s3({
//         .endpoint = "http://127.0.0.1:9000",
//         .credentials = tidegate::s3_credentials{"key-id", "secret"},
//         .connections = 32,
//     });
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace tidegate {

/// With all of them empty, requests go unsigned, as a public bucket allows.
struct s3_credentials {
    std::string access_key_id{};
    std::string secret_access_key{};
    std::string session_token{};
    std::optional<std::chrono::system_clock::time_point> expiry{};
};

/// HTTP headers, by name.
using s3_headers = std::map<std::string, std::string>;

enum class s3_addressing {
    automatic,       ///< By path with an endpoint, or for a bucket that cannot be a host name.
    path,            ///< https://host/bucket/key
    virtual_hosted,  ///< https://bucket.host/key
};

/// What is left empty comes from the AWS_* variables, and then from the shared profile files.
struct s3_options {
    std::string endpoint{};  ///< Such as https://host:9000. Without one, Amazon's for the region.
    std::string region{};    ///< With an endpoint, us-east-1 unless set somewhere.
    std::optional<s3_credentials> credentials{};
    /// Asked when there are no credentials yet, when they are about to expire, and when the store
    /// says that they have. It runs on a thread that is making a request, never on two at once.
    /// If it throws, the credentials in use serve until they expire, and it is asked again.
    std::function<s3_credentials()> credentials_provider{};
    std::string profile{};
    s3_addressing addressing = s3_addressing::automatic;
    bool verify_tls = true;
    std::string ca_file{};  ///< Certificates to trust, in place of the system's.

    /// The most requests that one batch has under way.
    std::size_t connections = 16;
    /// The bytes in one request. Uploads raise it as far as S3's limits on parts demand.
    std::uint64_t part_size = std::uint64_t{16} << 20U;

    static constexpr std::size_t default_attempts = 12;
    /// For each request. While it is left at its default, a removal gets only 5, and so does a
    /// request to a store that has never answered.
    std::size_t max_attempts = default_attempts;
    /// The pause before a retry doubles from `initial_delay` to `max_delay`, less up to a half. It
    /// starts ten times as long after a 429 or 503, and follows a Retry-After up to `max_delay`.
    std::chrono::milliseconds initial_delay{100};
    std::chrono::milliseconds max_delay{20'000};
    /// An attempt fails once no byte has moved for this long.
    std::chrono::milliseconds stall_timeout{30'000};
    /// After a stop, how long to wait for the answer to a write that has been sent whole, and again
    /// for the abort of a multipart upload.
    std::chrono::milliseconds stop_grace{2'000};

    /// Without an `endpoint`, these choose among Amazon's.
    bool use_fips = false;
    bool use_dual_stack = false;
    /// Has the store check each upload, which reads its bytes twice. A store that demands this gets
    /// it anyway.
    bool send_content_md5 = false;
    /// Sent with every request, such as `x-amz-request-payer`.
    s3_headers request_headers{};
    /// Sent only where an object is created, such as `x-amz-server-side-encryption`.
    s3_headers object_headers{};
};

}  // namespace tidegate
