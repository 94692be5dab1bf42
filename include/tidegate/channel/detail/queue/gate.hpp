// The one word through which a subtask's producers take turns and the consumer stops watching it.
//
//     state     a producer enters   it exits   the consumer parks   anyone unparks   anyone seals
//     open      -> pushing                     -> parked            nothing          -> sealed
//     pushing   is turned away      -> open    fails                nothing          tries again
//     parked    -> pushing *                                        -> open *        -> sealed *
//     sealed    is refused                     fails                nothing          nothing
//
// The consumer does not look at a parked subtask. Whoever makes a move marked * must hand the
// subtask back to it, and only one can. Nobody else writes the word while it says `pushing`, so a
// push costs one compare-and-swap and one plain store.
#pragma once

#include <atomic>

namespace tidegate::detail {

enum class gate_state : unsigned { open, pushing, parked, sealed };

class queue_gate {
public:
    /// Enters if the state is `from`, which is `open` or `parked`. Returns the state it found.
    [[nodiscard]] gate_state enter(gate_state from) noexcept {
        // Acquire pairs with the previous producer's exit() and hands over the ring's writing end.
        return move(from, gate_state::pushing);
    }

    // Release publishes the push to the next enter(), park() or seal().
    void exit() noexcept { word_.store(gate_state::open, std::memory_order_release); }

    /// On success the consumer must look for work once more, and unpark() if there is some: a
    /// whole push may have come since its last look.
    [[nodiscard]] bool park() noexcept {
        return move(gate_state::open, gate_state::parked) == gate_state::open;
    }

    /// Also for work that does not come through the gate, such as a future's result: store the
    /// work, and then unpark. That races the consumer's park() and its last look for work. If the
    /// store and that look are sequentially consistent, at least one side sees the other.
    [[nodiscard]] bool unpark() noexcept {
        return move(gate_state::parked, gate_state::open) == gate_state::parked;
    }

    /// Returns the state it replaced, or `pushing` if it changed nothing and must be called again.
    [[nodiscard]] gate_state seal() noexcept {
        const gate_state seen = state();
        if (seen == gate_state::pushing) return seen;
        return move(seen, gate_state::sealed) == seen ? seen : gate_state::pushing;
    }

    /// A thread that reads `sealed` also sees every push that was accepted.
    [[nodiscard]] gate_state state() const noexcept {
        return word_.load(std::memory_order_seq_cst);
    }

private:
    gate_state move(gate_state from, gate_state to) noexcept {
        word_.compare_exchange_strong(from, to, std::memory_order_seq_cst);
        return from;
    }

    std::atomic<gate_state> word_{gate_state::parked};
};

}  // namespace tidegate::detail
