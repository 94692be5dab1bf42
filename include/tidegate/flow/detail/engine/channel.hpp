// The only place where a job's threads meet: a queue of batches from one sender to one receiver.
//
// Besides batches, the sender passes on its *frontier*, the lowest stamp that it may still send.
// A barrier's marker cuts the queue in two, and the receiver sees nothing behind the marker until
// it has saved its state. Batches go back to the sender to be filled again.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/flow/detail/data/stamp.hpp>

namespace tidegate::detail {

/// Asks for a turn of work once, however many threads have news.
class wake_flag {
public:
    /// True for the caller who must now post the turn.
    bool raise() noexcept { return !raised_.exchange(true, std::memory_order_release); }

    /// A turn calls this before it looks for news. Release in raise() publishes the news of those
    /// who found the flag up and posted nothing; acquire here shows that news to this turn.
    void lower() noexcept { raised_.exchange(false, std::memory_order_acquire); }

private:
    std::atomic<bool> raised_{false};
};

template <class Batch>
class batch_channel {
public:
    using batch_ptr = std::unique_ptr<Batch>;

    /// What has been sent since the receiver last looked.
    struct delivery {
        std::vector<batch_ptr> batches;
        std::vector<event_time> watermarks;
        stamp frontier;
        /// Sorted, and at or above the frontier. Its stamps may come before those in `batches`.
        batch_ptr out_of_turn{};
    };

    struct load {
        std::size_t queued = 0;   // records that were sent and are not finished
        std::uint64_t taken = 0;  // records that were ever finished
        stamp frontier;
    };

    // The sender's side.

    /// Queues the batch `filled`, if there is one, and replaces it with a spare batch or null.
    void send(batch_ptr& filled, std::size_t records, const stamp& frontier,
              std::span<const event_time> watermarks = {}) {
        const std::lock_guard guard(lock_);
        open_.frontier = frontier;
        open_.watermarks.insert(open_.watermarks.end(), watermarks.begin(), watermarks.end());
        if (!filled) return;
        open_.batches.push_back(std::move(filled));
        queued_ += records;
        if (spare_.empty()) return;
        filled = std::move(spare_.back());
        spare_.pop_back();
    }

    /// At most once before each marker. These records do not count as queued.
    void send_out_of_turn(batch_ptr filled) {
        const std::lock_guard guard(lock_);
        open_.out_of_turn = std::move(filled);
    }

    /// Call it only after the receiver has passed the previous marker.
    void send_marker() {
        const std::lock_guard guard(lock_);
        before_marker_ = std::exchange(open_, {{}, {}, open_.frontier});
        has_marker_ = true;
    }

    /// If `limit` records are queued, the receiver is told to wake the sender when it takes some.
    load check(std::size_t limit = SIZE_MAX) {
        const std::lock_guard guard(lock_);
        sender_waits_ = sender_waits_ || queued_ >= limit;
        return {queued_, taken_, open_.frontier};
    }

    // The receiver's side.

    /// Exchanges `into`, which has no batches or watermarks, for the news. Returns true if the
    /// news ends with a marker.
    bool receive(delivery& into) {
        const std::lock_guard guard(lock_);
        delivery& news = has_marker_ ? before_marker_ : open_;
        into.batches.swap(news.batches);
        into.watermarks.swap(news.watermarks);
        into.frontier = news.frontier;
        into.out_of_turn = std::move(news.out_of_turn);
        return std::exchange(has_marker_, false);
    }

    /// Keeps some of the `emptied` batches. Returns whether the sender must be woken.
    bool finish(std::size_t records, std::vector<batch_ptr>& emptied) {
        const std::lock_guard guard(lock_);
        queued_ -= records;
        taken_ += records;
        for (; !emptied.empty() && spare_.size() < max_spare; emptied.pop_back()) {
            spare_.push_back(std::move(emptied.back()));
        }
        return std::exchange(sender_waits_, false);
    }

private:
    static constexpr std::size_t max_spare = 16;

    spin_lock lock_;
    delivery open_;
    delivery before_marker_;
    std::vector<batch_ptr> spare_;
    std::size_t queued_ = 0;
    std::uint64_t taken_ = 0;
    bool has_marker_ = false;
    bool sender_waits_ = false;
};

}  // namespace tidegate::detail
