// The whole of what the typed code knows about the engine, so that the engine can be compiled
// apart.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

class job_handle {
public:
    virtual ~job_handle() = default;
    virtual future<job_summary> run() = 0;
    virtual void close() noexcept = 0;
    virtual void cancel() noexcept = 0;
    virtual future<checkpoint_id> save(saved_point to) = 0;
    [[nodiscard]] virtual job_status status() const = 0;
};

/// Lets any thread close or cancel a job, even while the job is being made.
class job_slot {
public:
    void set(std::shared_ptr<job_handle> job) {
        std::unique_lock lock(mutex_);
        job_ = std::move(job);
        lock.unlock();
        ask(false, false);
    }

    /// Passes these requests on, and those that came before there was a job.
    void ask(bool to_close, bool to_cancel) noexcept {
        std::unique_lock lock(mutex_);
        to_close = is_closed_ = is_closed_ || to_close;
        to_cancel = is_cancelled_ = is_cancelled_ || to_cancel;
        const std::shared_ptr<job_handle> job = job_;
        lock.unlock();
        if (job && to_cancel) job->cancel();
        if (job && to_close) job->close();
    }

    template <class = on_use>
    future<checkpoint_id> save(saved_point to) {
        std::unique_lock lock(mutex_);
        const std::shared_ptr<job_handle> job = job_;
        lock.unlock();
        if (!job) raise(errc::no_state, "a flow can be saved only once it runs");
        return job->save(std::move(to));
    }

    /// Null until the job is made. Only for the thread that makes the job.
    [[nodiscard]] job_handle* get() const noexcept { return job_.get(); }

private:
    std::mutex mutex_;
    std::shared_ptr<job_handle> job_;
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
