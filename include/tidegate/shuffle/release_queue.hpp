// The release notices that are owed, in a lane for each holder so that a slow one delays no other.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/shuffle/job_accounts.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>

namespace tidegate::detail {

class release_queue {
public:
    struct batch {
        job_id job;
        release_notice notice;
        bool is_excused = false;  // its holder was lost under it, so a failure means nothing
    };
    using handle = std::list<batch>::iterator;

    release_queue(job_accounts& accounts, std::size_t max_batch, std::size_t max_in_flight)
        : accounts_(accounts), max_batch_(max_batch), max_in_flight_(max_in_flight) {}

    void add(partition_descriptor&& partition, release_cause cause) {
        lane& to = lanes_[partition.holder];
        const job_id job = partition.id.job;
        if (to.queued.empty() || !has_room(to.queued.back(), job, cause)) {
            to.queued.push_back({job, {cause, partition.holder, {}}});
            accounts_.open(job);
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
            lane& from = lanes_.at(holder);
            while (!from.queued.empty() && from.sent.size() < max_in_flight_) {
                sendable.push_back(from.queued.begin());
                from.sent.splice(from.sent.end(), from.queued, from.queued.begin());
            }
        }
        return sendable;
    }

    void remove(handle sent) {
        const auto found = lanes_.find(sent->notice.holder);
        lane& from = found->second;
        from.owed -= sent->notice.partitions.size();
        owed_ -= sent->notice.partitions.size();
        from.sent.erase(sent);
        if (from.owed == 0) return (void)lanes_.erase(found);
        touched_.push_back(found->first);
    }

    /// What was owed for a worker that is lost is from now on told as that.
    void lose_holder(worker_id worker) noexcept {
        const auto found = lanes_.find(worker);
        if (found == lanes_.end()) return;
        for (batch& each : found->second.queued) each.notice.cause = release_cause::holder_lost;
        for (batch& each : found->second.sent) {
            each.is_excused = true;
            each.notice.cause = release_cause::holder_lost;
        }
    }

    [[nodiscard]] std::size_t owed() const noexcept { return owed_; }
    [[nodiscard]] bool owes(worker_id worker) const { return lanes_.contains(worker); }

    [[nodiscard]] std::map<std::optional<worker_id>, std::size_t> owed_by_holder() const {
        std::map<std::optional<worker_id>, std::size_t> counts;
        for (const auto& [holder, each] : lanes_) counts[holder] = each.owed;
        return counts;
    }

private:
    struct lane {
        std::list<batch> queued;
        std::list<batch> sent;
        std::size_t owed = 0;
    };

    [[nodiscard]] bool has_room(const batch& last, job_id job, release_cause cause) const noexcept {
        return last.job == job && last.notice.cause == cause &&
               last.notice.partitions.size() < max_batch_;
    }

    job_accounts& accounts_;
    std::size_t max_batch_;
    std::size_t max_in_flight_;
    std::size_t owed_ = 0;
    std::map<std::optional<worker_id>, lane> lanes_;
    std::vector<std::optional<worker_id>> touched_;
};

}  // namespace tidegate::detail
