// The writing end of a future, and futures that are ready from the start.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/state.hpp>

namespace tidegate {
namespace detail {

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

    // Hints for a run of results: first the state, and a little later whoever waits on it.
    void prefetch() const noexcept {
        prefetch_line(reinterpret_cast<std::uintptr_t>(state_.get()));
    }
    void prefetch_consumer() const noexcept { state_->prefetch_consumer(); }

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

    void set_result(result<T>&& outcome) noexcept {
        state* target = state_.release();
        target->store_result(std::move(outcome));
        resume_chain(target->publish());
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

}  // namespace detail

/// Gives one future its result. Inline continuations run inside the call that sets it.
///
/// Thread safety: one thread at a time; the future may be on any other.
/// Lifetime: destroyed without a result, it fails its future with `errc::broken_promise`.
template <class T = void, class Policy = default_future_policy>
class promise {
    static_assert(detail::check_future_arguments<T, Policy>());

public:
    promise() : unclaimed_(writer_.open()) {}
    promise(promise&&) noexcept = default;

    promise& operator=(promise&& other) noexcept {
        promise old(std::move(other));
        std::swap(writer_, old.writer_);
        std::swap(unclaimed_, old.unclaimed_);
        return *this;
    }

    ~promise() {
        if (writer_ && unclaimed_.valid()) forget();
    }

    /// May be called once, before or after the result is set.
    future<T, Policy> get_future() {
        if (!unclaimed_.valid()) {
            detail::raise(errc::no_state, "this promise's future was taken already");
        }
        return std::move(unclaimed_);
    }

    /// Whether the result is still to be set. If not, the setters throw `errc::no_state`.
    [[nodiscard]] bool valid() const noexcept { return static_cast<bool>(writer_); }

    /// If making the value throws, that becomes the future's failure.
    template <class U = detail::stored_t<T>>
        requires std::convertible_to<U, T> && (!std::is_void_v<T>)
    void set_value(U&& value) {
        writer().set_outcome_of([&]() -> T { return std::forward<U>(value); });
    }

    void set_value()
        requires std::is_void_v<T>
    {
        writer().set_outcome_of([] {});
    }

    void set_exception(std::exception_ptr failure) {
        if (!failure) detail::raise(errc::invalid_argument, "set_exception: the pointer is null");
        writer().set_failure(std::move(failure));
    }

    template <std::derived_from<std::exception> Exception>
    void set_exception(Exception exception) {
        set_exception(std::make_exception_ptr(std::move(exception)));
    }

    void set_result(result<T> outcome) { writer().set_result(std::move(outcome)); }

private:
    detail::state_writer<T, Policy>& writer() {
        if (!valid()) {
            detail::raise(errc::no_state, "this promise has its result already, or was moved from");
        }
        return writer_;
    }

    // Nothing was promised to anyone, so there is no failure to report.
    [[gnu::noinline]] void forget() noexcept {
        writer_ = {};
        detail::future_access::take(unclaimed_).release()->discard();
    }

    detail::state_writer<T, Policy> writer_;
    future<T, Policy> unclaimed_;
};

template <std::same_as<void> T = void, future_policy Policy = default_future_policy>
future<void, Policy> make_ready_future() {
    promise<void, Policy> done;
    done.set_value();
    return done.get_future();
}

template <payload T, future_policy Policy = default_future_policy>
future<T, Policy> make_ready_future(T value) {
    promise<T, Policy> done;
    done.set_value(std::move(value));
    return done.get_future();
}

/// `failure` is an exception or a `std::exception_ptr`.
template <payload T = void, future_policy Policy = default_future_policy, class Failure>
    requires std::same_as<Failure, std::exception_ptr> || std::derived_from<Failure, std::exception>
future<T, Policy> make_failed_future(Failure failure) {
    promise<T, Policy> done;
    done.set_exception(std::move(failure));
    return done.get_future();
}

}  // namespace tidegate
