// s5cmd waits for ever on a store that accepts a connection and never answers. It prints nothing
// during a healthy transfer either, so the kernel's count of its bytes tells the two apart.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>

#include <sys/types.h>
#include <unistd.h>

#include <tidegate/core/detail/to_number.hpp>

namespace tidegate::detail::s5cmd {

/// What the processes of a group have read and written, sockets included. None if /proc does not
/// say.
inline std::optional<std::uint64_t> bytes_moved_by(pid_t group) {
    std::optional<std::uint64_t> total;
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
        const auto process = to_number<pid_t>(entry.path().filename().native());
        if (!process || ::getpgid(*process) != group) continue;
        std::ifstream counts(entry.path() / "io");
        std::string name;
        for (std::uint64_t count = 0; counts >> name >> count;) {
            if (name == "rchar:" || name == "wchar:") total = total.value_or(0) + count;
        }
    }
    return total;
}

/// Judges a series of such counts.
class stall_watch {
public:
    using clock = std::chrono::steady_clock;

    stall_watch(std::chrono::milliseconds limit, clock::time_point start)
        : limit_(limit), last_activity_(start) {}

    /// How long to wait between counts.
    [[nodiscard]] std::chrono::milliseconds interval() const noexcept {
        return std::clamp(limit_ / 8, std::chrono::milliseconds(1),
                          std::chrono::milliseconds(10'000));
    }

    /// A program whose bytes cannot be counted is never taken to have stalled.
    bool has_stalled(std::optional<std::uint64_t> count, clock::time_point now) noexcept {
        if (!count) return false;
        // The count falls when a process leaves the group.
        if (*count < last_count_ || *count - last_count_ > idle_bytes) {
            last_count_ = *count;
            last_activity_ = now;
        }
        return std::chrono::floor<std::chrono::milliseconds>(now - last_activity_) >= limit_;
    }

private:
    // An idle Go program still writes a few bytes to wake its own threads.
    static constexpr std::uint64_t idle_bytes = 1024;

    std::chrono::milliseconds limit_;
    clock::time_point last_activity_;
    std::uint64_t last_count_ = 0;
};

}  // namespace tidegate::detail::s5cmd
