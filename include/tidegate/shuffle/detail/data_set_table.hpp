// The data sets, the workers that hold their partitions, and what those workers last reported.
#pragma once

#include <algorithm>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/shuffle/partition_error.hpp>

namespace tidegate::detail {

struct data_set_entry {
    [[nodiscard]] bool is_available() const noexcept { return !is_busy && !release_reason; }

    /// Without the partitions that went with their workers.
    [[nodiscard]] data_set remains() const {
        data_set left{set.id, {}};
        for (const partition_descriptor& each : set.partitions) {
            if (!each.holder || !lost_holders.contains(*each.holder)) {
                left.partitions.push_back(each);
            }
        }
        return left;
    }

    data_set set;
    bool is_busy = false;               // the service is promoting or releasing it
    std::exception_ptr release_reason;  // why it is to be released
    std::optional<job_id> origin;       // the job that waits for it
    std::set<worker_id> lost_holders;
    std::vector<promise<>> waiters;  // for its release
};

template <class = on_use>
class data_set_table {
public:
    data_set_entry& add(data_set set) {
        for (const partition_descriptor& each : set.partitions) {
            owners_.emplace(each.id, set.id);
            if (each.holder) hosts_[*each.holder][set.id].emplace(each.id, false);
        }
        data_set_entry& entry = sets_[set.id];
        entry.set = std::move(set);
        return entry;
    }

    void erase(data_set_id id) {
        const auto node = sets_.extract(id);
        for (const partition_descriptor& each : node.mapped().set.partitions) {
            owners_.erase(each.id);
            const auto host = each.holder ? hosts_.find(*each.holder) : hosts_.end();
            if (host == hosts_.end()) continue;
            host->second.erase(id);
            if (host->second.empty()) hosts_.erase(host);
        }
    }

    data_set_entry* find(data_set_id id) {
        const auto found = sets_.find(id);
        return found == sets_.end() ? nullptr : &found->second;
    }

    // These three return the data sets that were whole until now.

    std::vector<data_set_id> lose(const partition_id& id, std::string_view cause) {
        const auto owner = owners_.find(id);
        if (owner == owners_.end() || sets_.at(owner->second).release_reason) return {};
        sets_.at(owner->second).release_reason =
            std::make_exception_ptr(partition_error(id, cause));
        return {owner->second};
    }

    std::vector<data_set_id> lose_worker(worker_id worker) {
        std::vector<data_set_id> lost;
        const auto host = hosts_.extract(worker);
        if (!host) return lost;
        for (const auto& [id, partitions] : host.mapped()) {
            sets_.at(id).lost_holders.insert(worker);
            if (!lose(partitions.begin()->first, "its worker is gone").empty()) lost.push_back(id);
        }
        return lost;
    }

    /// Only a partition that an earlier report had can be missed, since a report may have been on
    /// its way during the promotion.
    std::vector<data_set_id> compare_report(worker_id worker, std::vector<partition_id> held) {
        std::vector<data_set_id> lost;
        const auto host = hosts_.find(worker);
        if (host == hosts_.end()) return lost;
        std::ranges::sort(held);
        for (auto& [id, partitions] : host->second) {
            for (auto& [partition, was_reported] : partitions) {
                if (std::ranges::binary_search(held, partition)) {
                    was_reported = true;
                } else if (was_reported && !lose(partition, "its worker dropped it").empty()) {
                    lost.push_back(id);
                }
            }
        }
        return lost;
    }

    [[nodiscard]] bool has_partition(const partition_id& id) const { return owners_.contains(id); }
    [[nodiscard]] bool has_host(worker_id worker) const { return hosts_.contains(worker); }
    [[nodiscard]] std::size_t partitions() const noexcept { return owners_.size(); }

    [[nodiscard]] bool has_job(job_id job) const {
        const auto first = owners_.lower_bound({job});
        return first != owners_.end() && first->first.job == job;
    }

    [[nodiscard]] std::vector<data_set_id> ids() const {
        std::vector<data_set_id> all;
        all.reserve(sets_.size());
        for (const auto& [id, entry] : sets_) all.push_back(id);
        return all;
    }

private:
    using holdings = std::map<partition_id, bool>;  // true once the worker has reported it

    std::map<data_set_id, data_set_entry> sets_;
    std::map<partition_id, data_set_id> owners_;
    std::unordered_map<worker_id, std::map<data_set_id, holdings>> hosts_;
};

}  // namespace tidegate::detail
