// One subtask's requests in order: a ring, and side entries that know their place in it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include <tidegate/channel/detail/queue/entries.hpp>
#include <tidegate/channel/detail/queue/gate.hpp>
#include <tidegate/channel/detail/queue/room.hpp>
#include <tidegate/channel/queue_policy.hpp>
#include <tidegate/core/detail/spin_lock.hpp>

namespace tidegate::detail {

inline constexpr unsigned gate_spins = 64;

/// Waits a little for a producer inside a gate. A long stay means that it was pre-empted: yielding
/// lets it back in, and sleeping does so even if it has a lower real-time priority.
[[gnu::noinline]] inline void wait_for_gate(unsigned attempt) noexcept {
    constexpr unsigned yields = 32;
    if (attempt < gate_spins) return relax_cpu();
    if (attempt < gate_spins + yields) return std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
}

/// A count that one thread at a time raises and any thread reads. Release publishes what was
/// counted, an entry or the room it left, to whoever acts on the number.
class published_count {
public:
    [[nodiscard]] std::size_t get() const noexcept { return n_.load(std::memory_order_acquire); }
    void add(std::size_t step) noexcept {
        n_.store(n_.load(std::memory_order_relaxed) + step, std::memory_order_release);
    }

private:
    std::atomic<std::size_t> n_{0};
};

template <class Request, class Policy>
class queue_subtask_state {
public:
    using entry = side_entry<Request>;

    explicit queue_subtask_state(std::size_t capacity) : ring_(capacity), capacity_(capacity) {}

    // For the producer that is inside the gate.

    bool try_push(Request& request) {
        if (!ring_.try_push(request)) return false;
        pushed_.add(1);
        return true;
    }

    void push_side_entry(std::unique_ptr<entry> added) noexcept {
        added->position = pushed_.get();
        added->serial = sides_pushed_.get();
        if (added->is_future()) futures_pushed_.add(1);
        const std::lock_guard lock(sides_lock_);
        sides_.push(std::move(added));
        sides_pushed_.add(1);
    }

    // For any thread. The consumer may take a request before its producer has counted it, so
    // between() reads the taken count first, and never gives less than 0.

    [[nodiscard]] bool has_room() const noexcept { return in_ring() < capacity_; }
    [[nodiscard]] bool has_room_for_future() const noexcept { return futures() < capacity_; }
    [[nodiscard]] bool is_sealed() const noexcept { return gate.state() == gate_state::sealed; }
    [[nodiscard]] std::size_t total_pushed() const noexcept {
        return pushed_.get() + sides_pushed_.get();
    }

    /// Returns whether the subtask was parked.
    bool seal() noexcept {
        gate_state was = gate.seal();
        for (unsigned attempt = 0; was == gate_state::pushing; was = gate.seal()) {
            wait_for_gate(attempt++);
        }
        room.notify();
        return was == gate_state::parked;
    }

    /// Sequentially consistent with due_entry(), as queue_gate::unpark() requires.
    void abandon_futures() noexcept {
        const std::size_t count = sides_pushed_.get();
        std::size_t seen = abandoned_.load();
        while (seen < count && !abandoned_.compare_exchange_weak(seen, count)) {
        }
    }

    [[nodiscard]] subtask_status status() const noexcept {
        return {.id = id,
                .queued = in_ring() + between(sides_taken_, sides_pushed_),
                .futures = futures(),
                .waits_for_future = is_blocked_.load(std::memory_order_relaxed),
                .full = !has_room(),
                .left = is_sealed()};
    }

    // For the consumer.

    [[nodiscard]] std::size_t total_taken() const noexcept {
        return taken_.get() + sides_taken_.get();
    }

    /// How many requests of the ring come before the next side entry.
    [[nodiscard]] std::size_t run_length() noexcept {
        // The ring first: seeing a request there shows every side entry that was pushed before it.
        seen_in_ring_ = ring_.size();
        const entry* side = first_entry();
        return side ? std::min(seen_in_ring_, side->position - taken_.get()) : seen_in_ring_;
    }

    [[nodiscard]] Request& at(std::size_t index) noexcept { return ring_.at(index); }

    /// Wakes producers once the ring is half empty, so that each wake-up is worth its cost. Another
    /// producer may keep it fuller than that, so they also wake each time it has gone round.
    void pop(std::size_t count) noexcept {
        ring_.pop(count);
        taken_.add(count);
        taken_since_wake_ += count;
        if (seen_in_ring_ - count > capacity_ / 2 && taken_since_wake_ < capacity_) return;
        taken_since_wake_ = 0;
        room.notify();
    }

    /// The side entry whose turn it is, unless that is a future to wait for.
    [[nodiscard]] entry* due_entry() noexcept {
        entry* side = first_entry();
        if (side == nullptr || side->position != taken_.get()) return nullptr;
        const bool waits = side->is_pending() && side->serial >= abandoned_.load() && !is_sealed();
        is_blocked_.store(waits, std::memory_order_relaxed);
        if (waits) room.notify();  // the ring may never get to be half empty
        return waits ? nullptr : side;
    }

    std::unique_ptr<entry> pop_entry() noexcept {
        sides_taken_.add(1);
        if (first_entry_->is_future()) {
            futures_taken_.add(1);
            room.notify();
        }
        return std::move(first_entry_);
    }

    [[nodiscard]] bool has_work() noexcept { return run_length() > 0 || due_entry() != nullptr; }
    [[nodiscard]] bool is_finished() const noexcept {
        return is_sealed() && total_taken() == total_pushed();
    }

    /// Destroys what a sealed subtask holds.
    void clear() noexcept {
        const std::size_t count = ring_.size();
        for (std::size_t index = 0; index < count; ++index) {
            [[maybe_unused]] const Request dropped(std::move(ring_.at(index)));
        }
        ring_.pop(count);
        first_entry_.reset();
        sides_.clear();
    }

    room_signal room;
    subtask_id id = 0;
    queue_subtask_state* next = nullptr;
    std::atomic<std::size_t> urgent{0};  // its urgent requests that have not been handled
    bool in_use = false;                 // the consumer is inside one of its requests
    bool departure_told = false;
    alignas(cache_gap) queue_gate gate;

private:
    static std::size_t between(const published_count& taken,
                               const published_count& pushed) noexcept {
        const std::size_t out = taken.get();
        return std::max(pushed.get(), out) - out;
    }

    [[nodiscard]] std::size_t in_ring() const noexcept { return between(taken_, pushed_); }
    [[nodiscard]] std::size_t futures() const noexcept {
        return between(futures_taken_, futures_pushed_);
    }

    entry* first_entry() noexcept {
        if (!first_entry_ && sides_taken_.get() != sides_pushed_.get()) {
            const std::lock_guard lock(sides_lock_);
            first_entry_ = sides_.pop();
        }
        return first_entry_.get();
    }

    // Written by every push, like the gate before them.
    published_count pushed_;
    typename Policy::template transport<Request> ring_;

    // Written by the consumer, or seldom.
    alignas(cache_gap) std::size_t capacity_;
    published_count taken_, sides_pushed_, sides_taken_, futures_pushed_, futures_taken_;
    std::atomic<std::size_t> abandoned_{0};  // futures with a lower serial are not waited for
    std::atomic<bool> is_blocked_{false};
    spin_lock sides_lock_;
    owning_queue<entry> sides_;
    std::unique_ptr<entry> first_entry_;
    std::size_t seen_in_ring_ = 0;
    std::size_t taken_since_wake_ = 0;
};

}  // namespace tidegate::detail
