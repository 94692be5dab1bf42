// The state of an `async_map`: each input is passed to the call, and its result waits for its turn
// and is emitted.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/future/detail/work.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/retry.hpp>
#include <tidegate/future/timeout.hpp>
#include <tidegate/order/keyed_runner.hpp>
#include <tidegate/order/map_options.hpp>

namespace tidegate::detail {

template <serial_executor Executor, failure_mode OnFailure>
struct runner_policy_for : default_runner_policy {
    using executor_type = Executor;
    static constexpr failure_mode on_failure = OnFailure;
};

/// The `async_map` and each call under way keep this object alive. Only the executor may use it,
/// except for request_stop() and the destructor.
template <std::move_constructible In, std::move_constructible Out, timer_executor Executor>
class map_core : public std::enable_shared_from_this<map_core<In, Out, Executor>> {
public:
    using call_function = unique_function<future<Out>(const In&, std::stop_token)>;
    /// Returns an empty future if it has finished.
    using emit_function = unique_function<future<void>(Out&&)>;

    map_core(const Executor& place, call_function call, emit_function emit,
             map_options<In, Out> options)
        : executor_(place),
          call_(std::move(call)),
          emit_(std::move(emit)),
          options_(std::move(options)),
          key_order_(place, {.max_in_flight = options_.capacity}) {
        auto& deadline = options_.retry.deadline;
        if (options_.timeout)
            deadline = std::min(*options_.timeout, deadline.value_or(duration::max()));
    }

    map_core(const map_core&) = delete;
    map_core& operator=(const map_core&) = delete;

    ~map_core() {
        for (entry& left : entries_) {
            if (left.emitted) drop(left);
        }
    }

    /// Starts the call. The future is ready once its result has been emitted.
    future<void> add(In&& input, epoch_id epoch) {
        const auto added = entries_.insert(entries_.end(), {std::move(input), inputs_++, epoch});
        const auto start = [&](const std::stop_token& /*unused*/) { return call_in_turn(added); };
        return start_work(executor_, start, {})
            .handle(executor_, [self = this->shared_from_this(), added](result<Out>&& outcome) {
                return self->on_result(added, std::move(outcome));
            });
    }

    /// Runs a watermark's action. Every earlier result has been emitted, and later results may be
    /// emitted once the action has ended.
    template <std::invocable Action>
    auto pass_watermark(Action&& action) {
        throw_if_stopped();
        if constexpr (any_work<std::invoke_result_t<Action>>) {
            return end_of_call(executor_, std::forward<Action>(action))
                .handle(executor_, [self = this->shared_from_this()](const result<void>& passed) {
                    self->end_watermark(passed);
                });
        } else {
            end_watermark(result<void>::of(std::forward<Action>(action)));
        }
    }

    [[nodiscard]] bool is_by_key() const noexcept { return options_.order == map_order::by_key; }
    [[nodiscard]] std::size_t key_of(const In& input) const { return options_.key_of(input); }

    /// Nothing more is emitted. Any thread.
    void request_stop() noexcept { stop_.request_stop(); }

    void cancel() {
        request_stop();
        emit_due();
    }

    [[nodiscard]] std::vector<In> unemitted() const {
        std::vector<In> inputs;
        for (const entry& each : entries_) inputs.push_back(each.input);
        return inputs;
    }

private:
    struct entry {
        In input;
        std::uint64_t number;
        epoch_id epoch;
        std::optional<result<Out>> outcome{};
        state_writer<void> emitted{};
    };
    using position = typename std::list<entry>::iterator;

    future<Out> call_in_turn(position at) {
        if (!is_by_key()) return call(at);
        // Weak, as a queued task would otherwise keep its own runner alive.
        return key_order_.submit_with_result(key_of(at->input),
                                             [weak = this->weak_from_this(), at] {
                                                 const auto self = weak.lock();
                                                 if (!self)
                                                     rethrow(stock_failure<errc::cancelled>());
                                                 return self->call(at);
                                             });
    }

