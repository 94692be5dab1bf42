// Ends s5cmd when this process dies. Otherwise s5cmd would go on writing objects, perhaps over
// those of the process that was started in our place.
#pragma once

#include <array>
#include <cerrno>
#include <csignal>
#include <string>

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail::s5cmd {

/// A pipe that nobody writes to. The child keeps the reading end open, and the kernel signals the
/// child's group when the writing end closes, as it does however this process ends.
class parent_death_pipe {
public:
    explicit parent_death_pipe(const std::string& program) {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) raise_errno(errno, "make a pipe for", program);
        childs_end_ = descriptor(ends[0]);
        our_end_ = descriptor(ends[1]);
    }

    [[nodiscard]] int childs_end() const noexcept { return childs_end_.get(); }

    /// A kernel that refuses this can still run the copy, so a refusal is no failure.
    void tie_to(pid_t group) const noexcept {
        if (::fcntl(childs_end(), F_SETOWN, -group) == 0 &&
            ::fcntl(childs_end(), F_SETSIG, SIGKILL) == 0) {
            ::fcntl(childs_end(), F_SETFL, O_ASYNC);
        }
    }

private:
    descriptor childs_end_;
    descriptor our_end_;
};

}  // namespace tidegate::detail::s5cmd
