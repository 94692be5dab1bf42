// The whole of what the typed code knows about the engine, so that the engine can be compiled
// apart.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

class job_handle {
public:
    virtual ~job_handle() = default;
    virtual future<job_summary> run() = 0;
    virtual void close(std::optional<duration> timeout) noexcept = 0;
    virtual void cancel() noexcept = 0;
    virtual future<checkpoint_id> save(saved_point to) = 0;
    [[nodiscard]] virtual job_status status() const = 0;
    /// Only its names and its graph are there throughout.
    [[nodiscard]] virtual const flow_plan& plan() const noexcept = 0;
};

/// Lets any thread reach a job, and close or cancel it even while the job is being made.
class job_slot {
public:
    void set(std::shared_ptr<job_handle> job) {
        std::unique_lock lock(mutex_);
        job_ = std::move(job);
        pass_on(lock);
    }

    void close(std::optional<duration> timeout) noexcept {
        std::unique_lock lock(mutex_);
        is_closed_ = true;
        timeout_ = timeout;
        pass_on(lock);
    }

    void cancel() noexcept {
        std::unique_lock lock(mutex_);
        is_cancelled_ = true;
        pass_on(lock);
    }

    /// Null until the job is made.
    [[nodiscard]] job_handle* get() const noexcept {
        const std::lock_guard lock(mutex_);
        return job_.get();
    }

private:
    void pass_on(std::unique_lock<std::mutex>& lock) noexcept {
        const std::shared_ptr<job_handle> job = job_;
        const bool to_cancel = is_cancelled_;
        const bool to_close = is_closed_;
        const std::optional<duration> timeout = timeout_;
        lock.unlock();
        if (job && to_cancel) job->cancel();
        if (job && to_close) job->close(timeout);
    }

    mutable std::mutex mutex_;
    std::shared_ptr<job_handle> job_;
    std::optional<duration> timeout_;
    bool is_closed_ = false;
    bool is_cancelled_ = false;
};

/// These are defined in engine/entry.hpp.
template <class = on_use>
struct engine {
    /// Throws if the plan or an option is wrong, and otherwise takes the plan's contents.
    static std::shared_ptr<job_handle> make_job(flow_plan& plan, job_environment environment,
                                                job_options options);

    static const subtask_maker* waiting_subtasks();

    /// Sets `job`, and returns once that has ended.
    static job_summary run_on_own_threads(flow_plan& plan, job_slot& job,
                                          const std::string& directory, job_options options);
};

}  // namespace tidegate::detail
