// What a subtask is given, and how it writes home.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/channel/channel_state_writer.hpp>
#include <tidegate/checkpoint/job/sink.hpp>
#include <tidegate/checkpoint/job/strand.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate::detail {

/// A subtask's part of a checkpoint, while it is being written.
struct pending_snapshot {
    future<saved_state> state;
    std::string timers;
    future<channel_state> channel;
};

/// Called on the job's home.
class job_listener {
public:
    /// There is a snapshot if the report has a barrier.
    virtual void on_report(std::size_t subtask, subtask_report report, pending_snapshot saved) = 0;
    virtual void fail(const std::exception_ptr& cause) = 0;

protected:
    ~job_listener() = default;
};

/// Any thread.
struct subtask_link {
    void report(subtask_report done, pending_snapshot saved) const {
        home.execute([link = *this, done = std::move(done), saved = std::move(saved)]() mutable {
            if (const auto to = link.job.lock()) {
                to->on_report(link.subtask, std::move(done), std::move(saved));
            }
        });
    }

    void fail(const std::exception_ptr& cause) const noexcept {
        home.execute([weak = job, cause] {
            if (const auto to = weak.lock()) to->fail(cause);
        });
    }

    mailbox_executor home;
    std::weak_ptr<job_listener> job;
    std::size_t subtask = 0;
};

struct subtask_setup {
    subtask_link link;
    any_executor workers;
    any_state_backend backend;                     // restored
    snapshot_location where;                       // its token stops the subtask too
    std::optional<channel_state_writer> writer{};  // none if the barriers are aligned
    std::size_t max_in_flight = 0;
    std::size_t max_per_key = 0;
    epoch_mode watermarks = epoch_mode::parallel;
};

}  // namespace tidegate::detail
