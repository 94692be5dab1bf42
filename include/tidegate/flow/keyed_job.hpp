// The flow with one source, one keyed stage and one output of bytes, given as three objects.
//
//     tidegate::keyed_job job{click_source{}, count_by_page{}, tidegate::output_file{"counts.txt"},
//                             {home.get_executor(), workers.get_executor(), io.get_executor(),
//                              tidegate::local_file_system{}, "checkpoints"}};
//     const tidegate::job_summary done = home.run_until(job.run());
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <tidegate/checkpoint/output.hpp>
#include <tidegate/flow/detail/engine.hpp>
#include <tidegate/flow/detail/typed/job_plan.hpp>
#include <tidegate/flow/job_logic.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate {

/// A source feeds keyed subtasks over bounded channels, and a sink merges what they emit into an
/// output that is committed with each checkpoint.
///
/// The output is that of one record at a time, in the source's order, with each watermark firing
/// its timers by time and then by key. It does not depend on the number of subtasks or on timing.
///
/// Thread safety: `run()` on its home, and the rest on any thread.
/// Blocking: never.
/// Lifetime: destruction cancels and does not wait. Once the future of `run()` has settled, the job
/// calls neither its source, its logic nor its output again, unless an executor has closed.
class keyed_job {
public:
    /// Throws `errc::invalid_argument` if an option is out of range. Nothing is touched until
    /// `run`.
    template <class Source, class Logic, class Output>
    keyed_job(Source source, Logic logic, Output output, job_environment environment,
              job_options options = {}) {
        static_assert(
            has_job_types<Logic>,
            "tidegate::keyed_job: Logic must name the types `key`, `record` and `state`. "
            "Each needs a codec, as TIDEGATE_FIELDS(a, b) gives a struct, and the key needs <.");
        static_assert(job_logic<Logic>,
                      "tidegate::keyed_job: Logic must be copyable and have "
                      "on_record(tidegate::job_task<key, state>&, record).");
        static_assert(job_source<Source, Logic>,
                      "tidegate::keyed_job: Source must be movable and have bool "
                      "read(tidegate::job_input<key, record>&, std::stop_token), std::string "
                      "position() and resume(std::string_view).");
        static_assert(
            committed_output<Output>,
            "tidegate::keyed_job: Output must have prepare(bytes) and commit(pending), as "
            "tidegate::output_file has.");
        if constexpr (job_logic<Logic> && job_source<Source, Logic> && committed_output<Output>) {
            detail::flow_plan plan;
            detail::make_job_plan(plan, source, logic, output, options.header);
            job_ = detail::engine<>::make_job(plan, std::move(environment), std::move(options));
        }
    }

    keyed_job(const keyed_job&) = delete;
    keyed_job& operator=(const keyed_job&) = delete;

    ~keyed_job() { cancel(); }

    /// Takes over the checkpoint directory, resumes from its latest whole checkpoint if it has one,
    /// and runs to the end of the source. Call it once. It first checks the settings, the shapes of
    /// the logic's types, the state, the output and the source, and changes nothing if one is
    /// wrong.
    ///
    /// A failure of the logic ends the job with a `stage_error`. A failure of the source ends it
    /// once what the source gave in earlier reads is finished and committed.
    future<job_summary> run() { return job_->run(); }

    /// Stops reading, finishes what was read, and ends with a checkpoint to resume from. The
    /// timeout is that of `dataflow::close`.
    void close() noexcept { job_->close(std::nullopt); }
    void close(duration timeout) noexcept { job_->close(timeout); }

    /// Asks the running calls to stop, and ends as soon as they have, with `errc::cancelled` and no
    /// further checkpoint.
    void cancel() noexcept { job_->cancel(); }

    /// Takes a checkpoint and makes a savepoint of it, while the job goes on. Any thread may call
    /// it. The future gives the checkpoint's id, and its failure does not end the job.
    template <class = detail::on_use>
    future<checkpoint_id> save(saved_point to) {
        return job_->save(std::move(to));
    }

    [[nodiscard]] job_status status() const { return job_->status(); }

private:
    std::shared_ptr<detail::job_handle> job_;
};

}  // namespace tidegate
