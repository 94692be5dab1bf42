// A job that outgrows one machine. Each process runs the same program, with the same group and the
// same place for checkpoints. A partition's task moves with its state when a process joins or goes.
//
//     const auto build = [](tidegate::kafka_task& task) {
//         task.read("orders").map(to_invoice).write("out", task.sink("invoices"));
//     };
//     tidegate::kafka_job job{{.cluster = {"localhost:9092"}, .group = "totals"}, build};
//     tidegate::run(job, "/shared/checkpoints");
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/job_core.hpp>
#include <tidegate/adapters/kafka/job_status.hpp>
#include <tidegate/adapters/kafka/task.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/files/local_file_system.hpp>

namespace tidegate {

/// This process's part in a job that has one *task* for each partition of the topics that it reads.
///
/// Thread safety: the job's home. `close()`, `cancel()` and destruction may come from any thread.
/// Lifetime: destruction cancels and does not wait. It runs once.
class kafka_job {
public:
    /// `build` is called on the home whenever a task starts in this process, and once beforehand to
    /// check the flow. Throws `errc::invalid_argument` for a wrong option or property.
    template <class Use = detail::on_use>
    kafka_job(kafka_job_options options, callback<void(kafka_task&)> build)
        : settings_(std::make_shared<detail::kafka::settings<Use>>(options.cluster, options.group)),
          options_(std::move(options)),
          build_(std::move(build)) {}

    kafka_job(const kafka_job&) = delete;
    kafka_job& operator=(const kafka_job&) = delete;
    ~kafka_job() { cancel(); }

    /// Runs tasks until the job is closed or fails. The tasks share the executors, and each has a
    /// directory under the environment's. A task blocks a thread of `io` while it commits.
    template <class Use = detail::on_use>
    future<void> run(const job_environment& environment, job_options options = {}) {
        if (core_) detail::raise(errc::no_state, "a kafka_job runs once; make another one");
        const auto made = std::make_shared<detail::kafka::job_core<Use>>(
            options_,
            detail::kafka::job_setup<Use>{
                build_, options_.if_marker_is_lost, environment, std::move(options),
                std::make_shared<detail::kafka::cluster_link<Use>>(settings_)},
            stop_);
        core_ = made;
        return spawn(environment.home, made->run(made));
    }

    /// Ends each task with a checkpoint, and then leaves the group, whose other members take over.
    void close() const noexcept { stop_.close.request_stop(); }

    /// Ends each task with no further checkpoint, and the job with `errc::cancelled`.
    void cancel() const noexcept {
        stop_.cancel.request_stop();
        close();
    }

    /// The tasks that this process has.
    template <class Use = detail::on_use>
    [[nodiscard]] std::vector<kafka_task_status> status() const {
        const detail::kafka::job_core<Use>* const running = core_.get();
        if (running == nullptr) return {};
        if (running->home().running_in_this_thread()) return running->status();
        detail::raise(errc::wrong_thread,
                      "a job belongs to its home; hop there first with async(home, f)");
    }

private:
    std::shared_ptr<const detail::kafka::settings<>> settings_;
    kafka_job_options options_;
    callback<void(kafka_task&)> build_;
    detail::kafka::job_stop stop_;
    std::shared_ptr<detail::kafka::job_core<>> core_;
};

/// Runs this process's part of the job on threads of its own, and blocks until it ends. Every
/// process must reach the same `directory` of `files`.
template <class Use = detail::on_use>
void run(kafka_job& job, const any_file_system& files, const std::string& directory,
         job_options options = {}) {
    mailbox home;
    const thread_pool workers(std::max(1U, std::thread::hardware_concurrency()));
    const thread_pool io(16, sleep_at_once{});
    home.run_until(job.run<Use>(
        {home.get_executor(), workers.get_executor(), io.get_executor(), files, directory},
        std::move(options)));
}

/// The same, with a directory on a disk that the processes share.
template <class Use = detail::on_use>
void run(kafka_job& job, const std::string& directory, job_options options = {}) {
    tidegate::run<Use>(job, local_file_system{}, directory, std::move(options));
}

}  // namespace tidegate
