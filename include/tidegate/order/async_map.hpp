// A stream that waits for one slow call at a time runs at the speed of that call. An async map
// overlaps one call for each input, and emits the results in a chosen order.
//
//     tidegate::async_map<std::string, std::string> pages{
//         main, [](const std::string& url, std::stop_token stop) { return fetch(url, stop); },
//         [](const std::string& text) { log(text); }};
//     for (const char* url : {"/a", "/b"}) pages.submit(url);
//     main.run_until(pages.drain());  // has logged the page of /a, and then that of /b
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

#include <tidegate/future/detail/work.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/detail/map_core.hpp>
#include <tidegate/order/keyed_runner.hpp>
#include <tidegate/order/map_options.hpp>

namespace tidegate {

/// Takes an input and a stop token, and returns a future of an `Out` or is a coroutine that gives
/// one.
template <class F, class In, class Out>
concept map_call =
    std::invocable<F&, const In&, std::stop_token> &&
    (std::same_as<std::invoke_result_t<F&, const In&, std::stop_token>, future<Out>> ||
     (detail::indirect_work<std::invoke_result_t<F&, const In&, std::stop_token>> &&
      std::same_as<detail::unwrapped_t<std::invoke_result_t<F&, const In&, std::stop_token>>,
                   Out>));

/// Up to `capacity` calls overlap. `emit` receives each result once, and no result crosses a
/// watermark in either direction. The call, `emit` and the watermarks' actions run on the executor.
/// If `emit` or an action returns a future or is a coroutine, nothing more is emitted until it
/// ends.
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
          core_(std::make_shared<core>(place, erase(place, std::move(call)),
                                       erase_emit(place, std::move(emit)), std::move(chosen))) {}

    template <context_of<executor_type> Context, std::move_constructible Call,
              std::invocable<Out> Emit>
    async_map(Context& owner, Call call, Emit emit, options chosen = {})
        : async_map(executor_type(owner.get_executor()), std::move(call), std::move(emit),
                    std::move(chosen)) {}

    // This exists to explain a mistake.
    template <detail::wrong_place_for<executor_type> Place, std::move_constructible Call,
              std::move_constructible Emit>
    async_map(Place&& /*place*/, Call /*call*/, Emit /*emit*/, const options& /*chosen*/ = {})
        : slots_(wrong_place<Place>()) {}

    async_map(const async_map&) = delete;
    async_map& operator=(const async_map&) = delete;
    ~async_map() { core_->request_stop(); }

    /// At capacity it waits, or throws, as `keyed_runner::submit` does.
    void submit(In input) {
        const std::uint64_t slot = slot_of(input);
        slots_.submit(slot, admission_of{core_, std::move(input)});
    }

    /// Like `submit`, for a caller that may not block. The future is ready once the input has been
    /// admitted. Inputs keep the order of the calls, among each other and with watermarks. Under
    /// `map_order::by_key`, a key that has its share of the capacity lets other keys pass.
    future<void> async_submit(In input) {
        const std::uint64_t slot = slot_of(input);
        return slots_.async_submit(slot, admission_of{core_, std::move(input)});
    }

    /// At capacity it returns false and leaves `input` as it was.
    template <std::convertible_to<In> U = In>
    [[nodiscard]] bool try_submit(U&& input) {
        if constexpr (std::same_as<std::remove_cvref_t<U>, In>) {
            const std::uint64_t slot = slot_of(input);
            if (!slots_.has_room(slot)) return false;
            return slots_.try_submit(slot, admission_of{core_, std::forward<U>(input)});
        } else {
            // Converting may use the input up, so there must be room whatever its key is.
            if (!slots_.has_room(next_slot())) return false;
            if (core_->is_by_key() && status().waiting != 0) return false;
            return try_submit<In>(std::forward<U>(input));
        }
    }

    /// `action` runs after every earlier result and before every later one.
    template <std::invocable Action>
    void on_watermark(Action action) {
        static_assert(
            detail::check_work_without_value<executor_type, std::invoke_result_t<Action>>());
        // As a task of its own, since what a runner's action submits would join that action's
        // epoch.
        auto pass = [state = core_, action = std::move(action)]() mutable {
            return state->pass_watermark(std::move(action));
        };
        slots_.on_non_record(epoch_mode::parallel,
                             [place = slots_.get_executor(), pass = std::move(pass)]() mutable {
                                 return tidegate::async(place, std::move(pass));
                             });
    }

    /// Ready when there is room for an input. Unlike `async_submit`, it reserves nothing.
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

    /// `in_flight` counts the inputs, and `epochs.pending` the watermarks. The keys are those of
    /// `key_of`, and mean nothing in the other orders.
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
    template <class Place>
    static executor_type wrong_place() {
        static_assert(
            detail::never<Place>,
            "tidegate::async_map: it runs on a mailbox, unless Policy says otherwise. For "
            "a strand, give it tidegate::strand_policy<>, or for Asio's, "
            "tidegate::asio_strand_policy<>.");
    }

    using core = detail::map_core<In, Out, executor_type>;

    struct slot_policy : detail::runner_policy_for<executor_type, failure_mode::stop> {
        static constexpr bool keys_only_share_slots = true;
    };

    // Each input is a task that lasts until its result has been emitted. So the runner provides the
    // capacity, the waiting, the watermarks and the shutdown.
    using runner = keyed_runner<std::uint64_t, slot_policy>;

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
        using returned = std::invoke_result_t<Call&, const In&, std::stop_token>;
        static_assert(detail::check_work<executor_type, returned>());
        if constexpr (detail::indirect_work<returned>) {
            return [place, call = std::move(call)](const In& input, std::stop_token stop) mutable {
                return detail::coroutine_call<executor_type, std::reference_wrapper<Call>>{
                    place, call}(std::cref(input), std::move(stop));
            };
        } else {
            return call;
        }
    }

    template <class Emit>
    static typename core::emit_function erase_emit(const executor_type& place, Emit emit) {
        using returned = std::invoke_result_t<Emit&, Out>;
        if constexpr (!detail::check_work_without_value<executor_type, returned>()) {
            return {};
        } else if constexpr (detail::any_work<returned>) {
            return [place, emit = std::move(emit)](Out&& output) mutable {
                return detail::end_of_call(place, std::ref(emit), std::move(output));
            };
        } else {
            return [emit = std::move(emit)](Out&& output) mutable {
                detail::call_to_end(emit, std::move(output));
                return future<void>{};
            };
        }
    }

    /// The runner's key for an input. If `key_of` throws, the input's call fails with that later.
    std::uint64_t slot_of(const In& input) {
        if (!core_->is_by_key()) return next_slot();
        const auto key = result<std::size_t>::of([&] { return core_->key_of(input); });
        return key ? key.value() : next_slot();
    }

    std::uint64_t next_slot() noexcept {
        return slots_taken_.fetch_add(1, std::memory_order_relaxed);
    }

    runner slots_;
    std::shared_ptr<core> core_;
    std::atomic<std::uint64_t> slots_taken_{0};  // atomic, as it moves before the owner is checked
};

}  // namespace tidegate
