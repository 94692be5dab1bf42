// Runs code that prints to stderr or aborts in a process of its own.
#pragma once

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <functional>
#include <string>
#include <system_error>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace test {

struct child_outcome {
    bool aborted = false;
    std::string printed;  // to stderr
};

[[noreturn]] inline void be_child(const std::function<void()>& work, int error_pipe) noexcept {
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    (void)std::signal(SIGABRT, SIG_DFL);  // or Catch2 would report the abort
    dup2(error_pipe, STDERR_FILENO);
    work();
    _exit(0);
}

/// The caller must have no other thread running.
inline child_outcome in_child_process(const std::function<void()>& work) {
    std::array<int, 2> ends{};
    const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
    if (child < 0) throw std::system_error(errno, std::generic_category());
    if (child == 0) be_child(work, ends[1]);
    close(ends[1]);

    child_outcome outcome;
    std::array<char, 256> chunk{};
    for (ssize_t size = 0; (size = read(ends[0], chunk.data(), chunk.size())) > 0;) {
        outcome.printed.append(chunk.data(), static_cast<std::size_t>(size));
    }
    close(ends[0]);

    int status = 0;
    waitpid(child, &status, 0);
    outcome.aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    return outcome;
}

}  // namespace test
