// Makes one asynchronous call for each input of a stream, and emits the results in a chosen order.
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/future/settled.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/keyed_runner.hpp>
#include <tidegate/order/map_core.hpp>
#include <tidegate/order/map_options.hpp>

namespace tidegate {

/// Takes an input and a stop token, and returns a `future<Out>` or is a `lazy<Out>` coroutine.
template <class F, class In, class Out>
concept map_call =
    std::invocable<F&, const In&, std::stop_token> &&
    (std::same_as<std::invoke_result_t<F&, const In&, std::stop_token>, future<Out>> ||
     std::same_as<std::invoke_result_t<F&, const In&, std::stop_token>, lazy<Out>>);

/// Up to `capacity` calls overlap. `emit` receives each result once, and no result crosses a
/// watermark in either direction. The call, `emit` and the watermarks' actions run on the executor.
///
/// A call that fails for good stops the map when its turn to be emitted comes: the other calls are
/// asked to stop, nothing more is emitted, `submit` throws the failure and `drain` reports it.
///
/// Thread safety: its executor only; a call's future may complete on any thread.
/// Blocking: as `keyed_runner`.
/// Lifetime: destruction, on any thread, asks the calls to stop and does not wait. An input stays
/// valid until its call has ended. Do not destroy a map from inside one of its own calls.
template <std::move_constructible In, std::move_constructible Out,
          class Policy = default_map_policy>
class async_map {
    static_assert(map_policy<Policy>,
                  "tidegate::async_map: Policy must name a serial `executor_type` with timers: a "
                  "mailbox's or a strand, not a pool's.");

public:
    using executor_type = typename Policy::executor_type;
    using options = map_options<In, Out>;

    /// `call` is a `map_call`.
    template <std::move_constructible Call, std::invocable<Out> Emit>
    async_map(executor_type place, Call call, Emit emit, options chosen = {})
        : slots_(place, limits_of(chosen)),
          core_(std::make_shared<core>(place, erase(place, std::move(call)), std::move(emit),
                                       std::move(chosen))) {}

    template <context_of<executor_type> Context, std::move_constructible Call,
              std::invocable<Out> Emit>
    async_map(Context& home, Call call, Emit emit, options chosen = {})
        : async_map(executor_type(home.get_executor()), std::move(call), std::move(emit),
                    std::move(chosen)) {}

    async_map(const async_map&) = delete;
    async_map& operator=(const async_map&) = delete;
    ~async_map() { core_->request_stop(); }

    /// At capacity it waits, or throws, as `keyed_runner::submit` does.
    void submit(In input) { slots_.submit(next_slot(), admission_of{core_, std::move(input)}); }

    /// At capacity it returns false and leaves `input` as it was.
    template <std::convertible_to<In> U = In>
    [[nodiscard]] bool try_submit(U&& input) {
        const std::uint64_t slot = next_slot();
        if (!slots_.has_room(slot)) return false;
        return slots_.try_submit(slot, admission_of{core_, std::forward<U>(input)});
    }

    /// `action` runs after every earlier result and before every later one.
    template <std::invocable Action>
    void on_watermark(Action action) {
        static_assert(std::is_void_v<std::invoke_result_t<Action>>,
                      "tidegate::async_map::on_watermark: the action must return void.");
        // As a task of its own, since what a runner's action submits would join that action's
        // epoch.
        auto pass = [state = core_, action = std::move(action)]() mutable {
            state->pass_watermark(std::move(action));
        };
        slots_.on_non_record(epoch_mode::parallel,
                             [place = slots_.get_executor(), pass = std::move(pass)]() mutable {
                                 return tidegate::async(place, std::move(pass));
                             });
    }

    /// Ready when there is room for an input. Follow it with `try_submit`.
    future<void> ready() { return slots_.ready(); }

    /// Ready when everything has been emitted. After a failure, it fails once every call has ended.
    future<void> drain() { return slots_.drain(); }

    /// Copies of the inputs whose calls have begun and whose results have not been emitted, in
    /// input order. To restore a checkpoint, submit them again.
    [[nodiscard]] std::vector<In> unemitted() const
        requires std::copy_constructible<In>
    {
        (void)status();  // checks the owner
        return core_->unemitted();
    }

    /// `in_flight` counts the inputs, and `epochs.pending` the watermarks. The keys mean nothing.
    [[nodiscard]] runner_status<std::uint64_t> status() const { return slots_.status(); }

    /// Refuses new inputs and watermarks. The rest finish, retries included.
    void close() { slots_.close(); }

    /// Closes, asks the calls to stop and emits nothing more. If that loses anything, `drain()`
    /// fails with `errc::cancelled`.
    void cancel() {
        slots_.cancel();
        core_->cancel();
    }

private:
    using core = detail::map_core<In, Out, executor_type>;

    // Each input is a task with a key of its own, which lasts until its result has been emitted. So
    // the runner provides the capacity, the waiting, the watermarks and the shutdown.
    using runner =
        keyed_runner<std::uint64_t, detail::runner_policy_for<executor_type, failure_mode::stop>>;

    struct admission_of {
        // Lets go of the core, which holds the promise that this task waits for.
        future<void> operator()(typename runner::context& task) {
            return std::exchange(state, nullptr)->add(std::move(input), task.epoch());
        }

        std::shared_ptr<core> state;
        In input;
    };

    static runner_options limits_of(const options& chosen) {
        detail::require_positive(chosen.capacity, "async_map: capacity");
        detail::check_options(chosen.retry);
        if (chosen.order == map_order::by_key && !chosen.key_of) {
            detail::raise(errc::invalid_argument, "async_map: map_order::by_key needs key_of");
        }
        return {.max_in_flight = chosen.capacity, .max_pending_epochs = chosen.capacity};
    }

    template <class Call>
    static typename core::call_function erase(const executor_type& place, Call call) {
        static_assert(map_call<Call, In, Out>,
                      "tidegate::async_map: the call must take (const In&, std::stop_token) and "
                      "return a future<Out> or a lazy<Out>.");
        if constexpr (detail::any_lazy<std::invoke_result_t<Call&, const In&, std::stop_token>>) {
            return [place, call = std::move(call)](const In& input, std::stop_token stop) mutable {
                return detail::start_here(
                    place,
                    detail::keep_during_call(std::ref(call), std::cref(input), std::move(stop)));
            };
        } else {
            return call;
        }
    }

    std::uint64_t next_slot() noexcept {
        return slots_taken_.fetch_add(1, std::memory_order_relaxed);
    }

    runner slots_;
    std::shared_ptr<core> core_;
    std::atomic<std::uint64_t> slots_taken_{0};  // atomic, as it moves before the owner is checked
};

}  // namespace tidegate
