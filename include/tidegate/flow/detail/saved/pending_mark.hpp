// A job's last checkpoint says that the job has finished before its sinks have that checkpoint's
// rows. An empty file marks the time in between, so that the rows' only copy is not removed.
#pragma once

#include <string>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

template <class = on_use>
std::string pending_mark_in(const std::string& directory) {
    return join_path(directory, "output-pending");
}

}  // namespace tidegate::detail
