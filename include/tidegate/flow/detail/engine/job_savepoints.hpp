// What a job does about savepoints at each step of its life.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/job_start.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor.
template <class = on_use>
class job_savepoints {
public:
    explicit job_savepoints(std::shared_ptr<running_job<>> job) : job_(std::move(job)) {}

    /// Comes before the job looks at its directory.
    lazy<void> prepare(std::shared_ptr<job_start<>> steps) const {
        if (const saved_point& to = job_->control.options.save_to) {
            future<void> checked = to.calls->check_target(site(), to);
            co_await std::move(checked);
        }
        if (const saved_point& from = job_->control.options.start_from) {
            future<void> copied = from.calls->start_from(
                site(), from, std::bind_front(&job_start<>::check_origin, std::move(steps)));
            co_await std::move(copied);
        }
    }

    /// Whether a savepoint waits for a checkpoint to begin.
    [[nodiscard]] bool is_waiting() const { return requests().has_waiting(); }

    void begin_checkpoint() { due_ = requests().take_waiting(); }

    void end_checkpoint(checkpoint_id id) {
        if (due_.empty()) return;
        requests().copy(std::exchange(due_, {}), site(), id,
                        [job = job_] { job->control.notify(); });
    }

    /// Comes after the job's last checkpoint, which also serves the requests that came too late.
    lazy<void> finish(checkpoint_id last) {
        due_ = requests().close();
        end_checkpoint(last);
        co_await wait_for_copies();
        if (const saved_point& to = job_->control.options.save_to) {
            storage_site stopped = site();
            stopped.confirm_writer = job_->store->writer_check();
            future<checkpoint_id> saved = to.calls->save(std::move(stopped), last, to);
            (void)co_await std::move(saved);
        }
    }

    lazy<void> shut_down() {
        for (auto& each : std::exchange(due_, {})) savepoint_requests<>::refuse(each);
        for (auto& each : requests().close()) savepoint_requests<>::refuse(each);
        co_await wait_for_copies();
    }

private:
    [[nodiscard]] savepoint_requests<>& requests() const noexcept { return *job_->savepoints; }

    [[nodiscard]] storage_site site() const {
        const job_environment& places = job_->control.environment;
        return {job_->storage,       places.files,          places.directory,
                places.make_backend, places.store.checksum, job_->control.stop_token(),
                places.copiers};
    }

    lazy<void> wait_for_copies() const {
        const std::function<bool()> have_ended = [this] { return !requests().is_copying(); };
        co_await job_->sleep(have_ended);
    }

    const std::shared_ptr<running_job<>> job_;
    std::vector<savepoint_requests<>::request> due_;  // for the checkpoint under way
};

}  // namespace tidegate::detail
