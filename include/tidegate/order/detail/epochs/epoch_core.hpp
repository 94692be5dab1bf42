// The state that an `epoch_manager` shares with its tickets, which may outlive it.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/order/detail/epochs/epoch_queue.hpp>

namespace tidegate::detail {

/// Completing a ticket lowers its epoch's plain counter, on the owner thread. A ticket may be
/// dropped on any thread, so a drop sets two atomic flags instead. The counter then never reaches
/// zero, which stops the epoch.
///
/// `balance_` decides who frees this object. Each drop subtracts one, and the manager's destructor
/// adds the number of tickets that were never completed. Whoever brings `balance_` to zero frees
/// the object.
template <std::move_constructible Action, epoch_observer Observer>
class epoch_core {
    struct epoch_tag {
        explicit epoch_tag(epoch_core* shared) noexcept : manager(shared) {}
        epoch_tag(const epoch_tag& before) noexcept : manager(before.manager) {}

        // A copy of the owner thread, which saves a ticket one load. Null once the manager is gone.
        std::atomic<thread_id> completer{current_thread()};
        epoch_core* manager;
        std::atomic<bool> dropped{false};
    };

public:
    using queue = epoch_queue<Action, Observer, epoch_tag>;
    using epoch = typename queue::epoch;

    epoch_core(std::size_t max_pending, Observer observer)
        : max_pending_(max_pending), epochs_(std::move(observer), epoch_tag{this}) {}

    /// The queue, with dropped tickets accounted for.
    queue& enter() {
        check_owner();
        notice_drops();
        return epochs_;
    }

    [[nodiscard]] bool accepting() {
        enter();
        return joinable() != nullptr;
    }

    epoch* admit() {
        if (fast_path_.load(std::memory_order_relaxed) != current_thread()) [[unlikely]] {
            return admit_slowly();
        }
        ++epochs_.open().outstanding;
        return &epochs_.open();
    }

    void seal(epoch_mode mode, Action action, std::optional<Action> trigger) {
        enter();
        refuse_if_stopped();
        if (epochs_.pending() >= max_pending_) refuse_as_full();
        shut_fast_path();
        epochs_.seal(mode, std::move(action), std::move(trigger));
        advance();
    }

    void check_owner() const {
        if (!owner_.running_in_this_thread()) [[unlikely]] {
            raise(errc::wrong_thread,
                  "an epoch_manager and its tickets belong to the thread that constructed it; hop "
                  "there first with then(owner_executor, f)");
        }
    }

    // A ticket's calls. Those that use the ticket up may free this object.

    /// Whether the caller is the owner and the manager exists, so that count_out() will do.
    static bool is_on_owner(const epoch& e) noexcept {
        return e.tag.completer.load(std::memory_order_relaxed) == current_thread();
    }

    static void count_out(epoch& e) noexcept {
        if (--e.outstanding == 0) e.tag.manager->advance();
    }

    [[gnu::noinline]] void complete(epoch& e) noexcept { orphaned_ ? drop(e) : count_out(e); }

    void fail(epoch& e, const std::exception_ptr& cause) noexcept {
        shut_fast_path();
        epochs_.fail(e, cause, false);
        complete(e);
    }

    void derive(epoch& e) noexcept {
        ++e.outstanding;
        if (orphaned_) balance_.fetch_add(1, std::memory_order_relaxed);
    }

    /// Any thread.
    void drop(epoch& e) noexcept {
        e.tag.dropped.store(true);
        unnoticed_drop_.store(true);
        fast_path_.store(nullptr);
        settle_balance(-1);
    }

    void close() {
        enter();
        shut_fast_path();
        closed_ = true;
    }

    void cancel() {
        close();
        drop_actions();
    }

