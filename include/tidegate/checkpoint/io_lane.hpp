// Keeps a back end's blocking calls in order on an I/O executor that may have many threads.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/executor/any_executor.hpp>

namespace tidegate::detail {

/// An executor that runs one task at a time. Each is a task of its own on `io`, so a busy lane
/// never keeps a thread from uploads or from other lanes.
class io_lane {
public:
    explicit io_lane(any_executor io) : line_(std::make_shared<line>(std::move(io))) {}

    void execute(task work) const {
        std::unique_lock lock(line_->mutex);
        line_->waiting.push(work.release());
        if (std::exchange(line_->busy, true)) return;
        lock.unlock();
        post(line_->io, new turn(line_));
    }

private:
    struct line {
        explicit line(any_executor target) : io(std::move(target)) {}

        const any_executor io;
        std::mutex mutex;
        task_queue waiting;
        bool busy = false;
    };

    class turn final : public task_node {
    public:
        explicit turn(std::shared_ptr<line> of) noexcept : of_(std::move(of)) {}

        void run() noexcept override {
            std::unique_lock lock(of_->mutex);
            task_node* next = of_->waiting.pop();
            lock.unlock();
            next->run();
            lock.lock();
            const bool more = of_->busy = !of_->waiting.empty();
            lock.unlock();
            if (more) return post(of_->io, this);
            delete this;
        }

        // The lane stays busy until nothing waits, so that no task overtakes a dropped one.
        void drop() noexcept override {
            std::unique_lock lock(of_->mutex);
            while (task_node* next = of_->waiting.pop()) {
                lock.unlock();
                next->drop();
                lock.lock();
            }
            of_->busy = false;
            lock.unlock();
            delete this;
        }

    private:
        std::shared_ptr<line> of_;
    };

    std::shared_ptr<line> line_;
};

}  // namespace tidegate::detail
