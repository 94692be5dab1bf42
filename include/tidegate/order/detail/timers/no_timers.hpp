// Takes the place of `runner_timers` in a runner that has no event timers, and costs nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <tidegate/order/detail/runner/runner_state.hpp>

namespace tidegate::detail {

template <class Types>
struct no_timers {
    using job = typename Types::job;
    using active_key = typename Types::active_key;

    explicit no_timers(runner_state<Types>& /*state*/) noexcept {}

    static active_key& activate_key(runner_state<Types>& state, typename Types::key&& key,
                                    std::uint64_t hash, const typename Types::epoch& /*during*/) {
        return state.keys.insert(std::move(key), hash);
    }

    static std::size_t borrowing() noexcept { return 0; }
    static bool has_due() noexcept { return false; }
    static bool is_firing(const active_key& /*held*/) noexcept { return false; }
    static bool count_out(const job& /*task*/) noexcept { return false; }
    static bool hand_over(const job& /*holder*/) noexcept { return false; }
    static bool can_fire_next() noexcept { return false; }
    static job* take_next() noexcept { return nullptr; }
    static bool let_action_run() noexcept { return true; }
    static job* take_next_before_action() noexcept { return nullptr; }
};

}  // namespace tidegate::detail
