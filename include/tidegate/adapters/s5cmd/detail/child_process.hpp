// Runs a program, stops it on request or when it stalls, and always reaps it.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <limits>
#include <span>
#include <stop_token>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tidegate/adapters/s5cmd/detail/parent_death_pipe.hpp>
#include <tidegate/adapters/s5cmd/detail/stall_watch.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail::s5cmd {

struct invocation {
    std::vector<std::string> arguments;    ///< The first is the program.
    std::vector<std::string> environment;  ///< Each is NAME=VALUE.
    std::string output_file;
    std::string error_file;
};

struct ending {
    std::string text;  ///< As in "exited with status 1".
    bool stalled = false;
};

/// Always `io_error`: `not_found` would be taken to mean the file that was to be copied.
[[noreturn]] inline void raise_cannot_run(const std::string& program, int number) {
    std::string cause = std::generic_category().message(number);
    if (number == ENOENT) cause += "; install s5cmd, or set s5cmd_options::path";
    raise_about(errc::io_error, "run", program, cause);
}

/// Starts a program in a process group of its own, with stdin from /dev/null, and with none of our
/// descriptors but its `parent_death_pipe`, and none of our blocked or ignored signals.
class spawner {
public:
    spawner() noexcept {
        ::posix_spawn_file_actions_init(&files_);
        ::posix_spawnattr_init(&attributes_);
    }
    spawner(const spawner&) = delete;
    spawner& operator=(const spawner&) = delete;
    ~spawner() {
        ::posix_spawnattr_destroy(&attributes_);
        ::posix_spawn_file_actions_destroy(&files_);
    }

    pid_t start(const invocation& call, const parent_death_pipe& pipe) && {
        const auto check = [&](int number) {
            if (number != 0) raise_cannot_run(call.arguments.front(), number);
        };
        constexpr int writing = O_WRONLY | O_CREAT | O_TRUNC;
        constexpr int pipe_number = STDERR_FILENO + 1;
        check(::posix_spawn_file_actions_adddup2(&files_, pipe.childs_end(), pipe_number));
        check(redirect(STDIN_FILENO, "/dev/null", O_RDONLY));
        check(redirect(STDOUT_FILENO, call.output_file.c_str(), writing));
        check(redirect(STDERR_FILENO, call.error_file.c_str(), writing));
        check(::posix_spawn_file_actions_addclosefrom_np(&files_, pipe_number + 1));

        sigset_t signals;
        ::sigemptyset(&signals);
        check(::posix_spawnattr_setsigmask(&attributes_, &signals));
        ::sigfillset(&signals);
        check(::posix_spawnattr_setsigdefault(&attributes_, &signals));
        check(::posix_spawnattr_setflags(
            &attributes_, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP));

        pid_t id = 0;
        check(::posix_spawnp(&id, call.arguments.front().c_str(), &files_, &attributes_,
                             pointers_to(call.arguments).data(),
                             pointers_to(call.environment).data()));
        pipe.tie_to(id);
        return id;
    }

private:
    int redirect(int number, const char* path, int flags) noexcept {
        return ::posix_spawn_file_actions_addopen(&files_, number, path, flags, 0600);
    }

    static std::vector<char*> pointers_to(const std::vector<std::string>& words) {
        std::vector<char*> pointers(words.size() + 1, nullptr);
        std::ranges::transform(words, pointers.begin(), [](const std::string& word) {
            return const_cast<char*>(word.c_str());
        });
        return pointers;
    }

    posix_spawn_file_actions_t files_{};
    posix_spawnattr_t attributes_{};
};

/// Signals go to its whole group, so that they also reach an s5cmd behind a wrapper script.
class child_process {
public:
    explicit child_process(const invocation& call)
        : program_(call.arguments.front()),
          parent_death_pipe_(program_),
          id_(spawner().start(call, parent_death_pipe_)) {}
    child_process(const child_process&) = delete;
    child_process& operator=(const child_process&) = delete;
    ~child_process() {
        if (id_ != 0) kill_and_reap();
    }

    /// Sleeps until the program ends. A stop, or `stall_timeout` without data moving, sends
    /// SIGTERM, and SIGKILL once `grace` has passed.
    ending wait(const std::stop_token& stop, std::chrono::milliseconds stall_timeout,
                std::chrono::milliseconds grace) && {
        const descriptor ended(static_cast<int>(::syscall(SYS_pidfd_open, id_, 0)));
        if (!ended && errno != ESRCH) raise_errno(errno, "wait for", program_);
        const event first = ended ? first_event(ended, stop, stall_timeout) : event::end;
        if (first != event::end) {
            ::kill(-id_, SIGTERM);
            allow(ended, grace);
        }
        const siginfo_t end = kill_and_reap();
        if (first == event::stall) {
            return {"moved no data for " + std::to_string(stall_timeout.count()) +
                        " ms (s5cmd_options::stall_timeout), and was stopped",
                    true};
        }
        if (end.si_pid == 0) return {"ended"};  // SIGCHLD is ignored, so the kernel kept no status
        return {(end.si_code == CLD_EXITED ? "exited with status " : "was killed by signal ") +
                std::to_string(end.si_status)};
    }

private:
    enum class event { end, stop, stall };

    [[nodiscard]] event first_event(const descriptor& ended, const std::stop_token& stop,
                                    std::chrono::milliseconds stall_timeout) const {
        const descriptor stopped(::eventfd(0, EFD_CLOEXEC));
        if (!stopped) raise_errno(errno, "wait for", program_);
        const std::stop_callback wake(stop, [&] { ::eventfd_write(stopped.get(), 1); });
        std::array events{pollfd{ended.get(), POLLIN, 0}, pollfd{stopped.get(), POLLIN, 0}};
        stall_watch watch(stall_timeout, stall_watch::clock::now());
        for (;;) {
            const int ready = poll_until(events, stall_watch::clock::now() + watch.interval());
            if (ready < 0) raise_errno(errno, "wait for", program_);
            if (ready > 0) return events.front().revents != 0 ? event::end : event::stop;
            if (watch.has_stalled(bytes_moved_by(id_), stall_watch::clock::now()))
                return event::stall;
        }
    }

    // A signal does not put the deadline off.
    static int poll_until(std::span<pollfd> events,
                          std::chrono::steady_clock::time_point deadline) {
        return uninterrupted([&] {
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(
                deadline - std::chrono::steady_clock::now());
            return ::poll(events.data(), events.size(),
                          std::max(static_cast<int>(left.count()), 0));
        });
    }

    static void allow(const descriptor& ended, std::chrono::milliseconds grace) {
        using std::chrono::milliseconds;
        using std::chrono::steady_clock;
        constexpr milliseconds longest(std::numeric_limits<int>::max());
        const auto deadline = steady_clock::now() + std::clamp(grace, milliseconds(0), longest);
        std::array events{pollfd{ended.get(), POLLIN, 0}};
        poll_until(events, deadline);
    }

    // In this order, because the group's number is ours only until its leader is reaped.
    siginfo_t kill_and_reap() noexcept {
        const pid_t id = std::exchange(id_, 0);
        ::kill(-id, SIGKILL);
        siginfo_t end{};
        uninterrupted([&] { return ::waitid(P_PID, static_cast<id_t>(id), &end, WEXITED); });
        return end;
    }

    std::string program_;
    parent_death_pipe parent_death_pipe_;
    pid_t id_;  // 0 once it is reaped
};

}  // namespace tidegate::detail::s5cmd
