// The steps of `for_each_seed`: reading the range of seeds, and running a test under one seed.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/testing/seeded_scheduler.hpp>

namespace tidegate::detail {

struct seed_range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
};

inline std::string_view environment_variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

template <class = on_use>
seed_range parse_seeds(std::string_view text) {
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

inline void try_seed(seeded_scheduler& scheduler, const callback<void(seeded_scheduler&)>& test) {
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

}  // namespace tidegate::detail
