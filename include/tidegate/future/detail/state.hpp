// The hand-over of one result from its producer to its consumer, with no lock and no count.
//
// One atomic word says who has arrived. Each side writes it at most once, and whoever arrives
// second finishes the job:
//
//     word          the producer publishes       the consumer attaches    the consumer detaches
//     empty         -> ready                     -> the continuation      -> detached
//     ready                                      resumes it at once       frees the state
//     continuation  -> ready, and resumes it
//     detached      frees the state
//
// The side that arrives first must not touch the state again, except that a consumer who attached
// owns it once more when it is resumed.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/executor/detail/executor_ref.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/policy.hpp>

namespace tidegate::detail {

/// Waits for a result.
class continuation {
public:
    /// The result is there. Returns the continuation that this one has made due in turn, if any,
    /// so that a chain runs as a loop.
    [[nodiscard]] virtual continuation* resume() noexcept = 0;

    /// Like resume(), from a task of `running` that has none of the user's code on the stack. A
    /// continuation that would post itself to that same executor may run at once instead.
    [[nodiscard]] virtual continuation* resume_in(executor_ref /*running*/) noexcept {
        return resume();
    }

    /// The address of the `state_reader` that it waits on, if the producer may swap that for
    /// another of the same type; otherwise null.
    virtual void* replaceable_input() noexcept { return nullptr; }

protected:
    ~continuation() = default;
};

[[gnu::always_inline]] inline void resume_chain(continuation* first) noexcept {
    if (first == nullptr) return;
    run_inline([first] {
        for (continuation* due = first; due != nullptr;) due = due->resume();
    });
}

[[gnu::always_inline]] inline void end_task_with(continuation* first) noexcept {
    inline_frames.ends_task = inline_frames.depth == 0;
    resume_chain(first);
    inline_frames.ends_task = false;
}

inline void resume_chain_in(executor_ref running, continuation* first) noexcept {
    for (continuation* due = first; due != nullptr;) due = due->resume_in(running);
}

template <payload T, future_policy Policy>
class future_state : public allocated_by<typename Policy::allocation> {
    struct detacher {
        void operator()(future_state* state) const noexcept { state->detach(); }
    };

public:
    /// The consumer's hold on a state. Letting go of a failure reports it as unread.
    using reader = std::unique_ptr<future_state, detacher>;

    future_state() noexcept {
    }  // NOLINT(modernize-use-equals-default): leaves result_ unconstructed

    /// A state that is ready from the start. It has no producer, so there is nothing to hand over.
    template <std::invocable Work>
    future_state(std::in_place_t /*tag*/, Work&& work) noexcept : word_(ready) {
        store_outcome_of(std::forward<Work>(work));
    }

    future_state(const future_state&) = delete;
    future_state& operator=(const future_state&) = delete;
    virtual ~future_state() {}  // NOLINT(modernize-use-equals-default): see discard()

    // The producer stores one outcome and then publishes it.

    template <std::invocable Work>
    void store_outcome_of(Work&& work) noexcept {
        ::new (&result_) result<T>(result<T>::of(std::forward<Work>(work)));
    }

    void store_failure(std::exception_ptr failure) noexcept {
        ::new (&result_) result<T>(std::move(failure));
    }

    void store_result(result<T>&& outcome) noexcept {
        if (!outcome.has_value()) [[unlikely]] {
            return store_failure(std::move(outcome).failure());
        }
        store_outcome_of([&] { return std::move(outcome).value(); });
    }

    /// Stores the outcome of a ready state, and frees that.
    template <class Reader>
    void store_from(Reader source) noexcept {
        store_result(std::move(source->outcome()));
        source.release()->discard();
    }

    /// Returns the continuation to resume, if one is waiting.
    [[nodiscard, gnu::always_inline]] continuation* publish() noexcept {
        const std::uintptr_t seen = arrive(ready);
        if (seen == empty) return nullptr;
        if (seen == detached) [[unlikely]] {
            discard_unread();
            return nullptr;
        }
        word_.store(ready, std::memory_order_relaxed);  // the consumer is waiting: no race
        return as_continuation(seen);
    }

    /// A hint for a producer that is about to publish many results.
    void prefetch_consumer() const noexcept {
        prefetch_node(word_.load(std::memory_order_relaxed));
    }

    /// Instead of producing a result, sends the consumer on to `source` and frees this state.
    /// Without it, a loop of continuations that each return the next future would keep a node for
    /// every turn. Returns false, with nothing changed, if the consumer cannot be moved.
    bool redirect_to(reader& source, continuation*& due) noexcept {
        const std::uintptr_t seen = word_.load(std::memory_order_acquire);
        if (seen == empty) return false;
        if (seen == detached) {
            delete this;
            source.reset();
            return true;
        }
        continuation* consumer = as_continuation(seen);
        auto* input = static_cast<reader*>(consumer->replaceable_input());
        if (input == nullptr) return false;
        delete std::exchange(*input, std::move(source)).release();
        due = (*input)->attach(consumer);
        return true;
    }

    // The consumer's side.

    [[nodiscard]] bool is_ready() const noexcept {
        return word_.load(std::memory_order_acquire) == ready;
    }

    /// Returns `waiter` if the result is there already, for the caller to resume.
    [[nodiscard]] continuation* attach(continuation* waiter) noexcept {
        if (arrive(reinterpret_cast<std::uintptr_t>(waiter)) == empty) return nullptr;
        word_.store(ready, std::memory_order_relaxed);  // the producer has gone: no race
        return waiter;
    }

    /// Only once it is ready.
    result<T>& outcome() noexcept { return result_; }

    /// Frees a ready state whose outcome has been read.
    [[gnu::always_inline]] void discard() noexcept {
        std::destroy_at(&result_);
        delete this;
    }

private:
    static constexpr std::uintptr_t empty = 0;
    static constexpr std::uintptr_t ready = 1;
    static constexpr std::uintptr_t detached = 2;

    static continuation* as_continuation(std::uintptr_t word) noexcept {
        return reinterpret_cast<continuation*>(word);  // NOLINT(performance-no-int-to-ptr)
    }

    /// Returns what the other side left in the word, or `empty` if this side is first.
    ///
    /// Release publishes result_, or the continuation's fields, to the other side's arrive();
    /// acquire takes theirs. The load spares the second to arrive an atomic exchange.
    std::uintptr_t arrive(std::uintptr_t mark) noexcept {
        const std::uintptr_t seen = word_.load(std::memory_order_acquire);
        return seen != empty ? seen : word_.exchange(mark, std::memory_order_acq_rel);
    }

    void detach() noexcept {
        if (arrive(detached) == ready) discard_unread();
    }

    [[gnu::noinline]] void discard_unread() noexcept {
        if (!result_.has_value()) report_unread(result_.failure());
        discard();
    }

    typename Policy::synchronisation::template cell<std::uintptr_t> word_{empty};
    union {
        result<T> result_;  // alive from store_*() until discard()
    };
};

template <payload T, future_policy Policy>
using state_reader = typename future_state<T, Policy>::reader;

/// The outcome of a ready state, which counts as read and is freed when this goes out of scope.
template <class Reader>
class read_outcome {
public:
    explicit read_outcome(Reader& source) noexcept : state_(source.release()) {}
    read_outcome(const read_outcome&) = delete;
    read_outcome& operator=(const read_outcome&) = delete;
    ~read_outcome() { state_->discard(); }

    auto& operator*() const noexcept { return state_->outcome(); }
    auto* operator->() const noexcept { return &state_->outcome(); }

private:
    typename Reader::pointer state_;
};

}  // namespace tidegate::detail
