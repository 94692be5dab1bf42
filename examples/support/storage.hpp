// The file system behind a location that a user typed.
#pragma once

#include <string>

#include <tidegate/files/any_file_system.hpp>

namespace support {

/// Throws std::invalid_argument for a scheme other than `s3://`, or a mistyped one such as `s3:/`.
void check_location(const std::string& location);

/// The local disk, or for `s3://BUCKET/PREFIX` the store that the `AWS_*` settings name. Throws as
/// `check_location` does.
[[nodiscard]] tidegate::any_file_system file_system_for(const std::string& location);

}  // namespace support
