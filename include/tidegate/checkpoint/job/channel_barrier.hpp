// The barrier in a subtask's channel: it waits behind the batches ahead of it, or saves them.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include <tidegate/channel/channel_state_writer.hpp>
#include <tidegate/checkpoint/barrier_aligner.hpp>
#include <tidegate/checkpoint/job/channel.hpp>
#include <tidegate/checkpoint/job/strand.hpp>

namespace tidegate::detail {

/// It belongs to the subtask's strand, and has one barrier at a time.
class channel_barrier {
public:
    /// `writer` is needed unless the barriers are aligned. `on_passed` gets each as it turned out.
    channel_barrier(const channel_queue& channel, std::optional<channel_state_writer> writer,
                    subtask_executor owner,
                    std::function<void(const checkpoint_barrier&)> on_passed)
        : channel_(channel),
          writer_(std::move(writer)),
          on_passed_(std::move(on_passed)),
          aligner_(*this, 1, {}, told_clock{&now_}, owner) {}

    channel_barrier(const channel_barrier&) = delete;
    channel_barrier& operator=(const channel_barrier&) = delete;

    void push(const checkpoint_barrier& barrier) {
        now_ = barrier.timestamp;
        queued_ = barrier;
        batches_ahead_ = channel_.batches();
        aligner_.on_announcement(0, barrier);
        pass_if_due();
    }

    void on_deadline(time_point now) {
        now_ = now;
        aligner_.on_timer();
        pass_if_due();
    }

    void on_batch_taken() {
        if (queued_ && --batches_ahead_ == 0) pass_if_due();
    }

    void cancel() noexcept {
        if (writer_) writer_->cancel();
    }

    /// What the last barrier overtook. Not valid if that has been taken.
    future<channel_state> take_overtaken() noexcept { return std::move(overtaken_); }

    // For the aligner. With one channel, nothing is blocked; with one checkpoint, none is aborted.
    static void block(std::size_t /*channel*/) {}
    static void resume(std::size_t /*channel*/) {}
    static void abort(checkpoint_id /*id*/, const std::exception_ptr& cause) { rethrow(cause); }
    void overtake(std::size_t /*channel*/, checkpoint_id /*id*/) { overtaking_ = true; }

    void snapshot(const checkpoint_barrier& barrier) {
        overtaken_ = writer_ ? writer_->start(barrier.id) : make_ready_future(channel_state{});
    }

    void save_overtaken(std::size_t /*channel*/, checkpoint_id id) {
        for (std::size_t batch = 0; batch < batches_ahead_; ++batch) {
            writer_->add_input(id, {}, channel_.share(batch));
        }
    }

    void complete(checkpoint_id id) {
        if (writer_) {
            writer_->finish_input(id);
            writer_->finish_output(id);
        }
        on_passed_(*queued_);
    }

private:
    /// Shows the time that the job's home last gave, so that no other thread reads its clock.
    struct told_clock {
        [[nodiscard]] time_point now() const noexcept { return *time; }
        const time_point* time;
    };

    void pass_if_due() {
        if (!queued_ || (!overtaking_ && batches_ahead_ != 0)) return;
        if (std::exchange(overtaking_, false)) queued_->kind = barrier_kind::unaligned;
        aligner_.on_barrier(0, *queued_);
        queued_.reset();
    }

    const channel_queue& channel_;
    std::optional<channel_state_writer> writer_;
    std::function<void(const checkpoint_barrier&)> on_passed_;
    time_point now_{};
    barrier_aligner<channel_barrier, told_clock, subtask_executor> aligner_;
    std::optional<checkpoint_barrier> queued_;
    std::size_t batches_ahead_ = 0;
    bool overtaking_ = false;
    future<channel_state> overtaken_;
};

}  // namespace tidegate::detail