    /// The manager is gone.
    void orphan() noexcept {
        if (epochs_.acting()) abort_with("an epoch_manager was destroyed by its own action");
        notice_drops();
        if (epochs_.pending() != 0) drop_actions();
        epochs_.stop_at(epochs_.oldest());  // so that late tickets never reach the observer
        orphaned_ = true;
        std::size_t tickets = 0;
        for (epoch* e = &epochs_.oldest(); e != nullptr; e = e->next.get()) {
            tickets += e->outstanding;
            e->tag.completer.store(nullptr, std::memory_order_relaxed);
        }
        settle_balance(static_cast<std::ptrdiff_t>(tickets));
    }

private:
    [[nodiscard]] epoch* joinable() const noexcept {
        if (epochs_.acting()) {
            return epochs_.has_failed(epochs_.oldest()) ? nullptr : &epochs_.oldest();
        }
        const bool gated = closed_ || epochs_.has_failed() || epochs_.awaits_serial() ||
                           epochs_.pending() >= max_pending_;
        return gated ? nullptr : &epochs_.open();
    }

    [[gnu::noinline]] epoch* admit_slowly() {
        enter();
        epoch* target = joinable();
        if (target == nullptr) refuse();
        if (!epochs_.acting()) {
            // Sequentially consistent with drop(): either this thread sees `unnoticed_drop_`, or
            // drop() clears `fast_path_` after this store.
            fast_path_.store(current_thread());
            if (unnoticed_drop_.load()) shut_fast_path();
        }
        ++target->outstanding;
        return target;
    }

    void shut_fast_path() noexcept { fast_path_.store(nullptr, std::memory_order_relaxed); }

    [[gnu::noinline]] void advance() noexcept {
        if (!epochs_.is_due()) return;
        shut_fast_path();
        const task_scope actions_may_not_wait;
        epochs_.advance();
    }

    void notice_drops() noexcept {
        if (!unnoticed_drop_.load() || !unnoticed_drop_.exchange(false)) return;
        shut_fast_path();
        for (epoch* e = &epochs_.oldest(); e != nullptr && !epochs_.has_failed(*e);
             e = e->next.get()) {
            if (!e->tag.dropped.load()) continue;
            const std::string text = "a ticket of epoch " + std::to_string(e->id) +
                                     " was destroyed without complete(), so its work may be lost "
                                     "and no action from that epoch on will run";
            return epochs_.fail(*e, make_failure(errc::ticket_dropped, text), false);
        }
    }

    void drop_actions() noexcept { epochs_.cancel(stock_failure<errc::cancelled>()); }

    void settle_balance(std::ptrdiff_t change) noexcept {
        // Release publishes this side's last use; acquire shows them all to the one who deletes.
        if (balance_.fetch_add(change, std::memory_order_acq_rel) + change == 0) delete this;
    }

    void refuse_if_stopped() {
        if (epochs_.has_failed()) {
            std::rethrow_exception(epochs_.acting() ? epochs_.failure() : epochs_.read_failure());
        }
        if (closed_) raise(errc::closed, "this epoch_manager is closed and takes no new work");
    }

    [[noreturn]] void refuse() {
        refuse_if_stopped();
        if (!epochs_.awaits_serial()) refuse_as_full();
        raise(errc::queue_full, "a serial epoch has not finished: " + describe_oldest() +
                                    "; wait until accepting() is true");
    }

    [[noreturn]] void refuse_as_full() const {
        raise(errc::queue_full,
              std::to_string(max_pending_) +
                  " epochs are pending, which is max_pending_epochs: " + describe_oldest());
    }

    [[nodiscard]] std::string describe_oldest() const {
        return "epoch " + std::to_string(epochs_.oldest().id) + " waits for " +
               std::to_string(epochs_.oldest().outstanding) + " ticket(s)";
    }

    const thread_owner owner_;
    std::atomic<thread_id> fast_path_{nullptr};  // the owner, while nothing gates the open epoch
    bool orphaned_ = false;
    bool closed_ = false;
    std::atomic<bool> unnoticed_drop_{false};
    std::atomic<std::ptrdiff_t> balance_{0};
    std::size_t max_pending_;
    queue epochs_;
};

}  // namespace tidegate::detail
