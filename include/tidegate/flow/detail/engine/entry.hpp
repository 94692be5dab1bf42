// Defines what job_handle.hpp declares. It is the only way into the engine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include <tidegate/executor/mailbox.hpp>
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/detail/engine/coordinator.hpp>
#include <tidegate/flow/detail/engine/waiting_subtask.hpp>
#include <tidegate/flow/detail/job_handle.hpp>

namespace tidegate::detail {

template <class = on_use>
class engine_job final : public job_handle {
public:
    explicit engine_job(std::shared_ptr<running_job<>> job)
        : home_(job->home().owner()), life_(std::make_shared<coordinator<>>(std::move(job))) {}

    future<job_summary> run() override {
        check_is_home();
        if (std::exchange(has_run_, true)) {
            raise(errc::no_state, "a job runs once; make another one to resume");
        }
        life_->enter(job_phase::restoring);
        return spawn(life_->job->home(), coordinator<>::run(life_));
    }

    void close(std::optional<duration> timeout) noexcept override {
        job_control<>& control = life_->job->control;
        control.close(timeout.value_or(control.options.close_timeout));
    }

    void cancel() noexcept override {
        life_->job->control.fail(stock_failure<errc::cancelled>());
        life_->job->store->cancel();
    }

    future<checkpoint_id> save(saved_point to) override {
        future<checkpoint_id> saved = life_->job->savepoints->ask(std::move(to));
        life_->job->control.notify();
        return saved;
    }

    [[nodiscard]] job_status status() const override { return life_->watch->monitor.status(); }
    [[nodiscard]] const flow_plan& plan() const noexcept override {
        return life_->job->control.plan;
    }

private:
    void check_is_home() const {
        if (home_.running_in_this_thread()) return;
        raise(errc::wrong_thread, "a job belongs to its home; hop there first with async(home, f)");
    }

    thread_owner home_;
    std::shared_ptr<coordinator<>> life_;
    bool has_run_ = false;
};

template <class Use>
std::shared_ptr<job_handle> engine<Use>::make_job(flow_plan& plan, job_environment environment,
                                                  job_options options) {
    plan.check_is_open();
    options = plan_check<>::checked(plan, std::move(options));
    plan.has_run = true;
    return std::make_shared<engine_job<>>(
        running_job<>::make(std::move(plan), std::move(environment), std::move(options)));
}

template <class Use>
const subtask_maker* engine<Use>::waiting_subtasks() {
    static constexpr subtask_maker maker{&make_subtask<waiting_subtask<Use>>};
    return &maker;
}

template <class Use>
job_summary engine<Use>::run_on_own_threads(flow_plan& plan, job_slot& job,
                                            const std::string& directory, job_options options) {
    std::size_t waiting_splits = 0;
    for (const source_plan& source : plan.sources) {
        for (const auto& split : source.splits)
            waiting_splits += split && !split->never_waits ? 1U : 0U;
    }
    mailbox home;
    const thread_pool workers(std::max(1U, std::thread::hardware_concurrency()));
    const thread_pool io(2, sleep_at_once{});
    const thread_pool reads(std::max<std::size_t>(waiting_splits, 1), sleep_at_once{});
    job.set(make_job(plan,
                     {.home = home.get_executor(),
                      .workers = workers.get_executor(),
                      .io = io.get_executor(),
                      .files = local_file_system{},
                      .directory = directory,
                      .reads = reads.get_executor()},
                     std::move(options)));
    return home.run_until(job.get()->run());
}

}  // namespace tidegate::detail
