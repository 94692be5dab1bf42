// Runs a test under one seed after another, or under those that the environment names.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <string>
#include <string_view>

#include <tidegate/core/to_number.hpp>
#include <tidegate/testing/seeded_scheduler.hpp>

namespace tidegate {
namespace detail {

struct seed_range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
};

inline std::string_view environment_variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

inline seed_range parse_seeds(std::string_view text) {
    const std::size_t dash = text.find('-');
    const auto first = to_number(text.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : to_number(text.substr(dash + 1));
    if (!first || !last || *last < *first) {
        raise(errc::invalid_argument, "TIDEGATE_SEEDS is '" + std::string(text) +
                                          "'; give one seed, as in 17, or a range, as in 0-9999");
    }
    return {*first, *last};
}

inline void print_line(std::string_view line) {
    (void)std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

inline void try_seed(seeded_scheduler& scheduler,
                     const std::function<void(seeded_scheduler&)>& test) {
    try {
        test(scheduler);
    } catch (const seed_failure&) {
        throw;
    } catch (const std::exception& cause) {
        scheduler.throw_if_stuck();
        throw scheduler.failure(cause.what());
    } catch (...) {  // how a test framework ends a test, so it must get this back
        print_line(scheduler.failure("the test threw").what());
        throw;
    }
    scheduler.throw_if_stuck();
}

}  // namespace detail

/// Calls `test` with a new scheduler for each seed from 0 to `count - 1`. The first to throw ends
/// it, with a `seed_failure`.
///
/// `TIDEGATE_SEEDS=17` or `TIDEGATE_SEEDS=0-99999` in the environment chooses other seeds, and
/// `TIDEGATE_TRACE=1` prints the trace to stderr.
inline void for_each_seed(std::uint64_t count, const std::function<void(seeded_scheduler&)>& test,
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
