// A back end that a job must treat as it does a server's: through a cache, and with trips.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>

namespace test {

struct distant_options {
    std::uint64_t inline_below = 0;
    std::size_t most_in_a_job = tidegate::max_key_groups;
    /// Whether a snapshot builds on the files of the last checkpoint.
    bool is_incremental = false;
    // Each may throw or block.
    std::function<void()> on_trip{};
    std::function<void()> on_completed{};
    std::function<void()> on_check{};
};

/// Each batch makes a trip to an executor.
class distant_backend : tidegate::memory_backend {
public:
    distant_backend(const tidegate::any_executor& io, tidegate::any_executor trips,
                    distant_options options = {})
        : memory_backend(io, {options.inline_below}),
          trips_(std::move(trips)),
          options_(std::move(options)) {}

    using memory_backend::aborted;
    using memory_backend::scan;
    using memory_backend::snapshot;

    [[nodiscard]] std::size_t most_in_a_job() const { return options_.most_in_a_job; }

    tidegate::future<void> check(tidegate::checkpoint_id /*id*/,
                                 tidegate::key_group_range /*groups*/,
                                 const std::vector<tidegate::saved_state>& /*saved*/,
                                 const tidegate::snapshot_location& /*where*/) const {
        if (options_.on_check) options_.on_check();
        return tidegate::make_ready_future();
    }

    tidegate::future<void> restore(tidegate::checkpoint_id id, tidegate::key_group_range groups,
                                   std::vector<tidegate::saved_state> saved,
                                   const tidegate::snapshot_location& where) {
        if (!where.confirm_writer) throw std::logic_error("a distant store could not be fenced");
        return memory_backend::restore(id, groups, std::move(saved), where);
    }

    void completed(tidegate::checkpoint_id id, tidegate::checkpoint_id oldest_kept) {
        if (options_.on_completed) options_.on_completed();
        if (options_.is_incremental) memory_backend::completed(id, oldest_kept);
    }

    tidegate::future<tidegate::state_batch> apply(tidegate::state_batch accesses) {
        return memory_backend::apply(std::move(accesses))
            .then(trips_, [on_trip = options_.on_trip](tidegate::state_batch served) {
                if (on_trip) on_trip();
                return served;
            });
    }

private:
    tidegate::any_executor trips_;
    distant_options options_;
};

}  // namespace test
