// A subtask with several inputs gets a checkpoint's barrier on each, at different times. The
// aligner decides when the subtask takes its snapshot, and which data is saved with it.
//
//     tidegate::barrier_aligner aligner{channels, 2};  // your `barrier_channels`
//     aligner.on_barrier(0, {.id = 1});                // calls channels.block(0)
//     aligner.on_barrier(1, {.id = 1});                // calls snapshot, resume(0) and complete(1)
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/barrier.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/thread_owner.hpp>

namespace tidegate {

struct aligner_options {
    /// Makes every barrier aligned, for inputs whose data cannot be saved or redistributed.
    bool force_aligned = false;
    /// Whether a channel that has ended counts as having given every barrier. If not, its end
    /// aborts the pending checkpoint and every later one.
    bool checkpoints_after_end = true;
};

struct aligner_status {
    std::optional<checkpoint_id> pending;  ///< The checkpoint that waits for barriers.
    bool unaligned = false;                ///< Whether its barriers overtake.
    std::vector<std::size_t> waiting_for;  ///< The channels that owe it one.
};

/// Follows one checkpoint at a time across the channels of a subtask. Each checkpoint that it
/// takes up ends in exactly one `complete` or `abort`, with every channel resumed before that.
///
/// Thread safety: its owner only, which is the constructing thread unless one is given.
/// Blocking: never. It has no timer either: call `on_timer()` once `deadline()` has come.
/// Lifetime: it keeps a reference to the channels, and destruction does not call them.
template <class Channels, clock_source Clock = std::chrono::steady_clock,
          state_owner Owner = thread_owner>
class barrier_aligner {
public:
    barrier_aligner(Channels& channels, std::size_t count, aligner_options options = {},
                    Clock clock = {}, Owner owner = {})
        : channels_(channels),
          inputs_(count),
          options_(options),
          clock_(std::move(clock)),
          owner_(std::move(owner)) {
        // Not at class scope, so that the channels may have their aligner as a member.
        static_assert(barrier_channels<Channels>,
                      "tidegate::barrier_aligner: Channels must have block(channel), "
                      "resume(channel), overtake(channel, id), snapshot(barrier), "
                      "save_overtaken(channel, id), complete(id) and abort(id, cause).");
        detail::require_positive(count, "barrier_aligner: the number of channels");
    }

    /// A barrier has joined the queue of `channel`. If it is to pass the data ahead of it, now or
    /// at its deadline, `overtake` says so.
    void on_announcement(std::size_t channel, const checkpoint_barrier& barrier) {
        const call_scope scope(*this);
        input& from = open_input(channel);
        // A barrier that cannot overtake must not subsume the barriers that are queued ahead of it.
        if (is_new(barrier.id) && !may_overtake(barrier)) return;
        if (!begin_if_new(barrier) || from.arrived) return;
        from.announced = true;
        if (unaligned_) return overtake_if_announced(channel);
        if (must_overtake(barrier)) turn_unaligned();
    }

    /// A barrier was taken from `channel`. One of a checkpoint that has ended is ignored.
    void on_barrier(std::size_t channel, const checkpoint_barrier& barrier) {
        const call_scope scope(*this);
        input& from = open_input(channel);
        if (!begin_if_new(barrier) || from.arrived) return;
        from.arrived = true;
        from.announced = false;
        const bool first = std::exchange(first_barrier_, false);
        const bool last = --missing_ == 0;
        // A last barrier that has waited its turn leaves nothing to save, however late it is.
        const bool waited = last && barrier.kind != barrier_kind::unaligned;
        if (unaligned_) {
            if (first) take_snapshot();
        } else if (!waited && must_overtake(barrier)) {
            turn_unaligned();
        }
        if (unaligned_) {
            detail::call_to_end([&] { return channels_.save_overtaken(channel, barrier.id); });
        } else if (!last) {
            from.blocked = true;
            detail::call_to_end([&] { return channels_.block(channel); });
        }
        if (last) complete();
    }

