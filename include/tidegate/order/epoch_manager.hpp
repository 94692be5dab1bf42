// When records finish out of order, a commit must not cover one that is still running. An epoch
// manager runs each non-record's action only after all the records that came before it.
//
//     tidegate::epoch_manager<> epochs;
//     auto first = epochs.on_record();
//     epochs.on_non_record(tidegate::epoch_mode::parallel, [] { commit_offset(); });
//     auto second = epochs.on_record();
//     second.complete();
//     first.complete();  // commits
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/order/detail/epochs/epoch_core.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate {

template <class P>
concept epoch_policy = std::move_constructible<typename P::action> &&
                       std::invocable<typename P::action> && epoch_observer<typename P::observer>;

/// Derive from it and replace what differs.
struct default_epoch_policy {
    /// How triggers and actions are stored. This one takes any callable, move-only ones too.
    using action = detail::unique_function<void()>;
    using observer = no_epoch_observer;
};

struct epoch_options {
    /// With this many epochs closed but unfinished, records and non-records are refused.
    std::size_t max_pending_epochs = std::size_t{1} << 20U;
};

/// Each record holds a ticket for the epoch it arrived in. A non-record closes that epoch with an
/// action, which runs once, after every earlier ticket is complete and every earlier action has
/// run.
///
/// A ticket destroyed without `complete()`, or an action that throws, fails its epoch. No action
/// from there on runs, so a commit never covers lost work; earlier epochs still finish. From then
/// on `on_record` and `on_non_record` throw the failure. If nobody reads it, it goes to the hook.
///
/// Thread safety: the constructing thread only, but a ticket may be destroyed anywhere.
/// Blocking: never. Actions run inside the call that makes them due.
/// Lifetime: destruction drops the actions that have not run. Tickets may outlive the manager.
/// Do not destroy a manager from one of its own actions.
template <class Policy = default_epoch_policy>
class epoch_manager {
    static_assert(
        epoch_policy<Policy>,
        "tidegate::epoch_manager: Policy must name a callable `action` and an `observer` "
        "with noexcept on_closed, on_finished and on_failed, which return void. Derive it from "
        "tidegate::default_epoch_policy.");

public:
    using action = typename Policy::action;
    using observer_type = typename Policy::observer;

private:
    using core = detail::epoch_core<action, observer_type>;

public:
    /// Holds its epoch back until it is completed. One pointer; move-only.
    class [[nodiscard]] ticket {
    public:
        ticket() noexcept = default;

        /// False if default-constructed, moved from or used up. Other calls then throw `no_state`.
        explicit operator bool() const noexcept { return epoch_ != nullptr; }

        [[nodiscard]] epoch_id epoch() const { return checked().id; }

        /// The work is done. Runs the actions that this makes due.
        void complete() {
            if (epoch_ && core::is_on_owner(*epoch_)) [[likely]] {
                return core::count_out(*epoch_.release());
            }
            checked().tag.manager->complete(*epoch_.release());
        }

        /// The work is lost, for this reason.
        void fail(const std::exception_ptr& cause) {
            if (!cause) detail::raise(errc::invalid_argument, "ticket::fail: the cause is null");
            checked().tag.manager->fail(*epoch_.release(), cause);
        }

        /// Another ticket for the same epoch, even a closed one, for work that this work starts.
        ticket derive() const {
            checked().tag.manager->derive(*epoch_);
            return ticket(epoch_.get());
        }

    private:
        friend epoch_manager;
        using node = typename core::epoch;

        struct dropper {
            [[gnu::noinline]] void operator()(node* e) const noexcept { e->tag.manager->drop(*e); }
        };

        explicit ticket(node* e) noexcept : epoch_(e) {}

        [[nodiscard]] node& checked() const {
            if (!epoch_) detail::raise(errc::no_state, "this ticket was used up or moved from");
            epoch_->tag.manager->check_owner();
            return *epoch_;
        }

        std::unique_ptr<node, dropper> epoch_;
    };

    epoch_manager() : epoch_manager(epoch_options{}) {}

    explicit epoch_manager(epoch_options options, observer_type observer = {}) {
        detail::require_positive(options.max_pending_epochs, "epoch_manager: max_pending_epochs");
        core_ = new core(options.max_pending_epochs, std::move(observer));
    }

    epoch_manager(const epoch_manager&) = delete;
    epoch_manager& operator=(const epoch_manager&) = delete;
    ~epoch_manager() { core_->orphan(); }

    /// Whether `on_record` would succeed.
    [[nodiscard]] bool accepting() const { return core_->accepting(); }

    /// A ticket for the open epoch; inside a trigger or an action, for that one's own epoch.
    /// Throws `errc::queue_full` behind an unfinished serial epoch or at `max_pending_epochs`.
    ticket on_record() { return ticket(core_->admit()); }

    /// Closes the open epoch. If nothing is outstanding, the action runs inside this call.
    void on_non_record(epoch_mode mode, action final_action) {
        check_callable(final_action);
        core_->seal(mode, std::move(final_action), std::nullopt);
    }

    /// The trigger runs first, once the epoch's records are done, and the final action waits for
    /// the records that it starts.
    void on_non_record(epoch_mode mode, action final_action, action trigger) {
        check_callable(final_action);
        check_callable(trigger);
        core_->seal(mode, std::move(final_action), std::move(trigger));
    }

    /// For an action or a trigger that returns something which `action` would drop. A failed
    /// `result` fails the epoch.
    template <std::invocable... Callables>
        requires std::is_void_v<std::invoke_result_t<action>> &&
                 (!detail::droppable<std::invoke_result_t<Callables>> || ...)
    void on_non_record(epoch_mode mode, Callables... callables) {
        constexpr bool is_unfinished =
            (detail::unfinished_work<std::invoke_result_t<Callables>> || ...);
        static_assert(!is_unfinished,
                      "tidegate::epoch_manager: an action or a trigger cannot be a coroutine or "
                      "return a future, as the manager has no executor to wait on. Take a ticket "
                      "with on_record() inside it and complete that when the work is done, or use "
                      "keyed_runner::on_non_record, which waits.");
        if constexpr (!is_unfinished) on_non_record(mode, as_action(std::move(callables))...);
    }

    [[nodiscard]] epoch_status status() const { return core_->enter().status(); }

    /// Why an epoch failed, or null.
    [[nodiscard]] std::exception_ptr failure() const { return core_->enter().read_failure(); }

    [[nodiscard]] observer_type& observer() const { return core_->enter().observer(); }

    /// Refuses new records and non-records, and lets the pending epochs finish.
    void close() { core_->close(); }

    /// Closes, and fails the unfinished epochs with `errc::cancelled`.
    void cancel() { core_->cancel(); }

private:
    template <std::invocable F>
    static action as_action(F callable) {
        return [callable = std::move(callable)]() mutable { detail::call_to_end(callable); };
    }

    static void check_callable(const action& given) {
        if constexpr (std::constructible_from<bool, const action&>) {
            if (static_cast<bool>(given)) return;
            detail::raise(errc::invalid_argument,
                          "on_non_record: an action or a trigger is empty; to do nothing, pass a "
                          "callable that does nothing");
        }
    }

    core* core_ = nullptr;  // frees itself after the manager and the last ticket
};

}  // namespace tidegate
