// A source that waits for input holds a thread of `io`. If it holds the only one, no checkpoint
// could be written. So a storage task that `io` has not started in time goes to the workers.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

template <class = on_use>
class storage_executor {
public:
    /// `is_held` is called on the home, and says whether a source is what keeps `io` busy.
    storage_executor(const job_environment& places, std::function<bool()> is_held)
        : shared_(std::make_shared<shared>(places, std::move(is_held))) {}

    void execute(task work) const {
        const auto pending = std::make_shared<claim>(std::move(work));
        offer_later(shared_, pending, shared_->was_held ? later_patience : first_patience);
        shared_->io.execute([pending] { pending->run(); });
    }

private:
    static constexpr duration first_patience = std::chrono::milliseconds(100);
    static constexpr duration later_patience = std::chrono::milliseconds(1);

    struct shared {
        shared(const job_environment& places, std::function<bool()> held)
            : home(places.home), workers(places.workers), io(places.io), is_held(std::move(held)) {}

        const mailbox_executor home;
        const any_executor workers;
        const any_executor io;
        const std::function<bool()> is_held;
        std::atomic<bool> was_held = false;
    };

    /// Runs its task for the first who asks. If `io` drops the claim, the task is dropped.
    class claim {
    public:
        explicit claim(task work) : work_(work.release()) {}
        ~claim() { alarm_.cancel(); }

        void run() {
            std::unique_lock lock(mutex_);
            task work = std::move(work_);
            is_taken_ = true;
            alarm_.cancel();
            lock.unlock();
            if (work) work();
        }

        void set_alarm(const timer& alarm) {
            const std::lock_guard lock(mutex_);
            alarm_ = alarm;
            if (is_taken_) alarm_.cancel();
        }

    private:
        std::mutex mutex_;
        task work_;
        timer alarm_;
        bool is_taken_ = false;
    };

    static void offer_later(const std::shared_ptr<shared>& to, const std::shared_ptr<claim>& work,
                            duration patience) {
        auto offer = [to, weak = std::weak_ptr(work)] {
            const std::shared_ptr<claim> pending = weak.lock();
            if (!pending) return;
            // A source may still take the thread, from its place in the queue before this task.
            if (!to->is_held()) return offer_later(to, pending, first_patience);
            to->was_held = true;
            to->workers.execute([pending] { pending->run(); });
        };
        work->set_alarm(to->home.execute_at(to->home.now() + patience, std::move(offer)));
    }

    std::shared_ptr<shared> shared_;
};

}  // namespace tidegate::detail
