// Logic that waits emits in whatever order its calls end. Its results stay here until nothing
// earlier can come, and then leave in the order of their stamps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/stage_core.hpp>

namespace tidegate::detail {

template <class = on_use>
class held_results {
public:
    /// Has a stream for each of the first `count` of `ports`.
    held_results(const std::vector<rows>& ports, std::size_t count) {
        for (std::size_t port = 0; port < count; ++port) {
            streams.emplace_back(ports[port].values.type());
            spare_.emplace_back(ports[port].values.type());
        }
    }

    [[nodiscard]] std::size_t size() const noexcept {
        std::size_t total = 0;
        for (const rows& each : streams) total += each.values.size();
        return total;
    }

    /// Moves everything to `ports`, if the calls have ended in the order in which they began.
    void release_all(std::vector<rows>& ports) noexcept {
        for (std::size_t port = 0; port < streams.size(); ++port) {
            std::swap(streams[port], ports[port]);
        }
    }

    /// Moves the results below `frontier` to `ports`. The rest go on to use `stage.timer_keys`, and
    /// the keys of the released ones are returned.
    std::vector<timer_key::ref> release(const stamp& frontier, stage_core& stage,
                                        std::vector<rows>& ports) {
        std::vector<timer_key::ref> keys = std::exchange(stage.timer_keys, {});
        for (std::size_t port = 0; port < streams.size(); ++port) {
            rows& all = streams[port];
            list_singly(all);
            std::stable_sort(results_.begin(), results_.end(), [&](const auto& a, const auto& b) {
                return stage.order(a.at, keys, b.at, keys);
            });
            for (result each : results_) {
                const bool stays = !(each.at < frontier);
                if (stays && stage.order.counts_keys(each.at)) {
                    stage.timer_keys.push_back(keys[each.at.order]->share());
                    each.at.order = stage.timer_keys.size() - 1;
                }
                (stays ? spare_ : ports)[port].append_moved(each.at, all.times[each.index],
                                                            all.values.at(each.index));
            }
            all.clear();
            std::swap(all, spare_[port]);
        }
        return keys;
    }

    std::vector<rows> streams;

private:
    struct result {
        stamp at;
        std::size_t index;
    };

    void list_singly(const rows& all) {
        results_.clear();
        for (const row_run& run : all.runs) {
            stamp at = run.first;
            for (std::size_t index = run.begin; index < run.end; ++index, at.cause += run.step) {
                results_.push_back({at, index});
            }
        }
    }

    std::vector<rows> spare_;
    std::vector<result> results_;
};

}  // namespace tidegate::detail
