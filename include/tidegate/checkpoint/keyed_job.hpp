// A stream job whose output has nothing missing and nothing twice, however often it is killed.
#pragma once

#include <memory>
#include <utility>

#include <tidegate/checkpoint/job/coordinator.hpp>
#include <tidegate/checkpoint/job_logic.hpp>
#include <tidegate/checkpoint/job_options.hpp>
#include <tidegate/checkpoint/output.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate {

/// A source feeds keyed subtasks over bounded channels, and a sink merges what they emit into an
/// output that is committed with each checkpoint.
///
/// The output is that of one record at a time, in the source's order, with each watermark firing
/// its timers by time and then by key. It does not depend on the number of subtasks or on timing.
///
/// Thread safety: its home only, but for `cancel()` and destruction.
/// Blocking: never.
/// Lifetime: destruction cancels and does not wait. Once the future of `run()` has settled, the job
/// calls neither its source, its logic nor its output again, unless an executor has closed.
class keyed_job {
public:
    /// Throws `errc::invalid_argument` if an option is out of range. Nothing is touched until
    /// `run`.
    template <class Source, class Logic, class Output>
    keyed_job(Source source, Logic logic, Output output, job_environment environment,
              job_options options = {})
        : home_(environment.home.owner()) {
        static_assert(has_job_types<Logic>,
                      "tidegate::keyed_job: Logic must name the types `key`, `record` and `state`. "
                      "Each needs a codec, as a struct with `fields` has, and the key needs <.");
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
            core_ = std::make_shared<detail::job_coordinator>(
                detail::erase_types(std::move(source), std::move(logic), std::move(output)),
                std::move(environment), std::move(options));
        }
    }

    keyed_job(const keyed_job&) = delete;
    keyed_job& operator=(const keyed_job&) = delete;

    ~keyed_job() { cancel(); }

    /// Takes over the checkpoint directory, resumes from its latest checkpoint if it has one, and
    /// runs to the end of the source. Call it once.
    ///
    /// The first failure of any part ends the job and fails the future. If that part is the source,
    /// what it gave in earlier reads is finished and committed first.
    future<job_summary> run() {
        if (entered().phase != job_phase::created) {
            detail::raise(errc::no_state, "a keyed_job runs once; make another one to resume");
        }
        core_->phase = job_phase::restoring;
        return spawn(core_->home(), detail::job_coordinator::run(core_));
    }

    /// Stops reading, finishes what was read, and ends with a checkpoint to resume from.
    void close() { entered().close(); }

    /// Ends as soon as running work has, with `errc::cancelled` and no further checkpoint.
    void cancel() noexcept { core_->cancel(); }

    [[nodiscard]] job_status status() const { return entered().status(); }

private:
    [[nodiscard]] detail::job_coordinator& entered() const {
        if (!home_.running_in_this_thread()) {
            detail::raise(errc::wrong_thread,
                          "a keyed_job belongs to its home; hop there first with async(home, f)");
        }
        return *core_;
    }

    thread_owner home_;
    std::shared_ptr<detail::job_coordinator> core_;
};

}  // namespace tidegate
