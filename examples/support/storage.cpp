#include "support/storage.hpp"

#include <stdexcept>
#include <string>

#include <tidegate/adapters/s3.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/files/path.hpp>

namespace support {

void check_location(const std::string& location) {
    if (tidegate::is_local_path(location) || location.starts_with("s3://")) return;
    throw std::invalid_argument("'" + location +
                                "' is neither a directory nor s3://BUCKET/PREFIX; if it is a "
                                "directory, write './" +
                                location + "'");
}

tidegate::any_file_system file_system_for(const std::string& location) {
    check_location(location);
    if (tidegate::is_local_path(location)) return tidegate::local_file_system{};
    return tidegate::s3_file_system{tidegate::s3_options{}};
}

}  // namespace support
