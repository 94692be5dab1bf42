// A library with callbacks gives its result on a thread of its own choosing. A promise is the
// writing end of a future, and turns such a callback into one.
//
//     tidegate::promise<std::string> reply;
//     tidegate::future<std::string> pending = reply.get_future();
//     on_reply([reply = std::move(reply)](std::string text) mutable {
//         reply.set_value(std::move(text));
//     });
#pragma once

#include <concepts>
#include <exception>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/detail/state_writer.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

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
    return detail::future_access::adopt<future<T, Policy>>(
        new detail::future_state<T, Policy>(std::in_place, [] {}));
}

template <payload T, future_policy Policy = default_future_policy>
future<T, Policy> make_ready_future(T value) {
    return detail::future_access::adopt<future<T, Policy>>(new detail::future_state<T, Policy>(
        std::in_place, [&]() -> T { return std::move(value); }));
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
