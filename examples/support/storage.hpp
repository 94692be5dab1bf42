// The file system behind a location that a user typed.
#pragma once

#include <string>

#include <tidegate/files/any_file_system.hpp>

namespace support {

/// The local disk, or for `s3://BUCKET/PREFIX` the store that the `AWS_*` settings name. Throws
/// std::invalid_argument for any other scheme.
[[nodiscard]] tidegate::any_file_system file_system_for(const std::string& location);

}  // namespace support
