// For sources and sinks that are ends of one system, and commit to that system in one transaction.
#pragma once

#include <functional>
#include <stop_token>

#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

/// How far the stream into a sink had come at a barrier.
struct stream_progress {
    event_time watermark = start_of_time;
    bool is_idle = false;  // every split that leads to the sink is idle
};

struct commit_context {
    std::stop_token stop;
    /// Blocks, and throws `errc::fenced` if another job has taken the checkpoints over.
    std::function<void()> confirm_writer;
};

/// A job calls `commit` when it starts and after each checkpoint, once each split has had its
/// `note_final` and each sink its own `commit`. The call may block, and is repeated if it throws.
///
/// The system may forget which rows it has. So a checkpoint with rows for such a sink is followed
/// by another even if nothing happens, and a job that rests has no rows in doubt.
class joint_commit {
public:
    virtual ~joint_commit() = default;
    virtual void commit(const commit_context& job) = 0;
};

}  // namespace tidegate::detail