    /// A cancel marker was taken from a channel.
    void on_cancel_marker(checkpoint_id id) {
        abort(id, detail::make_failure(errc::cancelled, name(id) + " was cancelled upstream"));
    }

    /// Everything that `channel` will ever give has been taken. Saying so twice does nothing.
    void on_end_of_input(std::size_t channel) {
        const call_scope scope(*this);
        input& from = input_at(channel);
        if (std::exchange(from.ended, true) || !pending_ || from.arrived) return;
        if (!options_.checkpoints_after_end) return end_with(ended_input(pending_->id));
        from.arrived = true;
        from.announced = false;
        if (--missing_ == 0) complete();
    }

    /// Turns the pending checkpoint unaligned if its deadline has come. Harmless at any other time.
    void on_timer() {
        const call_scope scope(*this);
        if (pending_ && !unaligned_ && must_overtake(*pending_)) turn_unaligned();
    }

    /// Ends checkpoint `id`, even before its first barrier, and subsumes an older one.
    void abort(checkpoint_id id, std::exception_ptr cause) {
        const call_scope scope(*this);
        if (pending_ && pending_->id == id) return end_with(std::move(cause));
        if (closed_ || !is_new(id)) return;
        supersede(id);
        detail::call_to_end([&] { return channels_.abort(id, std::move(cause)); });
    }

    /// Ignores newer checkpoints from now on. The pending one may still complete.
    void close() {
        const call_scope scope(*this);
        closed_ = true;
    }

    /// Closes, and aborts the pending checkpoint with `errc::cancelled`.
    void cancel() {
        close();
        if (pending_) abort(pending_->id, detail::stock_failure<errc::cancelled>());
    }

    /// Whether data taken from `channel` now must be saved as well as processed: the snapshot has
    /// been taken, and this channel's barrier is still to come.
    [[nodiscard]] bool is_saving(std::size_t channel) const {
        check_owner();
        return pending_ && snapshot_taken_ && !inputs_.at(channel).arrived;
    }

    /// When `on_timer()` is next needed, if at all.
    [[nodiscard]] std::optional<time_point> deadline() const {
        check_owner();
        if (!pending_ || unaligned_ || options_.force_aligned) return std::nullopt;
        if (pending_->kind != barrier_kind::aligned_with_timeout) return std::nullopt;
        return pending_->deadline();
    }

    [[nodiscard]] aligner_status status() const {
        check_owner();
        if (!pending_) return {};
        aligner_status now{pending_->id, unaligned_, {}};
        for (std::size_t channel = 0; channel < inputs_.size(); ++channel) {
            if (!inputs_[channel].arrived) now.waiting_for.push_back(channel);
        }
        return now;
    }

private:
    /// All but `ended` are about the pending checkpoint.
    struct input {
        bool ended = false;
        bool announced = false;
        bool arrived = false;
        bool blocked = false;
    };

    class call_scope {
    public:
        explicit call_scope(barrier_aligner& aligner) : busy_(aligner.busy_) {
            aligner.check_owner();
            if (std::exchange(busy_, true)) {
                detail::raise(errc::protocol_error,
                              "a barrier_aligner was called by its own channels; note what it "
                              "asks for, and act when it has returned");
            }
        }
        call_scope(const call_scope&) = delete;
        call_scope& operator=(const call_scope&) = delete;
        ~call_scope() { busy_ = false; }

    private:
        bool& busy_;
    };

    static std::string name(checkpoint_id id) { return "checkpoint " + std::to_string(id); }

    static std::exception_ptr ended_input(checkpoint_id id) {
        return detail::make_failure(errc::closed,
                                    "an input ended without the barrier of " + name(id));
    }

    void check_owner() const {
        if (owner_.running_in_this_thread()) return;
        detail::raise(errc::wrong_thread, "a barrier_aligner was called away from its owner");
    }

