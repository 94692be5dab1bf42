// Sends one subtask's requests to its group's dispatcher, and counts the bytes that are queued.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/writer/packer.hpp>
#include <tidegate/channel/request_queue.hpp>
#include <tidegate/channel/writer_options.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

struct writer_request {
    enum class kind : std::uint8_t {
        data,
        late_data,     // the subtask's oldest future has arrived or is given up
        finished,      // the subtask has no more for this checkpoint
        needs_review,  // a checkpoint has ended or lost a subtask
    };

    buffer data{};
    checkpoint_id id = 0;
    channel_id channel{};
    channel_side side = channel_side::output;
    kind what = kind::data;
};

template <class Use>
struct writer_queue_policy : default_queue_policy {
    static constexpr producer_mode producers = producer_mode::one;  // writer_sender has a lock
};

template <class Use>
using writer_queue = request_queue<writer_request, writer_queue_policy<Use>>;

/// What a buffer counts for against `max_queued_bytes`.
inline std::uint64_t weight_of(const buffer& data) noexcept {
    return data.size() + channel_state_options::request_overhead;
}

/// Lets a subtask add data without the group's mutex: the sender knows which sides of which
/// checkpoint are open, and how much may be queued. Only a refused add goes to the group.
///
/// `try_add` is for any thread, and the rest for one that holds the group's mutex.
template <class Use = on_use>
class alignas(cache_gap) writer_sender {
public:
    writer_sender(typename writer_queue<Use>::subtask queue, std::uint64_t budget) noexcept
        : queue_(std::move(queue)), budget_(budget) {}

    /// Queues the request's data, or a copy of it, if its side is open and there is room.
    [[gnu::always_inline]] bool try_add(writer_request& request) {
        const std::lock_guard lock(lock_);
        return request.id == id_ && is_open(request.side) &&
               weight_of(request.data) <= allowance_ && place(request, !in_task());
    }

    /// Refuses what is over the budget, and for a caller that `can_wait`, what would need memory.
    bool add(writer_request& request, bool can_wait) {
        const std::lock_guard lock(lock_);
        allowance_ = budget_ - std::min(budget_, queued());
        if (has_room(request.data.size()) && place(request, can_wait)) return true;
        send_run();
        return false;
    }

    /// Lets the dispatcher have all that counts as queued.
    void flush() {
        const std::lock_guard lock(lock_);
        send_run();
    }

    void add_finish(checkpoint_id id) {
        const std::lock_guard lock(lock_);
        queue_.push_control({.id = id, .what = writer_request::kind::finished});
        count(channel_state_options::request_overhead);
    }

    void add_when(future<void> arrival, checkpoint_id id, channel_id channel) {
        const std::lock_guard lock(lock_);
        send_run();
        queue_.push_control_when(std::move(arrival), [id, channel](const result<void>& /*came*/) {
            return writer_request{
                .id = id, .channel = channel, .what = writer_request::kind::late_data};
        });
        count(channel_state_options::request_overhead);
    }

    void ask_for_review() { queue_.push_urgent({.what = writer_request::kind::needs_review}); }
    void abandon_futures() { queue_.abandon_futures(); }

    void open(checkpoint_id id) {
        const std::lock_guard lock(lock_);
        send_run();
        id_ = id;
        open_ = {true, true};
        last_.reset();
    }

    void shut(checkpoint_id id, channel_side side) {
        const std::lock_guard lock(lock_);
        send_run();
        if (id == id_) is_open(side) = false;
    }

    /// Counts a future's buffers, which do not go through the queue.
    void count_late_data(std::uint64_t weight) noexcept {
        const std::lock_guard lock(lock_);
        count(weight);
    }

    /// `taken` is the weight of all that the dispatcher has taken from this sender.
    void set_taken(std::uint64_t taken) noexcept { taken_ = taken; }

    [[nodiscard]] std::uint64_t taken() const noexcept { return taken_; }

    /// The dispatcher may take a request before its producer has counted it.
    [[nodiscard]] std::uint64_t queued() const noexcept {
        return std::max(added_.load(std::memory_order_relaxed), taken_) - taken_;
    }

    [[nodiscard]] bool has_room(std::uint64_t bytes) const noexcept {
        const std::uint64_t used = queued();
        const std::uint64_t spoken_for = used + channel_state_options::request_overhead;
        return used == 0 || (spoken_for <= budget_ && bytes <= budget_ - spoken_for);
    }

private:
    bool& is_open(channel_side side) noexcept { return open_[static_cast<std::size_t>(side)]; }

    /// Only a buffer that follows one of its own channel is packed, so channels that take turns
    /// pay for no second copy.
    [[gnu::always_inline]] bool place(writer_request& request, bool can_wait) {
        const std::size_t size = request.data.size();
        const std::pair key(request.side, request.channel);
        if (packer_.is_small(size) && last_ == key) {
            if (packer_.fits(size) || change_block()) {
                count(packer_.has_run() ? size : weight_of(request.data));
                packer_.append(request.data.bytes());
                return true;
            }
            if (can_wait) return false;
        }
        send_run();
        if (!queue_.try_push(std::move(request))) {
            if (can_wait) return false;
            // NOLINTNEXTLINE(bugprone-use-after-move): a refusal moves nothing
            queue_.push_control(std::move(request));
        }
        last_ = key;
        count(size + channel_state_options::request_overhead);
        return true;
    }

    [[gnu::noinline]] bool change_block() {
        send_run();
        return packer_.take_free_block();
    }

    void send_run() {
        if (!packer_.has_run()) return;
        queue_.push_control({packer_.take_run(), id_, last_->second, last_->first});
    }

    void count(std::uint64_t weight) noexcept {
        allowance_ -= std::min(allowance_, weight);
        added_.store(added_.load(std::memory_order_relaxed) + weight, std::memory_order_relaxed);
    }

    spin_lock lock_;
    std::array<bool, 2> open_{};
    checkpoint_id id_ = 0;
    std::uint64_t allowance_ = 0;          // what was left of the budget at the last look
    std::atomic<std::uint64_t> added_{0};  // written under lock_, and read without it
    std::optional<std::pair<channel_side, channel_id>> last_;  // the channel of the packer's run
    writer_packer<Use> packer_;
    typename writer_queue<Use>::subtask queue_;

    alignas(cache_gap) std::uint64_t budget_;
    std::uint64_t taken_ = 0;
};

}  // namespace tidegate::detail
