// The sending ends of a part's channels, and the limit that makes the part wait for slow receivers.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/inputs.hpp>

namespace tidegate::detail {

template <class = on_use>
class channel_outputs {
public:
    explicit channel_outputs(const job_options& options)
        : most_(options.channel_capacity),
          least_(options.adaptive_channels ? std::min(most_, first_limit) : most_),
          limit_(least_),
          period_(std::max(options.checkpoint_every / 2, shortest_period)),
          checks_codecs_(options.check_codecs) {}

    /// `first_order` is added to the `order` of each frontier that the receiver is told.
    void add(record_channel& channel, sleeper& receiver, std::vector<record_kind> kinds,
             std::uint64_t first_order) {
        links_.push_back({&channel, &receiver, std::move(kinds), first_order});
        links_.back().filling = std::make_unique<batch_of_records>(links_.back().kinds);
        batches_.push_back(links_.back().filling.get());
    }

    /// The batch that is being filled for each channel, in the order of `add`.
    [[nodiscard]] batch_of_records* const* batches() const noexcept { return batches_.data(); }
    [[nodiscard]] std::size_t size() const noexcept { return links_.size(); }

    /// How many records to send next. With 0, the sender is woken when that may have changed.
    std::size_t room(time_point now) {
        adapt(now);
        // Many channels share the room of a few, or their records would not stay in the cache.
        const std::size_t shared = limit_ / std::max<std::size_t>(links_.size() / 4, 1);
        const std::size_t full =
            least_ == most_ ? limit_ : std::max(shared, std::min<std::size_t>(limit_, 512));
        std::size_t longest = 0;
        for (const link& each : links_) {
            longest = std::max(longest, each.channel->check(full).queued);
        }
        // At least half of the limit, so that full channels are not topped up a record at a time.
        return longest >= full ? 0 : limit_ - std::min(longest, limit_ / 2);
    }

    [[nodiscard]] std::uint64_t records_sent() const noexcept { return records_sent_; }

    void send(const stamp& frontier, std::span<const event_time> watermarks = {}) {
        for (std::size_t index = 0; index < links_.size(); ++index) {
            link& to = links_[index];
            const std::size_t records = to.filling->headers.size();
            if (records == 0) {
                tell(to, frontier, watermarks);
                continue;
            }
            if (checks_codecs_) {
                for (column& each : to.filling->columns) each.pass_through_codec();
            }
            to.told = frontier_for(to, frontier);
            records_sent_ += records;
            to.channel->send(to.filling, records, to.told, watermarks);
            if (!to.filling) to.filling = std::make_unique<batch_of_records>(to.kinds);
            batches_[index] = to.filling.get();
            to.receiver->wake();
        }
    }

    /// For a subtask, which has one channel.
    void send_out_of_turn() {
        link& to = links_[0];
        if (to.filling->headers.empty()) return;
        to.channel->send_out_of_turn(
            std::exchange(to.filling, std::make_unique<batch_of_records>(to.kinds)));
        batches_[0] = to.filling.get();
    }

    /// Any thread.
    [[nodiscard]] record_channel::load load_of_first() const { return links_[0].channel->check(); }

    /// Like `send`, but leaves the batches alone.
    void send_frontier(const stamp& frontier) {
        for (link& to : links_) tell(to, frontier, {});
    }

    void send_markers() const {
        for (const link& to : links_) {
            to.channel->send_marker();
            to.receiver->wake();
        }
    }

private:
    static constexpr std::size_t first_limit = 64;
    static constexpr duration shortest_period = std::chrono::milliseconds(10);

    struct link {
        record_channel* channel;
        sleeper* receiver;
        std::vector<record_kind> kinds;
        std::uint64_t first_order;
        record_channel::batch_ptr filling{};
        stamp told{};
        std::uint64_t taken_before_period = 0;
    };

    static stamp frontier_for(const link& to, stamp frontier) noexcept {
        if (frontier != stamp::last()) frontier.order += to.first_order;
        return frontier;
    }

    static void tell(link& to, const stamp& frontier, std::span<const event_time> watermarks) {
        const stamp news = frontier_for(to, frontier);
        if (std::exchange(to.told, news) == news) return;
        record_channel::batch_ptr none;
        to.channel->send(none, 0, news, watermarks);
        to.receiver->wake();
    }

    /// An aligned barrier waits for all that the channels hold. So the limit is as many records as
    /// the busiest receiver takes in a period. It rises as soon as more have been taken, and falls
    /// when a period ends.
    void adapt(time_point now) {
        const std::chrono::duration<double> elapsed = now - period_start_;
        const bool has_ended = elapsed >= period_;
        if (least_ == most_ || (limit_ == most_ && !has_ended)) return;
        std::size_t most_taken = 0;
        for (link& each : links_) {
            const std::uint64_t taken = each.channel->check().taken;
            most_taken = std::max<std::size_t>(most_taken, taken - each.taken_before_period);
            if (has_ended) each.taken_before_period = taken;
        }
        if (has_ended) {
            limit_ =
                static_cast<std::size_t>(static_cast<double>(most_taken) * (period_ / elapsed));
            period_start_ = now;
        } else {
            limit_ = std::max(limit_, most_taken);
        }
        limit_ = std::clamp(limit_, least_, most_);
    }

    std::vector<link> links_;
    std::vector<batch_of_records*> batches_;
    std::size_t most_;
    std::size_t least_;
    std::size_t limit_;
    duration period_;
    time_point period_start_{};
    std::uint64_t records_sent_ = 0;
    bool checks_codecs_;
};

}  // namespace tidegate::detail
