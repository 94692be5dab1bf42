// The books of a `keyed_runner`: who holds what, and what that lets in.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/order/epoch_queue.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/key_lane.hpp>
#include <tidegate/order/key_table.hpp>
#include <tidegate/order/pledges.hpp>
#include <tidegate/order/runner_job.hpp>
#include <tidegate/order/runner_policy.hpp>
#include <tidegate/order/runner_waiters.hpp>

namespace tidegate::detail {

template <runner_policy Policy, class T>
using if_timers = std::conditional_t<policy_with_event_timers<Policy>, T, absent<0>>;

/// Nothing here starts a job. `Core` derives from it, and does.
template <class Core, std::copy_constructible Key, runner_policy Policy>
class runner_books {
protected:
    using job = runner_job<Core>;

    /// An epoch's trigger or action, as the queue calls it.
    struct action {
        void operator()() {
            job& started = *held.release();
            started.core->start_action(started);
        }

        job_ptr<Core> held;
    };

    struct key_state : key_lane<job>, if_timers<Policy, lane_timers> {
        typename runner_waiters<Key>::parked waiters;
    };

    using hash = typename Policy::template hash<Key>;
    using key_equal = typename Policy::template key_equal<Key>;
    using epoch_line =
        epoch_queue<action, typename Policy::observer, if_timers<Policy, epoch_times>>;
    using table = key_table<Key, key_state, hash, key_equal>;

public:
    using epoch = typename epoch_line::epoch;
    using lane = typename table::entry;
    using position = typename table::position;
    using status_type = std::conditional_t<policy_with_event_timers<Policy>,
                                           timed_runner_status<Key>, runner_status<Key>>;

    [[nodiscard]] pledges& promises() noexcept { return promises_; }
    [[nodiscard]] const runner_options& options() const noexcept { return options_; }
    [[nodiscard]] epoch_line& epochs() noexcept { return epochs_; }
    [[nodiscard]] bool is_closed() const noexcept { return closed_; }
    [[nodiscard]] bool is_running() const noexcept { return running_ != 0; }

    [[nodiscard]] position find(const Key& key) const { return lanes_.find(key); }

    /// `target` is the key's lane, or null if it has no work.
    [[nodiscard]] admission gate(const lane* target) const noexcept {
        // What a trigger or an action submits joins its epoch, which the epoch gates wait for.
        const bool acting = epochs_.acting();
        if (acting ? epochs_.has_failed(epochs_.oldest()) : epochs_.has_failed()) {
            return admission::failed;
        }
        if (!acting) {
            if (closed_) return admission::closed;
            if (epochs_.awaits_serial()) return admission::serial_epoch;
            if (epochs_.pending() >= options_.max_pending_epochs) {
                return admission::max_pending_epochs;
            }
        }
        if (in_flight_ >= options_.max_in_flight) return admission::max_in_flight;
        if (target != nullptr && target->depth() >= options_.max_per_key) {
            return admission::max_per_key;
        }
        return admission::open;
    }

    /// Why no more work is taken, or null.
    [[nodiscard]] std::exception_ptr refusal() {
        if (epochs_.has_failed()) return pumping_ ? epochs_.failure() : epochs_.read_failure();
        if (closed_) return make_failure(errc::closed, "this keyed_runner is closed to new work");
        return nullptr;
    }

    [[nodiscard]] status_type status() const {
        status_type now{};
        now.gate = gate(nullptr);
        now.in_flight = in_flight_;
        now.derived = derived_;
        now.keys = lanes_.size();
        now.epochs = epochs_.status();
        const lane* deepest = nullptr;
        const lane* oldest = nullptr;
        lanes_.for_each([&](const lane& each) {
            if (deepest == nullptr || each.depth() > deepest->depth()) deepest = &each;
            if (oldest == nullptr || each.holder_record() < oldest->holder_record()) oldest = &each;
        });
        if (deepest == nullptr) return now;
        now.deepest_key.emplace(deepest->key);
        now.deepest_backlog = deepest->depth();
        now.oldest_key.emplace(oldest->key);
        return now;
    }

protected:
    runner_books(runner_options options, typename Policy::observer observer)
        : options_(options), epochs_(std::move(observer), {}) {}

    void close_epoch(epoch_mode mode, job_ptr<Core> last, job_ptr<Core> trigger) {
        std::optional<action> first;
        if (trigger) {
            trigger->rank = {.record = ++submissions_};
            first.emplace(action{std::move(trigger)});
        }
        last->rank = {.record = ++submissions_};
        epochs_.seal(mode, action{std::move(last)}, std::move(first));
    }

    const runner_options options_;
    pledges promises_;  // before the jobs, which redeem theirs as they go
    epoch_line epochs_;
    table lanes_;
    std::uint64_t submissions_ = 0;
    std::size_t in_flight_ = 0;
    std::size_t derived_ = 0;
    std::size_t running_ = 0;  // tasks and actions
    bool pumping_ = false;
    bool closed_ = false;
};

}  // namespace tidegate::detail
