// A promise in one pointer, for the library's own use.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// The producer's hold on a state: one pointer. Letting go of it breaks the promise.
template <payload T, future_policy Policy = default_future_policy>
class state_writer {
    using state = future_state<T, Policy>;

public:
    state_writer() noexcept = default;

    /// Makes a state to write, and returns its future.
    future<T, Policy> open() {
        state_.reset(new state);
        return future_access::adopt<future<T, Policy>>(state_.get());
    }

    /// Whether a result is still owed.
    explicit operator bool() const noexcept { return state_ != nullptr; }

    // Each lets go of the state first, as an inline continuation may destroy this object.

    template <std::invocable Work>
    void set_outcome_of(Work&& work) noexcept {
        state* target = state_.release();
        target->store_outcome_of(std::forward<Work>(work));
        resume_chain(target->publish());
    }

    void set_failure(std::exception_ptr failure) noexcept {
        fail(state_.release(), std::move(failure));
    }

    void set_result(result<T>&& outcome) noexcept { resume_chain(publish(std::move(outcome))); }

    /// Sets the result, and leaves the continuation that is due, if any, for the caller to resume.
    [[nodiscard]] continuation* publish(result<T>&& outcome) noexcept {
        state* target = state_.release();
        target->store_result(std::move(outcome));
        return target->publish();
    }

    /// Passes on the outcome of a ready state.
    void set_from(typename state::reader source) noexcept {
        state* target = state_.release();
        target->store_from(std::move(source));
        resume_chain(target->publish());
    }

private:
    static void fail(state* target, std::exception_ptr failure) noexcept {
        target->store_failure(std::move(failure));
        resume_chain(target->publish());
    }

    struct breaker {
        [[gnu::noinline]] void operator()(state* target) const noexcept {
            fail(target, stock_failure<errc::broken_promise>());
        }
    };

    std::unique_ptr<state, breaker> state_;
};

}  // namespace tidegate::detail