    future<Out> call(position at) {
        throw_if_stopped();
        auto self = this->shared_from_this();
        const retry_options& limits = options_.retry;
        const auto attempt = [this, at](std::stop_token stop) {
            return call_(at->input, std::move(stop));
        };
        const auto again = [this](const result<Out>& outcome) {
            return options_.should_retry(outcome);
        };
        future<Out> outcome =
            limits.max_attempts == 1 && !limits.deadline && !limits.attempt_timeout
                ? attempt(stop_.get_token())
                : retry(executor_, limits, attempt, again, stop_.get_token());
        // The call may use its input until it ends, so keep this object alive even if the
        // `async_map` is destroyed.
        return std::move(outcome).handle(
            inline_executor{},
            [self = std::move(self)](result<Out>&& ended) { return std::move(ended).value(); });
    }

    future<void> on_result(position at, result<Out>&& outcome) {
        store_or_fail(at->outcome, std::move(outcome));
        future<void> emitted = at->emitted.open();
        // Equal keys keep their order of insertion, which is the order of completion.
        finished_.emplace(options_.order == map_order::ordered ? at->number : at->epoch, at);
        emit_due();
        return emitted;
    }

    void emit_due() {
        if (std::exchange(emitting_, true)) return;
        while (!finished_.empty() &&
               (stop_.stop_requested() || is_due(finished_.begin()->second))) {
            const position next = finished_.extract(finished_.begin()).mapped();
            if (stop_.stop_requested()) {
                drop(*next);  // but keep its input, for unemitted()
            } else if (!emit(next)) {
                return;  // and `emitting_` stays set until that result is out
            }
        }
        emitting_ = false;
    }

    [[nodiscard]] bool is_due(position at) const noexcept {
        return at->epoch == emitting_epoch_ &&
               (options_.order != map_order::ordered || at == entries_.begin());
    }

    /// Returns false if emitting has not finished. A failure takes effect only here, in its turn,
    /// so that everything before it still comes out.
    bool emit(position at) noexcept {
        future<void> pending;
        result<void> sent = result<void>::of([&] {
            result<Out>& outcome = *at->outcome;
            pending = emit_(!outcome && options_.fallback
                                ? options_.fallback(at->input, outcome.failure())
                                : std::move(outcome).value());
            if (pending.valid() && pending.is_ready()) std::move(pending).get();
        });
        state_writer<void> emitted = std::move(at->emitted);
        if (pending.valid()) {
            await_emit(at, std::move(pending), std::move(emitted));
            return false;
        }
        end_emit(at, sent);
        emitted.set_result(std::move(sent));
        return true;
    }

    void await_emit(position at, future<void> pending, state_writer<void> emitted) {
        const auto go_on = [self = this->shared_from_this(), at](const result<void>& sent) {
            self->end_emit(at, sent);
            self->emitting_ = false;
            self->emit_due();
            sent.value();
        };
        // A separate inline continuation, so that the input's task also fails if the executor is
        // closed.
        auto report = [emitted = std::move(emitted)](result<void>&& sent) mutable {
            emitted.set_result(std::move(sent));
        };
        (void)std::move(pending)
            .handle(executor_, go_on)
            .handle(inline_executor{}, std::move(report));
    }

    void end_emit(position at, const result<void>& sent) noexcept {
        if (sent) {
            entries_.erase(at);
        } else {
            stop_for(sent.failure());
        }
    }

    void end_watermark(const result<void>& passed) {
        if (passed) {
            ++emitting_epoch_;
        } else {
            stop_for(passed.failure());
        }
        emit_due();
        passed.value();
    }

    void throw_if_stopped() const {
        if (stop_.stop_requested()) rethrow(cause_);
    }

    void stop_for(const std::exception_ptr& cause) noexcept {
        cause_ = cause;
        request_stop();
    }

    void drop(entry& unwanted) noexcept {
        const std::exception_ptr& own = unwanted.outcome->failure();
        if (own && own != cause_ && !is_cancellation(own)) report_unread(own);
        unwanted.emitted.set_failure(cause_);
    }

    Executor executor_;
    call_function call_;
    emit_function emit_;
    map_options<In, Out> options_;
    std::list<entry> entries_;                         // in input order
    std::multimap<std::uint64_t, position> finished_;  // in the order they will be emitted
    std::uint64_t inputs_ = 0;
    epoch_id emitting_epoch_ = 0;
    bool emitting_ = false;
    std::stop_source stop_;
    std::exception_ptr cause_ = stock_failure<errc::cancelled>();  // of the stop
    keyed_runner<std::size_t, runner_policy_for<Executor, failure_mode::report_and_go_on>>
        key_order_;
};

}  // namespace tidegate::detail
