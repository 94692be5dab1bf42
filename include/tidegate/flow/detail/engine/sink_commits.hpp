// Gives the sinks the output of a checkpoint that has been published.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/retries.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor.
template <class = on_use>
class sink_commits {
public:
    sink_commits(std::shared_ptr<running_job<>> job, job_retries<>& retries) noexcept
        : job_(std::move(job)), retries_(retries) {}

    /// Takes an output for each sink, and a position for each split unless the job is new.
    lazy<void> commit(std::vector<pending_output> outputs, std::vector<std::string> positions) {
        has_rows_in_doubt = false;
        for (std::size_t sink = 0; sink < outputs.size(); ++sink) {
            lazy<void> committed = commit_to(sink, std::move(outputs[sink]));
            co_await std::move(committed);
        }
        const std::vector<std::shared_ptr<joint_commit>> joints = note_final(positions);
        for (const std::shared_ptr<joint_commit>& joint : joints) {
            const commit_context context{job_->control.stop_token(), job_->store->writer_check()};
            lazy<void> committed = retries_.call("a transaction has been committing",
                                                 [joint, context] { joint->commit(context); });
            co_await std::move(committed);
        }
    }

    lazy<void> flush() {
        if (std::exchange(flush_at_, time_point::max()) == time_point::max()) co_return;
        lazy<void> flushed = retries_.call("the sinks have been flushing", [job = job_] {
            for (const sink_plan& each : job->control.plan.sinks) each.writer->flush();
        });
        co_await std::move(flushed);
    }

    /// Waits as `running_job::until` does, and flushes the sinks whenever that is due.
    lazy<void> flush_until(const std::function<bool()>& condition, time_point deadline) {
        do {
            co_await job_->until(condition, std::min(deadline, flush_at_));
            if (now() >= flush_at_) co_await flush();
        } while (!condition() && now() < deadline);
    }

    bool has_rows_in_doubt = false;  // see joint_commit

private:
    [[nodiscard]] const flow_plan& plan() const noexcept { return job_->control.plan; }
    [[nodiscard]] time_point now() const noexcept { return job_->home().now(); }

    lazy<void> commit_to(std::size_t sink, pending_output output) {
        const sink_writer& writer = *plan().sinks[sink].writer;
        flush_at_ = std::min(flush_at_, deadline_after(now(), writer.flush_after));
        has_rows_in_doubt = has_rows_in_doubt || (writer.joint && !output.bytes.empty());
        return retries_.call(
            title_of(part_role::sink, plan().sinks[sink].name) + " has been committing",
            [job = job_, sink, shared = std::make_shared<const pending_output>(std::move(output))] {
                job->control.plan.sinks[sink].writer->commit(*shared);
            });
    }

    /// Returns the joints of the splits and the sinks, each once.
    [[nodiscard]] std::vector<std::shared_ptr<joint_commit>> note_final(
        const std::vector<std::string>& positions) const {
        std::vector<std::shared_ptr<joint_commit>> joints;
        const auto add = [&](const std::shared_ptr<joint_commit>& joint) {
            if (joint && std::find(joints.begin(), joints.end(), joint) == joints.end())
                joints.push_back(joint);
        };
        std::size_t number = 0;
        for (const source_plan& source : plan().sources) {
            for (const auto& split : source.splits) {
                if (!positions.empty()) split->note_final(positions[number++]);
                add(split->joint);
            }
        }
        for (const sink_plan& each : plan().sinks) add(each.writer->joint);
        return joints;
    }

    const std::shared_ptr<running_job<>> job_;
    job_retries<>& retries_;
    time_point flush_at_ = time_point::max();
};

}  // namespace tidegate::detail
