// Gives each simulated thread its own thread_local variables and exceptions.
//
// Relacy's threads are fibers on one real thread. So at a switch, the program's block of
// thread-local storage is copied out and another is copied in.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <cxxabi.h>
#include <link.h>

namespace model {

class thread_locals {
public:
    /// As a new thread has them.
    void reset() {
        variables_.assign(segment.initial.begin(), segment.initial.end());
        variables_.resize(segment.live.size());
        exceptions_ = {};
    }

    void copy_out() {
        std::ranges::copy(segment.live, variables_.begin());
        std::memcpy(exceptions_.data(), abi::__cxa_get_globals(), exceptions_.size());
    }

    void copy_in() const {
        std::ranges::copy(variables_, segment.live.begin());
        std::memcpy(abi::__cxa_get_globals(), exceptions_.data(), exceptions_.size());
    }

    static bool contain(std::uintptr_t address) noexcept {
        return address - reinterpret_cast<std::uintptr_t>(segment.live.data()) <
               segment.live.size();
    }

private:
    struct tls_segment {
        std::span<const std::byte> initial;
        std::span<std::byte> live;
    };

    static int read_segment(dl_phdr_info* program, std::size_t /*size*/, void* out) {
        for (const auto& header : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
            if (header.p_type != PT_TLS) continue;
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            auto* image = reinterpret_cast<const std::byte*>(program->dlpi_addr + header.p_vaddr);
            *static_cast<tls_segment*>(out) = {
                {image, header.p_filesz},
                {static_cast<std::byte*>(program->dlpi_tls_data), header.p_memsz}};
        }
        return 1;  // the program comes first, and the libraries are not wanted
    }

    static inline const tls_segment segment = [] {
        tls_segment found;
        dl_iterate_phdr(&read_segment, &found);
        return found;
    }();

    std::vector<std::byte> variables_;
    // The Itanium ABI's __cxa_eh_globals: those that are caught, and how many are in flight.
    std::array<std::byte, sizeof(void*) + sizeof(unsigned)> exceptions_{};
};

}  // namespace model
