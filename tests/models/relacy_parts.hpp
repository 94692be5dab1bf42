// Relacy's atomics and scheduler, adjusted to C++20 and to programs of some thousand steps.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <random>

// Not relacy.hpp, which defines the macros. The order matters.
// clang-format off
#include <relacy/context.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/var.hpp>
#include <relacy/dyn_thread.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/event.hpp>
// clang-format on

namespace model {

inline constexpr rl::thread_id_t max_threads = 4;

inline rl::thread_info_base& running() { return *rl::ctx().threadx_; }

/// One atomic's last three values. Unlike rl::atomic it can be made at its first use, since its
/// first value is visible to every thread.
class atomic_history {
    using order = std::memory_order;
    using thread = rl::thread_info_base;

public:
    explicit atomic_history(std::uint64_t initial) {
        const unsigned index = running().atomic_init(&data_);
        values_[index] = initial;
        std::ranges::fill(data_.history_[index].first_seen_order_, rl::timestamp_t(-1));
    }

    [[nodiscard]] std::uint64_t latest() const {
        return values_[data_.current_index_ % values_.size()];
    }

    std::uint64_t load(order wanted) {
        auto read = &thread::atomic_load_acquire;
        if (wanted == order::seq_cst) read = &thread::atomic_load_seq_cst;
        if (wanted == order::relaxed || wanted == order::release)
            read = &thread::atomic_load_relaxed;
        return values_[(running().*read)(&data_)];
    }

    void store(std::uint64_t value, order wanted) {
        auto write = &thread::atomic_store_release;
        if (wanted == order::seq_cst) write = &thread::atomic_store_seq_cst;
        if (wanted == order::relaxed) write = &thread::atomic_store_relaxed;
        const unsigned index = (running().*write)(&data_);
        values_[index] = value;
        // Relacy follows C++11, where a store continues its own thread's release sequence.
        for (rl::thread_id_t each = 0; each < max_threads; ++each) {
            data_.history_[index].acq_rel_order_[each] =
                wanted == order::relaxed ? 0 : running().acq_rel_order_[each];
        }
    }

    /// Reads the latest value and writes the next in one step.
    void replace(std::uint64_t value, order wanted) {
        auto change = &thread::atomic_rmw_acquire;
        if (wanted == order::seq_cst) change = &thread::atomic_rmw_seq_cst;
        if (wanted == order::acq_rel) change = &thread::atomic_rmw_acq_rel;
        if (wanted == order::release) change = &thread::atomic_rmw_release;
        if (wanted == order::relaxed) change = &thread::atomic_rmw_relaxed;
        bool unused = false;
        values_[(running().*change)(&data_, unused)] = value;
    }

    /// One that fails is only a load, so it may be stale. Relacy's own always sees the latest.
    std::uint64_t compare_exchange(std::uint64_t expected, std::uint64_t desired, order wanted) {
        std::uint64_t seen = load(wanted);
        while (seen == expected && latest() != expected) seen = load(wanted);
        if (seen == expected) replace(desired, wanted);
        return seen;
    }

private:
    rl::atomic_data_impl<max_threads> data_;
    std::array<std::uint64_t, rl::atomic_history_size> values_{};
};

/// Relacy's random scheduler switches at almost every step, so it seldom holds one thread back
/// while another does a whole call. This one stays for 1 to 32 steps on average, by schedule.
class burst_scheduler : public rl::random_scheduler<max_threads> {
public:
    using random_scheduler::random_scheduler;

    rl::thread_id_t iteration_begin(rl::iteration_t number) {
        random_.seed(static_cast<std::uint32_t>(number * 0x9e3779b97f4a7c15U >> 32U));
        burst_ = 1U << (number % 6);
        return random_scheduler::iteration_begin(number);
    }

    rl::thread_id_t schedule(rl::unpark_reason& reason, unsigned yields) {
        const bool may_stay = yields == 0 && thread_->state_ == rl::thread_state_running;
        if (may_stay && rand(burst_, rl::sched_type_sched) != 0) return thread_->index_;
        return random_scheduler::schedule(reason, yields);
    }

    unsigned rand(unsigned limit, rl::sched_type /*purpose*/) {
        return static_cast<unsigned>(random_() % limit);
    }

private:
    std::minstd_rand random_;
    unsigned burst_ = 1;
};

}  // namespace model
