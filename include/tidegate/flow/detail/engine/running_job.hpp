// All that a job has while it runs. Each task of the job holds it, and the last task frees it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/flow/detail/engine/network.hpp>
#include <tidegate/flow/detail/engine/savepoint_requests.hpp>
#include <tidegate/flow/detail/engine/storage_executor.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/sleep.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor, except that any thread may use `control`.
template <class = on_use>
class running_job {
public:
    running_job(flow_plan plan, job_environment environment, job_options options)
        : control(std::move(plan), std::move(environment), std::move(options)),
          storage(control.environment.io) {}

    [[nodiscard]] const mailbox_executor& home() const noexcept { return control.environment.home; }

    /// Waits for `condition` or the deadline. The wait is a timer even with no deadline, so that
    /// closing the home ends it.
    lazy<void> sleep(std::function<bool()> condition, time_point deadline = time_point::max()) {
        for (;;) {
            const std::stop_token alarm = control.set_alarm();
            if (condition() || home().now() >= deadline) co_return;
            future<result<void>> woken = settled(sleep_until(home(), deadline, alarm));
            const result<void> how = co_await std::move(woken);
            if (!how && !is_cancellation(how.failure())) rethrow(how.failure());
        }
    }

    /// The same, but throws as soon as the job has failed.
    lazy<void> until(std::function<bool()> condition, time_point deadline = time_point::max()) {
        const std::function<bool()> either = [&] { return control.is_stopped() || condition(); };
        co_await sleep(either, deadline);
        check_is_running();
    }

    void check_is_running() {
        if (control.is_stopped()) rethrow(control.first_failure());
    }

    static std::shared_ptr<running_job> make(flow_plan plan, job_environment environment,
                                             job_options options) {
        auto job = std::make_shared<running_job>(std::move(plan), std::move(environment),
                                                 std::move(options));
        job->control.owner = job;
        job->storage = job->make_storage_executor();
        const job_environment& places = job->control.environment;
        job->store.emplace(job->storage, places.files, places.directory,
                           job->savepoints->keeping_copies(places.store));
        return job;
    }

    job_control<> control;
    any_executor storage;
    std::optional<checkpoint_store> store;
    const std::shared_ptr<savepoint_requests<>> savepoints =
        std::make_shared<savepoint_requests<>>();
    job_state<> state{control};
    std::unique_ptr<job_network<>> network;

private:
    any_executor make_storage_executor() {
        bool may_wait = false;
        for (const source_plan& source : control.plan.sources) {
            for (const auto& split : source.splits) may_wait = may_wait || !split->never_waits;
        }
        if (control.environment.reads || !may_wait) return control.environment.io;
        return storage_executor<>(control.environment, [this, owner = control.owner] {
            const std::shared_ptr<void> alive = owner.lock();
            return alive && is_io_held();
        });
    }

    bool is_io_held() {
        const auto source = network ? network->sources.waiting_source() : std::nullopt;
        if (source && control.environment.make_backend && !std::exchange(has_warned_, true)) {
            report_notice(
                errc::would_deadlock,
                "source \"" + *source + "\" is waiting on io, which has no thread left. If the " +
                    "state back end uses io too, checkpoints wait with it. Give io another " +
                    "thread, or give the job `reads`");
        }
        return source.has_value();
    }

    bool has_warned_ = false;
};

}  // namespace tidegate::detail
