// The release notices that the service has yet to acknowledge. Each holder has a queue of its own,
// so that a slow holder delays no other.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/shuffle/detail/pending_calls.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>

namespace tidegate::detail {

template <class = on_use>
class release_queue {
public:
    struct batch {
        job_id job;
        release_notice notice;
        bool is_holder_lost = false;  // since the batch was sent, so a failure means nothing
    };
    using handle = std::list<batch>::iterator;

    release_queue(pending_calls<>& calls, std::size_t max_batch, std::size_t max_in_flight)
        : calls_(calls), max_batch_(max_batch), max_in_flight_(max_in_flight) {}

    void add(partition_descriptor&& partition, release_cause cause) {
        holder_queue& to = queues_[partition.holder];
        const job_id job = partition.id.job;
        if (to.queued.empty() || !has_room(to.queued.back(), job, cause)) {
            to.queued.push_back({job, {cause, partition.holder, {}}});
            calls_.begin_call(job);
            touched_.push_back(partition.holder);
        }
        to.queued.back().notice.partitions.push_back(std::move(partition));
        ++to.owed;
        ++owed_;
    }

    /// The batches that may be sent now. Each must come back through `remove`.
    std::vector<handle> take_sendable() {
        std::vector<handle> sendable;
        for (const auto& holder : std::exchange(touched_, {})) {
            holder_queue& from = queues_.at(holder);
            while (!from.queued.empty() && from.sent.size() < max_in_flight_) {
                sendable.push_back(from.queued.begin());
                from.sent.splice(from.sent.end(), from.queued, from.queued.begin());
            }
        }
        return sendable;
    }

    void remove(handle sent) {
        const auto found = queues_.find(sent->notice.holder);
        holder_queue& from = found->second;
        from.owed -= sent->notice.partitions.size();
        owed_ -= sent->notice.partitions.size();
        from.sent.erase(sent);
        if (from.owed == 0) return (void)queues_.erase(found);
        touched_.push_back(found->first);
    }

    /// Changes the cause of the worker's notices to `holder_lost`.
    void lose_holder(worker_id worker) noexcept {
        const auto found = queues_.find(worker);
        if (found == queues_.end()) return;
        for (batch& each : found->second.queued) each.notice.cause = release_cause::holder_lost;
        for (batch& each : found->second.sent) {
            each.is_holder_lost = true;
            each.notice.cause = release_cause::holder_lost;
        }
    }

    [[nodiscard]] std::size_t owed() const noexcept { return owed_; }
    [[nodiscard]] bool owes(worker_id worker) const { return queues_.contains(worker); }

    [[nodiscard]] std::map<std::optional<worker_id>, std::size_t> owed_by_holder() const {
        std::map<std::optional<worker_id>, std::size_t> counts;
        for (const auto& [holder, each] : queues_) counts[holder] = each.owed;
        return counts;
    }

private:
    struct holder_queue {
        std::list<batch> queued;
        std::list<batch> sent;
        std::size_t owed = 0;
    };

    [[nodiscard]] bool has_room(const batch& last, job_id job, release_cause cause) const noexcept {
        return last.job == job && last.notice.cause == cause &&
               last.notice.partitions.size() < max_batch_;
    }

    pending_calls<>& calls_;
    std::size_t max_batch_;
    std::size_t max_in_flight_;
    std::size_t owed_ = 0;
    std::map<std::optional<worker_id>, holder_queue> queues_;
    std::vector<std::optional<worker_id>> touched_;
};

}  // namespace tidegate::detail
