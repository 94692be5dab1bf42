// A `mailbox` or a `manual_executor` belongs to one thread, and may be destroyed while others still
// have work for it. Those threads post through this handle, which is cheap to copy and always safe
// to use.
//
//     const tidegate::mailbox_executor place = main.get_executor();
//     std::jthread other([place] { place.execute([] { log("on the mailbox's thread"); }); });
#pragma once

#include <cstdint>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/detail/mail_loop.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/executor/timer.hpp>

namespace tidegate {
namespace detail {
class loop_holder;
class producer_wait;
}  // namespace detail

/// Safe to use after its mailbox is closed or destroyed: the task is then dropped.
class mailbox_executor {
public:
    [[gnu::always_inline]] void execute(task work) const { loop_->post(stamp_, work.release()); }

    /// Runs `work` when there is no other mail, before the loop waits or `poll` returns, or after
    /// 4,096 ordinary tasks. Called from another thread, it is ordinary mail.
    void on_idle(task work) const { loop_->post_idle(generation(), work.release()); }

    /// The time on its clock.
    [[nodiscard]] time_point now() const noexcept { return loop_->shared().now(); }

    /// Queues `work` as an ordinary task once the deadline has come. Closing drops it.
    template <class = detail::on_use>
    timer execute_at(time_point deadline, task work) const {
        return {loop_->shared(), generation(), deadline, work};
    }

    /// The mailbox's thread. Ask while the mailbox exists.
    [[nodiscard]] thread_owner owner() const noexcept { return thread_owner(loop_->owner()); }

    /// True on the mailbox's thread, until the mailbox is destroyed.
    [[nodiscard]] bool running_in_this_thread() const noexcept {
        return loop_->is_owner(generation());
    }

    friend bool operator==(const mailbox_executor&, const mailbox_executor&) = default;

private:
    friend detail::loop_holder;
    friend detail::producer_wait;
    friend detail::serial_traits<mailbox_executor>;

    static constexpr std::uint64_t urgent_bit = detail::mail_loop::urgent_bit;

    mailbox_executor(detail::mail_loop& loop, std::uint64_t generation, bool urgent) noexcept
        : loop_(&loop), stamp_(urgent ? generation | urgent_bit : generation) {}

    [[nodiscard]] std::uint64_t generation() const noexcept { return stamp_ & ~urgent_bit; }

    // Two words in all, as every continuation holds one of these.
    detail::mail_loop* loop_;
    std::uint64_t stamp_;
};

namespace detail {

template <>
struct serial_traits<mailbox_executor> {
    static constexpr bool drops_serially = true;

    static bool is_in_task(const mailbox_executor& place) noexcept {
        return place.loop_->is_local(place.stamp_) && place.loop_->is_running();
    }

    static bool post_after_close(const mailbox_executor& place, task_node* node) noexcept {
        return place.loop_->shared().post_after_close(place.generation(), node);
    }
};

/// Lets a producer that is outside any task run its mailbox while it waits for room.
class producer_wait {
public:
    /// The loop to run, or null where waiting is not allowed.
    static mail_loop* loop_of(const mailbox_executor& place) noexcept {
        mail_loop& loop = *place.loop_;
        return loop.is_local(place.generation()) && loop.is_mailbox() && !in_task() ? &loop
                                                                                    : nullptr;
    }

    static mail_loop* loop_of(const auto& /*other_executor*/) noexcept { return nullptr; }

    /// Runs the mail that is waiting, where waiting is allowed.
    [[gnu::always_inline]] static void catch_up(const mailbox_executor& place) {
        mail_loop& loop = *place.loop_;
        if (loop.is_local(place.generation()) && loop.may_have_mail() && loop.is_mailbox() &&
            !in_task()) {
            loop.catch_up();
        }
    }

    static void catch_up(const auto& /*other_executor*/) noexcept {}
};

/// What `mailbox` and `manual_executor` have in common.
class loop_holder {
public:
    using executor_type = mailbox_executor;

    loop_holder(const loop_holder&) = delete;
    loop_holder& operator=(const loop_holder&) = delete;

    /// Its tasks run in posting order. Any thread.
    [[nodiscard]] mailbox_executor get_executor() const noexcept {
        return {*loop_, generation_, false};
    }

    /// Its tasks run before ordinary mail, which still gets a turn after every 64. Any thread.
    [[nodiscard]] mailbox_executor get_urgent_executor() const noexcept {
        return {*loop_, generation_, true};
    }

    /// See `mailbox_executor::on_idle`.
    void on_idle(task work) const { get_executor().on_idle(std::move(work)); }

    [[nodiscard]] thread_owner owner() const noexcept { return get_executor().owner(); }

    /// Runs mail until there is none, and returns how much ran. Never waits. Owner only.
    std::size_t poll() { return loop_->poll(); }

    /// How many tasks are queued. Owner only.
    [[nodiscard]] std::size_t pending() const {
        loop_->check_owner();
        return loop_->pending();
    }

    /// How many timers are waiting for their deadline. Any thread.
    [[nodiscard]] std::size_t pending_timers() const noexcept {
        return loop_->shared().count_timers();
    }

    /// Refuses new mail and drops the timers; what is queued can still be run. Any thread.
    void close() noexcept { loop_->close(); }

    /// Closes, and drops what is queued. Owner only.
    void cancel() {
        loop_->check_owner();
        loop_->cancel();
    }

protected:
    loop_holder(any_wait_policy spin, clock_source auto clock) {
        generation_ = loop_->open(std::move(spin), std::move(clock));
    }
    ~loop_holder() { loop_->retire(); }

    [[nodiscard]] mail_loop& loop() const noexcept { return *loop_; }

private:
    recycled<mail_loop> loop_;
    mail_loop::generation generation_ = 0;
};

}  // namespace detail
}  // namespace tidegate
