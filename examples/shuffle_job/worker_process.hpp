// The coordinator's hold on one worker process, whose answers come as futures.
#pragma once

#include <array>
#include <csignal>
#include <stdexcept>
#include <string>
#include <utility>

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tidegate/shuffle.hpp>

#include "shuffle_job/messages.hpp"
#include "support/descriptor.hpp"

namespace shuffle_job {

/// A request could not be answered because this worker has died.
struct worker_died : std::runtime_error {
    explicit worker_died(tidegate::worker_id id)
        : std::runtime_error("worker " + std::to_string(id) + " has died"), worker(id) {}

    tidegate::worker_id worker;
};

/// Construct it on the main thread: the worker is told when the thread that started it ends.
class worker_process {
public:
    worker_process(tidegate::worker_id id, std::string shuffle, int text) : id_(id) {
        std::array<int, 2> ends{};
        if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
            throw_errno("connect to a worker");
        }
        socket_ = support::descriptor(ends[0]);
        const support::descriptor theirs(ends[1]);

        std::string name = "shuffle_job";
        std::string flag = worker_flag;
        const std::array<char*, 4> arguments{name.data(), flag.data(), shuffle.data(), nullptr};
        posix_spawn_file_actions_t actions;
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), worker_socket);
        ::posix_spawn_file_actions_adddup2(&actions, text, worker_text);
        const int failure = ::posix_spawn(&process_, "/proc/self/exe", &actions, nullptr,
                                          arguments.data(), environ);
        ::posix_spawn_file_actions_destroy(&actions);
        if (failure != 0) throw_errno("start a worker", failure);
    }

    worker_process(const worker_process&) = delete;
    worker_process& operator=(const worker_process&) = delete;

    /// Kills the worker, and waits until it is dead. Unanswered requests fail with `worker_died`.
    ~worker_process() {
        ::kill(process_, SIGKILL);
        uninterrupted([&] { return ::waitpid(process_, nullptr, 0); });
    }

    [[nodiscard]] tidegate::worker_id id() const noexcept { return id_; }

    /// Asks it to give up its request tidily, which then fails with `worker_died`.
    void interrupt() const noexcept { ::kill(process_, SIGTERM); }

    /// Requests are answered in order.
    tidegate::future<std::string> ask(request asked) {
        return tidegate::async(line_.get_executor(), [this, asked = std::move(asked)] {
            reply answer = exchange(asked);
            if (answer.lost) throw tidegate::partition_error(*answer.lost, *answer.failure);
            if (answer.failure) throw std::runtime_error(*answer.failure);
            return std::move(answer.list);
        });
    }

private:
    [[nodiscard]] reply exchange(const request& asked) const {
        try {
            send_message(socket_.get(), asked);
            return receive_message<reply>(socket_.get());
        } catch (const peer_gone&) {
            throw worker_died(id_);
        }
    }

    tidegate::worker_id id_;
    pid_t process_ = 0;
    support::descriptor socket_;
    tidegate::thread_pool line_{1, tidegate::sleep_at_once{}};  // waits on the socket
};

}  // namespace shuffle_job