    input& input_at(std::size_t channel) {
        if (channel < inputs_.size()) return inputs_[channel];
        detail::raise(errc::invalid_argument, "there is no channel " + std::to_string(channel) +
                                                  " among " + std::to_string(inputs_.size()));
    }

    input& open_input(std::size_t channel) {
        if (!input_at(channel).ended) return inputs_[channel];
        detail::raise(errc::protocol_error,
                      "channel " + std::to_string(channel) + " gave a barrier after its end");
    }

    [[nodiscard]] bool is_new(checkpoint_id id) const { return !newest_ || id > *newest_; }

    [[nodiscard]] bool may_overtake(const checkpoint_barrier& barrier) const {
        return !options_.force_aligned && barrier.kind != barrier_kind::aligned;
    }

    [[nodiscard]] bool must_overtake(const checkpoint_barrier& barrier) const {
        if (!may_overtake(barrier)) return false;
        return barrier.kind == barrier_kind::unaligned || clock_.now() >= barrier.deadline();
    }

    /// Whether `barrier` belongs to the pending checkpoint, which it begins if it is new.
    bool begin_if_new(const checkpoint_barrier& barrier) {
        if (closed_ || !is_new(barrier.id)) return pending_ && pending_->id == barrier.id;
        supersede(barrier.id);
        for (input& each : inputs_) each = {.ended = each.ended, .arrived = each.ended};
        missing_ = static_cast<std::size_t>(std::ranges::count(inputs_, false, &input::ended));
        pending_ = barrier;
        first_barrier_ = true;
        unaligned_ = snapshot_taken_ = false;
        if (missing_ < inputs_.size() && !options_.checkpoints_after_end) {
            end_with(ended_input(barrier.id));
        }
        return pending_.has_value();
    }

    void supersede(checkpoint_id id) {
        newest_ = id;
        if (!pending_) return;
        end_with(detail::make_failure(errc::subsumed,
                                      name(pending_->id) + " was subsumed by " + name(id)));
    }

    void turn_unaligned() {
        unaligned_ = true;
        if (!first_barrier_) take_snapshot();
        for (std::size_t channel = 0; channel < inputs_.size(); ++channel)
            overtake_if_announced(channel);
    }

    void overtake_if_announced(std::size_t channel) {
        if (std::exchange(inputs_[channel].announced, false)) {
            detail::call_to_end([&] { return channels_.overtake(channel, pending_->id); });
        }
    }

    /// A snapshot that throws aborts its checkpoint.
    void take_snapshot() {
        checkpoint_barrier onward = *pending_;
        if (unaligned_) {
            onward.kind = barrier_kind::unaligned;
        } else if (options_.force_aligned) {
            onward.kind = barrier_kind::aligned;
        }
        snapshot_taken_ = true;
        try {
            detail::call_to_end([&] { return channels_.snapshot(onward); });
        } catch (...) {
            end_with(std::current_exception());
            throw;
        }
    }

    void complete() {
        if (!snapshot_taken_) take_snapshot();
        detail::call_to_end([&] { return channels_.complete(release()); });
    }

    void end_with(std::exception_ptr cause) {
        detail::call_to_end([&] { return channels_.abort(release(), std::move(cause)); });
    }

    checkpoint_id release() {
        const checkpoint_id id = std::exchange(pending_, std::nullopt)->id;
        for (std::size_t channel = 0; channel < inputs_.size(); ++channel) {
            if (std::exchange(inputs_[channel].blocked, false))
                detail::call_to_end([&] { return channels_.resume(channel); });
        }
        return id;
    }

    Channels& channels_;
    std::vector<input> inputs_;
    aligner_options options_;
    Clock clock_;
    Owner owner_;
    std::optional<checkpoint_id> newest_;
    std::optional<checkpoint_barrier> pending_;
    std::size_t missing_ = 0;
    bool first_barrier_ = true;  // is still to come
    bool unaligned_ = false;
    bool snapshot_taken_ = false;
    bool closed_ = false;
    bool busy_ = false;
};

}  // namespace tidegate
