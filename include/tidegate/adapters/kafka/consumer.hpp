// One thread for each partition leaves a slow handler with a few records in flight, and a pool
// loses their order and commits what has not finished. This consumer has thousands in flight, keeps
// the order of each key, and never commits past an unfinished record.
//
//     tidegate::mailbox main;
//     tidegate::kafka_consumer orders{
//         main, {.cluster = {"localhost:9092"}, .group = "billing", .topics = {"orders"}},
//         [](const tidegate::kafka_record& order) { return charge(order.key, order.value); }};
//     main.run_until(orders.run());
#pragma once

#include <concepts>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <tidegate/adapters/kafka/consumer_status.hpp>
#include <tidegate/adapters/kafka/detail/consumer_core.hpp>
#include <tidegate/adapters/kafka/options.hpp>
#include <tidegate/adapters/kafka/record.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/future/detail/work.hpp>

namespace tidegate {

template <class F>
concept kafka_handler = std::invocable<F&, const kafka_record&> ||
                        std::invocable<F&, const kafka_record&, std::stop_token>;

/// A member of a consumer group that calls `handler(record)` or `handler(record, stop_token)` for
/// each record, at least once. The handler returns nothing or a future, or is a coroutine, and the
/// record stays valid until that work has ended.
///
/// Thread safety: the mailbox's thread, where the handler is called too. `close()`, `cancel()` and
/// destruction may come from any thread.
/// Blocking: a handler must not block. For work that does, return `async(pool, work)`.
/// Lifetime: destruction cancels and does not wait. No handler runs once `run`'s future has
/// settled.
class kafka_consumer {
public:
    /// Throws `errc::invalid_argument` for a wrong option or property. It does not connect yet.
    template <std::move_constructible Handler>
    kafka_consumer(mailbox_executor home, kafka_consumer_options options, Handler handler) {
        static_assert(kafka_handler<Handler>,
                      "tidegate::kafka_consumer: the handler must take a const "
                      "tidegate::kafka_record&, and may take a std::stop_token after it.");
        if constexpr (kafka_handler<Handler>) {
            core_ =
                std::make_shared<core>(home, std::move(options), erase(home, std::move(handler)));
            stop_ = [](core& of, bool drops_work) noexcept { of.ask_to_stop(drops_work); };
        }
    }

    template <context_of<mailbox_executor> Context, std::move_constructible Handler>
    kafka_consumer(Context& home, kafka_consumer_options options, Handler handler)
        : kafka_consumer(home.get_executor(), std::move(options), std::move(handler)) {}

    kafka_consumer(const kafka_consumer&) = delete;
    kafka_consumer& operator=(const kafka_consumer&) = delete;
    ~kafka_consumer() { cancel(); }

    /// Joins the group, and handles records until the consumer is closed or fails. If a record can
    /// be neither handled nor set aside, the future fails with a `stage_error` that names it.
    template <class Use = detail::on_use>
    future<void> run() {
        auto& state = entered<Use>();
        if (std::exchange(state.has_run, true)) {
            detail::raise(errc::no_state, "a kafka_consumer runs once; make another one");
        }
        return spawn(state.home, state.run(core_));
    }

    /// Takes no more records, gives those in flight `drain_timeout` to finish, commits and leaves.
    void close() noexcept { stop_(*core_, false); }

    /// Asks the running handlers to stop, and leaves with no commit and `errc::cancelled`.
    void cancel() noexcept { stop_(*core_, true); }

    template <class Use = detail::on_use>
    [[nodiscard]] kafka_consumer_status status() const {
        return entered<Use>().status();
    }

private:
    using core = detail::kafka::consumer_core<>;

    template <class Use>
    detail::kafka::consumer_core<Use>& entered() const {
        detail::kafka::consumer_core<Use>& state = *core_;
        if (state.home.running_in_this_thread()) return state;
        detail::raise(
            errc::wrong_thread,
            "a kafka_consumer belongs to its mailbox; hop there first with async(main, f)");
    }

    template <class Handler>
    static detail::kafka::erased_handler erase(mailbox_executor home, Handler handler) {
        return [home, shared = std::make_shared<Handler>(std::move(handler))](
                   const kafka_record& record, const std::stop_token& stop) {
            if constexpr (std::invocable<Handler&, const kafka_record&>) {
                return outcome_of(home, [&] { return (*shared)(record); });
            } else {
                return outcome_of(home, [&] { return (*shared)(record, stop); });
            }
        };
    }

    /// Calls `call` before it returns. The future is empty if the work has finished.
    template <class Call>
    static future<void> outcome_of(const mailbox_executor& home, const Call& call) {
        using returned = std::invoke_result_t<const Call&>;
        if constexpr (!detail::check_work_without_value<mailbox_executor, returned>()) {
            return {};
        } else if constexpr (std::same_as<returned, future<void>> ||
                             std::same_as<returned, lazy<void>>) {
            future<void> pending = detail::future_of_work(home, call());
            if (!pending.is_ready()) return pending;
            std::move(pending).get();
            return {};
        } else if constexpr (detail::any_work<returned>) {
            return detail::end_of_call(home, [work = call()]() mutable { return std::move(work); });
        } else {
            detail::call_to_end(call);
            return {};
        }
    }

    std::shared_ptr<core> core_;
    // A pointer, so that only a program that makes a consumer compiles one.
    void (*stop_)(core&, bool) noexcept = nullptr;
};

}  // namespace tidegate
