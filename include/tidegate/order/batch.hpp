// The back end of a `batcher` must match each answer to its request. A batch is a span of calls,
// each of which holds a request and a place for its answer.
//
//     const auto back_end = [](tidegate::batch<int, int> calls) {
//         for (auto& call : calls) call.reply(call.request * 2);
//     };
#pragma once

#include <concepts>
#include <exception>
#include <span>
#include <type_traits>
#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/batcher/caller.hpp>

namespace tidegate {
namespace detail {
struct call_access;
}  // namespace detail

/// The back end may read or take the request, and answers on any thread. The caller sees the answer
/// only when the whole batch is done. A later answer replaces an earlier one.
template <std::move_constructible Request, payload Response>
class batch_call {
public:
    explicit batch_call(Request&& asked) : request(std::move(asked)) {}
    batch_call(batch_call&&) = default;
    ~batch_call() = default;

    /// The two calls swap their callers and answers, so that `std::remove_if` loses no caller.
    batch_call& operator=(batch_call&& other) noexcept(
        std::is_nothrow_move_assignable_v<Request>&&
            std::is_nothrow_swappable_v<detail::answer_slot<Response>>)
        requires std::is_move_assignable_v<Request> &&
                 std::is_swappable_v<detail::answer_slot<Response>>
    {
        request = std::move(other.request);
        std::swap(answer_, other.answer_);
        std::swap(caller_, other.caller_);
        return *this;
    }

    template <class U = detail::stored_t<Response>>
        requires std::convertible_to<U, Response> && (!std::is_void_v<Response>)
    void reply(U&& response) {
        answer_.value.emplace(std::forward<U>(response));
    }

    void reply()
        requires std::is_void_v<Response>
    {
        answer_.value.emplace();
    }

    /// Fails this call alone.
    void fail(std::exception_ptr cause) {
        if (!cause) detail::raise(errc::invalid_argument, "a failure cannot be a null pointer");
        answer_.failure = std::move(cause);
        answer_.value.reset();
    }

    Request request;

private:
    friend detail::call_access;

    detail::batch_caller<Response> caller_;
    detail::answer_slot<Response> answer_;
};

/// In order of submission. Valid until the back end returns or, if it returns a future, until that
/// is ready.
template <std::move_constructible Request, payload Response>
using batch = std::span<batch_call<Request, Response>>;

/// Answers every call of a batch. It returns nothing, a `result<void>`, or a future or a coroutine
/// of nothing.
template <class B, class Request, class Response>
concept batch_back_end =
    std::move_constructible<B> && std::invocable<B&, batch<Request, Response>> &&
    (std::is_void_v<detail::unwrapped_t<std::invoke_result_t<B&, batch<Request, Response>>>> ||
     std::same_as<std::invoke_result_t<B&, batch<Request, Response>>, result<void>>);

namespace detail {

struct call_access {
    static auto& caller(auto& call) noexcept { return call.caller_; }

    /// Gives the caller the back end's answer, from a task of `running`.
    [[gnu::always_inline]] static void deliver(auto& call, executor_ref running) noexcept {
        if (call.answer_.value) [[likely]] {
            return call.caller_.answer(std::move(*call.answer_.value), running);
        }
        deliver_failure(call, running);
    }

private:
    [[gnu::noinline]] static void deliver_failure(auto& call, executor_ref running) noexcept {
        if (call.answer_.failure)
            return call.caller_.fail(std::move(call.answer_.failure), running);
        call.caller_.fail(
            make_failure(errc::broken_promise,
                         "the back end finished a batch without reply() or fail() on a call"));
    }
};

}  // namespace detail
}  // namespace tidegate
