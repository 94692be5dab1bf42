// An input as a file, for the parsers that take a path or a descriptor.
#pragma once

#include <string>
#include <string_view>

#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/target.hpp"
#include "support/descriptor.hpp"

namespace fuzz {

inline void write_all(const support::descriptor& to, std::string_view bytes) {
    require(::write(to.get(), bytes.data(), bytes.size()) == std::ssize(bytes),
            "cannot write the input");
}

inline std::string path_of(const support::descriptor& file) {
    return "/proc/self/fd/" + std::to_string(file.get());
}

struct memory_file {
    explicit memory_file(std::string_view bytes) { write_all(file, bytes); }

    [[nodiscard]] std::string path() const { return path_of(file); }

    support::descriptor file{::memfd_create("input", MFD_CLOEXEC)};
};

}  // namespace fuzz
