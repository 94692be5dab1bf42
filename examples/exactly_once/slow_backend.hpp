// A state back end whose batches take longer, as a distant store's would.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/sleep.hpp>

namespace exactly_once {

template <tidegate::timer_executor Timers>
struct slow_backend {
    /// The batch takes effect at once, and so in order. Only its answer is late.
    [[nodiscard]] tidegate::future<tidegate::state_batch> apply(
        tidegate::state_batch accesses) const {
        auto answer = inner.apply(std::move(accesses));
        return tidegate::sleep_for(timers, latency)
            .then(tidegate::inline_executor{},
                  [answer = std::move(answer)]() mutable { return std::move(answer); });
    }

    [[nodiscard]] tidegate::future<void> check(tidegate::checkpoint_id id,
                                               tidegate::key_group_range groups,
                                               std::vector<tidegate::saved_state> saved,
                                               const tidegate::snapshot_location& where) const {
        return inner.check(id, groups, std::move(saved), where);
    }

    [[nodiscard]] bool restore_only_reads() const { return inner.restore_only_reads(); }

    [[nodiscard]] tidegate::future<void> restore(tidegate::checkpoint_id id,
                                                 tidegate::key_group_range groups,
                                                 std::vector<tidegate::saved_state> saved,
                                                 const tidegate::snapshot_location& where) const {
        return inner.restore(id, groups, std::move(saved), where);
    }

    [[nodiscard]] tidegate::future<tidegate::saved_state> snapshot(
        tidegate::checkpoint_id id, const tidegate::snapshot_location& where) const {
        return inner.snapshot(id, where);
    }

    void completed(tidegate::checkpoint_id id, tidegate::checkpoint_id oldest_kept) const {
        inner.completed(id, oldest_kept);
    }
    void aborted(tidegate::checkpoint_id id) const { inner.aborted(id); }

    [[nodiscard]] tidegate::future<tidegate::state_page> scan(std::string cursor) const {
        return inner.scan(std::move(cursor));
    }

    void limit_memory(std::size_t bytes) const { inner.try_limit_memory(bytes); }
    [[nodiscard]] std::size_t most_in_a_job() const { return inner.most_in_a_job(); }

    tidegate::any_state_backend inner;
    Timers timers;
    tidegate::duration latency;
};

}  // namespace exactly_once
