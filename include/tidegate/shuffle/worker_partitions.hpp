// The worker's side of a local shuffle: which partitions it holds, and for which jobs.
//
//     tidegate::worker_partitions held{io, files, "partitions"};
//     held.begin(input.id);
//     tidegate::partition_writer{files, held.locate(input), 1}.commit();
//     main.run_until(held.finish(input.id));
//     main.run_until(held.serve(request));  // when the coordinator releases or promotes it
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/confined.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/shuffle/detail/remove_each.hpp>
#include <tidegate/shuffle/partition_file.hpp>
#include <tidegate/shuffle/worker_request.hpp>

namespace tidegate {

/// The partitions that one worker holds for a `local_shuffle`.
///
/// Every request may come twice. Files are removed on `io`, and a future is ready when they are.
///
/// Thread safety: the thread that constructed it. Blocking: never.
/// Lifetime: destruction removes no file, and removals under way go on.
class worker_partitions {
public:
    worker_partitions(any_executor io, any_file_system files, std::string directory)
        : io_(std::move(io)), files_(std::move(files)), directory_(std::move(directory)) {}

    /// Where a `partition_writer` or `partition_reader` on this worker finds the partition.
    [[nodiscard]] partition_descriptor locate(partition_descriptor partition) const {
        partition.location = detail::partition_path(directory_, partition.id);
        return partition;
    }

    /// Call before the producer runs.
    template <class = detail::on_use>
    void begin(const partition_id& id) {
        held_->of_jobs.try_emplace(id, false);
    }

    /// Call once the file is committed. If it was released meanwhile, it is removed now.
    template <class = detail::on_use>
    future<void> finish(const partition_id& id) {
        const auto found = held_->of_jobs.find(id);
        if (found == held_->of_jobs.end()) return release({id});
        found->second = true;
        return make_ready_future();
    }

    /// A promotion moves all of its partitions or, with `errc::partition_lost`, none.
    template <class = detail::on_use>
    future<void> serve(const worker_request& request) {
        return request.promote_to ? promote(request.partitions) : release(request.partitions);
    }

    /// Unknown partitions are removed too, so a removal that failed can be asked for again.
    template <class = detail::on_use>
    future<void> release(const std::vector<partition_id>& ids) {
        std::vector<std::string> paths;
        for (const partition_id& id : ids) {
            held_->of_jobs.erase(id);
            held_->promoted.erase(id);
            paths.push_back(detail::partition_path(directory_, id));
        }
        return async(
            io_, [files = files_, paths = std::move(paths)] { detail::remove_each(files, paths); });
    }

    /// For when a job's coordinator is lost. What it had promoted stays.
    template <class = detail::on_use>
    future<void> release_job(job_id job) {
        std::vector<partition_id> ids;
        for (auto each = held_->of_jobs.lower_bound({job});
             each != held_->of_jobs.end() && each->first.job == job; ++each) {
            ids.push_back(each->first);
        }
        return release(ids);
    }

    /// Whether the job still needs this worker for a partition.
    [[nodiscard]] bool holds(job_id job) const {
        const auto first = held_->of_jobs.lower_bound({job});
        return first != held_->of_jobs.end() && first->first.job == job;
    }

    /// The whole report for `partition_tracker::report_promoted`.
    template <class = detail::on_use>
    [[nodiscard]] std::vector<partition_id> promoted() const {
        return {held_->promoted.begin(), held_->promoted.end()};
    }

private:
    struct holdings {
        std::map<partition_id, bool> of_jobs;  // true once finished
        std::set<partition_id> promoted;
    };

    template <class = detail::on_use>
    future<void> promote(const std::vector<partition_id>& ids) {
        for (const partition_id& id : ids) {
            const auto found = held_->of_jobs.find(id);
            if (found != held_->of_jobs.end() ? found->second : held_->promoted.contains(id)) {
                continue;
            }
            return make_failed_future(partition_error(id, "its worker has no finished copy"));
        }
        for (const partition_id& id : ids) {
            held_->of_jobs.erase(id);
            held_->promoted.insert(id);
        }
        return make_ready_future();
    }

    any_executor io_;
    any_file_system files_;
    std::string directory_;
    confined<holdings> held_;
};

}  // namespace tidegate
