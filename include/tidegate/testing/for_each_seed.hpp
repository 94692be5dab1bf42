// One seed gives one order of tasks, and a bug may show in one order of thousands. This runs a test
// under one seed after another, and names the seed that fails.
//
//     tidegate::for_each_seed(200, [](tidegate::seeded_scheduler& scheduler) {
//         auto rows = tidegate::spawn(scheduler.make_pool(), count_rows());
//         if (scheduler.run_until(std::move(rows)) != 42) throw std::logic_error("rows were lost");
//     });
#pragma once

#include <cstdint>
#include <string_view>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/testing/detail/seed_loop.hpp>
#include <tidegate/testing/seeded_scheduler.hpp>

namespace tidegate {

/// Calls `test` with a new scheduler for each seed from 0 to `count - 1`. The first to throw ends
/// it, with a `seed_failure`.
///
/// `TIDEGATE_SEEDS=17` or `TIDEGATE_SEEDS=0-99999` in the environment chooses other seeds, and
/// `TIDEGATE_TRACE=1` prints the trace to stderr.
template <class = detail::on_use>
void for_each_seed(std::uint64_t count, const callback<void(seeded_scheduler&)>& test,
                   scheduler_options options = {}) {
    detail::require_positive(count, "for_each_seed: the number of seeds");
    const std::string_view chosen = detail::environment_variable("TIDEGATE_SEEDS");
    const auto seeds =
        chosen.empty() ? detail::seed_range{0, count - 1} : detail::parse_seeds(chosen);
    if (!options.trace && detail::environment_variable("TIDEGATE_TRACE") == "1") {
        options.trace = detail::print_line;
    }
    for (std::uint64_t seed = seeds.first;; ++seed) {
        seeded_scheduler scheduler(seed, options);
        detail::try_seed(scheduler, test);
        if (seed == seeds.last) return;
    }
}

}  // namespace tidegate
