// A future that never leaves its thread need not pay for atomics. A policy says how a future
// synchronises, and where its nodes get their memory.
//
//     tidegate::promise<int, tidegate::single_thread_future_policy> answer;
//     auto pending = answer.get_future();
//     answer.set_value(42);
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/thread_owner.hpp>

namespace tidegate {

/// `cell<T>` is the part of `std::atomic<T>` that a future uses.
template <class S>
concept synchronisation_policy =
    requires(typename S::template cell<std::size_t> cell, std::memory_order order) {
        { S::crosses_threads } -> std::convertible_to<bool>;
        { cell.load(order) } -> std::same_as<std::size_t>;
        { cell.exchange(0, order) } -> std::same_as<std::size_t>;
        { cell.fetch_sub(1, order) } -> std::same_as<std::size_t>;
        cell.store(0, order);
    };

/// The default: a promise and its future may be on different threads.
struct cross_thread {
    static constexpr bool crosses_threads = true;

    template <class T>
    using cell = std::atomic<T>;
};

/// No atomics. The whole chain stays on one thread; leaving it aborts with a message.
struct single_thread {
    static constexpr bool crosses_threads = false;

    template <class T>
    class cell {
    public:
        explicit cell(T value) noexcept : value_(value) {}

        T load(std::memory_order /*order*/) const noexcept { return checked(*this); }
        void store(T value, std::memory_order /*order*/) noexcept { checked(*this) = value; }
        T exchange(T value, std::memory_order /*order*/) noexcept {
            return std::exchange(checked(*this), value);
        }
        T fetch_sub(T step, std::memory_order order) noexcept {
            return exchange(load(order) - step, order);
        }

    private:
        static auto& checked(auto& self) noexcept {
            if (!self.owner_.running_in_this_thread()) {
                detail::abort_with(
                    "a single_thread future left its thread; use the default policy");
            }
            return self.value_;
        }

        thread_owner owner_;
        T value_;
    };
};

template <class P>
concept future_policy = synchronisation_policy<typename P::synchronisation> &&
                        allocation_policy<typename P::allocation>;

/// Derive from it and replace what differs. A continuation keeps the policy of its future.
struct default_future_policy {
    using synchronisation = cross_thread;
    using allocation = pooled_allocation;
};

struct single_thread_future_policy : default_future_policy {
    using synchronisation = single_thread;
};

namespace detail {

/// Instantiated first by promise and future, so that this is the first error the user reads.
template <class T, class Policy>
consteval bool check_future_arguments() {
    static_assert(payload<T>,
                  "tidegate::future<T>: T must be void or a movable object type. For a reference, "
                  "use std::reference_wrapper.");
    static_assert(future_policy<Policy>,
                  "tidegate::future<T, Policy>: Policy must name a `synchronisation` and an "
                  "`allocation`. Derive it from tidegate::default_future_policy.");
    return true;
}

}  // namespace detail
}  // namespace tidegate
