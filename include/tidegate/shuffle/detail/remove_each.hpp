// Removes files so that one which cannot go does not keep the others.
#pragma once

#include <exception>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail {

/// Throws the first failure, once every path has been tried.
inline void remove_each(const any_file_system& files, const std::vector<std::string>& paths,
                        const std::stop_token& stop = {}) {
    std::exception_ptr first;
    for (const std::string& path : paths) {
        try {
            throw_if_stopped(stop);
            files.remove(path);
        } catch (...) {
            if (!first) first = std::current_exception();
        }
    }
    if (first) rethrow(first);
}

}  // namespace tidegate::detail
