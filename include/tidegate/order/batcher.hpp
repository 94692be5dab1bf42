// A store answers a thousand requests in one batch far faster than one by one, but a timer that
// gathers them delays a lone request. A batcher sends a batch when it is full or the executor is
// idle.
//
//     tidegate::batcher<int, int> doubles{main, [](tidegate::batch<int, int> calls) {
//         for (auto& call : calls) call.reply(call.request * 2);
//     }};
//     auto both = tidegate::when_all(doubles.submit(1), doubles.submit(2));  // one batch
//     const auto [two, four] = main.run_until(std::move(both));
//     const int six = co_await doubles.call(3);  // in a coroutine, and cheaper
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/future/detail/work.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/batch.hpp>
#include <tidegate/order/batcher_options.hpp>
#include <tidegate/order/detail/batcher/awaited_call.hpp>
#include <tidegate/order/detail/batcher/batcher_core.hpp>
#include <tidegate/order/detail/owner_task.hpp>

namespace tidegate {

template <class P>
concept batcher_policy = serial_executor<typename P::executor_type>;

/// A runner's policy serves as well.
struct default_batcher_policy {
    using executor_type = mailbox_executor;
};

/// Sends a batch when it is full, or when the executor has nothing else to do: a busy stream gets
/// full batches, and a lone request does not wait. An executor without `on_idle` gets the flush as
/// an ordinary task.
///
/// The back end is called on the executor, with batches in order of submission. It answers each
/// call, at once or on another thread. The answers hop back together. If the back end throws, or
/// its future fails, every call of that batch fails, answered or not.
///
/// Thread safety: its executor only; the back end's future may complete on any thread.
/// Blocking: never.
/// Lifetime: destruction, on any thread, cancels what has not been sent and does not wait. The back
/// end is kept until its batches have come back. Do not destroy a batcher from inside one of its
/// own calls, which run the back end and may run inline continuations.
template <std::move_constructible Request, payload Response, class Policy = default_batcher_policy>
class batcher {
    static_assert(batcher_policy<Policy>,
                  "tidegate::batcher: Policy must name a serial `executor_type`: a mailbox's or a "
                  "strand, not a pool's.");

    using core = detail::batcher_core<Request, Response, typename Policy::executor_type>;

public:
    using executor_type = typename Policy::executor_type;
    using call_type = detail::awaited_call<core>;  ///< What `call` returns, to be awaited once.
    using batch_type = batch<Request, Response>;

    /// `back_end` is a `batch_back_end`.
    template <std::move_constructible BackEnd>
    batcher(const executor_type& place, BackEnd back_end, batcher_options options = {})
        : core_(new core(place, erase(place, std::move(back_end)), checked(options))) {}

    template <context_of<executor_type> Context, std::move_constructible BackEnd>
    batcher(Context& owner, BackEnd back_end, batcher_options options = {})
        : batcher(executor_type(owner.get_executor()), std::move(back_end), options) {}

    // This exists to explain a mistake.
    template <detail::wrong_place_for<executor_type> Place, std::move_constructible BackEnd>
    batcher(Place&& /*place*/, BackEnd /*back_end*/, batcher_options /*options*/ = {}) {
        static_assert(
            detail::never<Place>,
            "tidegate::batcher: it runs on a mailbox, unless Policy says otherwise. For a "
            "strand, give it tidegate::strand_policy<>, or for Asio's, "
            "tidegate::asio_strand_policy<>. To use a pool, return "
            "tidegate::async(pool.get_executor(), f) from the back end.");
    }

    batcher(const batcher&) = delete;
    batcher& operator=(const batcher&) = delete;
    ~batcher() { core_->fail_unsent(detail::stock_failure<errc::cancelled>()); }

    /// A future of the answer. It fails at once with `errc::queue_full` beyond `max_queued`, and
    /// with `errc::closed` after `close()` or `cancel()`.
    future<Response> submit(Request request) { return entered().submit(std::move(request)); }

    /// The same for a `lazy`, which writes `co_await store.call(request)`. The coroutine waits in
    /// the batch itself, so there is no future to allocate or to synchronise. The request is made
    /// by the `co_await`, which throws whatever `submit` would throw or fail with.
    [[nodiscard]] call_type call(const Request& request)
        requires std::copy_constructible<Request>
    {
        return {*core_, request};
    }

    [[nodiscard]] call_type call(Request&& request) {
        static_assert(detail::survives_co_await<Request>,
                      "tidegate::batcher::call: g++ 12 destroys twice the members of an aggregate "
                      "that is made in a statement with co_await. Name the request and pass it "
                      "without std::move, or give its type a constructor.");
        return {*core_, std::move(request)};
    }

    /// Sends what has gathered now, if the back end has room.
    void flush() {
        // A closed executor destroys a waiting coroutine at once, which may own the batcher.
        const auto held = entered().share();
        held->send_batches(true);
    }

    [[nodiscard]] batcher_status status() const { return entered().status(); }

    /// Refuses new requests. Those accepted are still sent and answered.
    void close() { entered().close(); }

    /// Closes, and fails the requests that have not been sent with `errc::cancelled`.
    void cancel() {
        close();
        core_->fail_unsent(detail::stock_failure<errc::cancelled>());
    }

private:
    template <class BackEnd>
    static auto erase(const executor_type& place, BackEnd back_end) {
        static_assert(batch_back_end<BackEnd, Request, Response>,
                      "tidegate::batcher: the back end must take a tidegate::batch<Request, "
                      "Response>, call reply() on each element, and return void, future<void> or "
                      "lazy<void>.");
        using returned = std::invoke_result_t<BackEnd&, batch_type>;
        if constexpr (std::same_as<returned, future<void>>) {
            return back_end;
        } else if constexpr (detail::any_work<returned>) {
            return [place, serve = std::move(back_end)](batch_type calls) mutable {
                return detail::end_of_call(place, std::ref(serve), calls);
            };
        } else {
            return [serve = std::move(back_end)](batch_type calls) mutable {
                detail::call_to_end(serve, calls);
                return make_ready_future();
            };
        }
    }

    static batcher_options checked(batcher_options options) {
        detail::require_positive(options.max_batch, "batcher: max_batch");
        detail::require_positive(options.max_batches_in_flight, "batcher: max_batches_in_flight");
        detail::require_positive(options.max_queued, "batcher: max_queued");
        return options;
    }

    [[nodiscard]] core& entered() const {
        core_->enter();
        return *core_;
    }

    typename core::ref core_;
};

}  // namespace tidegate
