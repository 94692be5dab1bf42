// The queue of unfinished epochs, and the one rule by which it advances.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate::detail {

/// Only the oldest epoch advances, and only while it has no work outstanding: its trigger runs,
/// then its action, then the epoch is removed. Work that the trigger or the action adds to the
/// epoch is waited for before the next step. A failed epoch never advances, so neither does any
/// later epoch.
///
/// The users of this class count the work and check the owner. `Tag` is the data that they keep
/// with each epoch; a new epoch copies its tag from the epoch before.
template <std::move_constructible Action, epoch_observer Observer, std::destructible Tag>
class epoch_queue {
public:
    struct epoch : pooled {
        epoch(epoch_id number, const Tag& first_tag) noexcept : tag(first_tag), id(number) {}

        std::size_t outstanding = 0;
        Tag tag;
        epoch_id id;
        epoch_mode mode = epoch_mode::parallel;
        std::optional<Action> trigger;
        std::optional<Action> action;
        std::unique_ptr<epoch> next;  // null for the open epoch
    };

    epoch_queue(Observer observer, const Tag& tag)
        : oldest_(std::make_unique<epoch>(0, tag)), observer_(std::move(observer)) {}

    epoch_queue(const epoch_queue&) = delete;
    epoch_queue& operator=(const epoch_queue&) = delete;

    ~epoch_queue() {
        if (failure_ && !failure_read_) report_unread(failure_);
        while (oldest_) oldest_ = std::move(oldest_->next);
    }

    [[nodiscard]] epoch& oldest() const noexcept { return *oldest_; }
    [[nodiscard]] epoch& open() const noexcept { return *open_; }
    [[nodiscard]] std::size_t pending() const noexcept { return open_->id - oldest_->id; }
    [[nodiscard]] bool awaits_serial() const noexcept { return serial_pending_ != 0; }
    [[nodiscard]] Observer& observer() noexcept { return observer_; }

    /// Whether the caller is inside a trigger or an action, whose work joins `oldest()`.
    [[nodiscard]] bool acting() const noexcept { return acting_; }

    /// Closes the open epoch. Call advance() afterwards.
    void seal(epoch_mode mode, Action action, std::optional<Action> trigger) {
        auto following = std::make_unique<epoch>(open_->id + 1, open_->tag);
        epoch& closed = *open_;
        if (trigger) closed.trigger.emplace(std::move(*trigger));
        closed.action.emplace(std::move(action));
        closed.mode = mode;
        closed.next = std::move(following);
        open_ = closed.next.get();
        if (mode == epoch_mode::serial) ++serial_pending_;
        observer_.on_closed(closed.id, mode);
    }

    /// Whether advance() has something to do.
    [[nodiscard]] bool is_due() const noexcept {
        return oldest_->outstanding == 0 && oldest_->next && !has_failed(*oldest_);
    }

    /// Takes every step that is due. A call from inside one returns at once.
    void advance() noexcept {
        if (acting_) return;
        while (is_due()) step();
    }

    /// Takes the one step that is due.
    void step() noexcept {
        epoch& head = *oldest_;
        if (head.trigger) return act(head.trigger);
        if (head.action) return act(head.action);
        if (head.mode == epoch_mode::serial) --serial_pending_;
        const epoch_id finished = head.id;
        oldest_ = std::move(head.next);
        observer_.on_finished(finished);
    }

    [[nodiscard]] bool has_failed() const noexcept { return failed_from_ != none; }
    [[nodiscard]] bool has_failed(const epoch& e) const noexcept { return e.id >= failed_from_; }

    /// No action from `from` on will run. The first cause is kept; a later one is reported as
    /// unread, unless `read` says that somebody has been given it.
    void fail(epoch& from, const std::exception_ptr& cause, bool read) noexcept {
        if (!failure_) failure_ = cause;
        if (cause == failure_) {
            failure_read_ = failure_read_ || read;
        } else if (!read) {
            report_unread(cause);
        }
        announce_and_stop(from, cause);
    }

    /// Fails every epoch, for a reason that needs no report. An earlier cause stays unread even if
    /// it is the same object, as stock failures are shared.
    void cancel(const std::exception_ptr& reason) noexcept {
        if (!failure_) {
            failure_ = reason;
            failure_read_ = true;
        }
        announce_and_stop(*oldest_, reason);
    }

    /// Drops the actions from `from` on, and does not tell the observer.
    void stop_at(epoch& from) noexcept {
        if (has_failed(from)) return;
        const epoch_id end = std::exchange(failed_from_, from.id);
        for (epoch* e = &from; e != nullptr && e->id < end; e = e->next.get()) {
            take(e->trigger);
            take(e->action);
        }
    }

    /// The first cause. Throwing the cause into a task or an action does not count as reading it,
    /// because the task may just fail with the same cause.
    [[nodiscard]] const std::exception_ptr& failure() const noexcept { return failure_; }

    /// The first cause, which counts as read from now on.
    const std::exception_ptr& read_failure() noexcept {
        failure_read_ = static_cast<bool>(failure_);
        return failure_;
    }

    [[nodiscard]] epoch_status status() const noexcept {
        return {.oldest = oldest_->id,
                .outstanding = oldest_->outstanding,
                .open = open_->id,
                .pending = pending(),
                .failed = has_failed() ? std::optional(failed_from_) : std::nullopt};
    }

private:
    static constexpr epoch_id none = ~epoch_id{0};

    // The slot is emptied before user code runs, so re-entry cannot run or destroy an action twice.
    static std::optional<Action> take(std::optional<Action>& slot) {
        if (!slot) return std::nullopt;
        std::optional<Action> taken(std::in_place, std::move(*slot));
        slot.reset();
        return taken;
    }

    void announce_and_stop(epoch& from, const std::exception_ptr& cause) noexcept {
        if (!has_failed(from)) observer_.on_failed(from.id, cause);
        stop_at(from);
    }

    void act(std::optional<Action>& slot) noexcept {
        acting_ = true;
        try {
            call_to_end(*take(slot));
        } catch (...) {
            fail(*oldest_, std::current_exception(), false);
        }
        acting_ = false;
    }

    std::unique_ptr<epoch> oldest_;
    epoch* open_ = oldest_.get();
    std::size_t serial_pending_ = 0;
    epoch_id failed_from_ = none;
    bool acting_ = false;
    bool failure_read_ = false;
    std::exception_ptr failure_;
    [[no_unique_address]] Observer observer_;
};

}  // namespace tidegate::detail
