// The receiving ends of a part's channels, merged by stamp.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/data/batch.hpp>
#include <tidegate/flow/detail/engine/channel.hpp>
#include <tidegate/flow/detail/engine/control.hpp>

namespace tidegate::detail {

using record_channel = batch_channel<batch_of_records>;

template <class = on_use>
class merged_inputs {
public:
    struct input {
        [[nodiscard]] bool empty() const noexcept { return first_batch == nullptr; }
        [[nodiscard]] batch_of_records& batch() const noexcept { return *first_batch; }

        record_channel channel;
        sleeper* sender = nullptr;  // null if the input has all its records already
        std::size_t index = 0;

        /// The stamp of the first record, or the sender's frontier if there is none.
        stamp next;
        std::deque<record_channel::batch_ptr> batches;
        batch_of_records* first_batch = nullptr;
        std::size_t taken = 0;  // from the first batch
        record_channel::delivery news;
        bool is_marked = false;

        std::size_t finished = 0;  // records that the sender has not been told of yet
        std::vector<record_channel::batch_ptr> emptied;
    };

    explicit merged_inputs(result_order order = {}) noexcept : order_(order) {}

    input& add(sleeper* sender) {
        input& added = all_.emplace_back();
        added.sender = sender;
        added.index = heap_.size();
        heap_.push_back(&added);
        return added;
    }

    [[nodiscard]] std::deque<input>& all() noexcept { return all_; }

    /// Takes what the channels have, and adds their watermarks to `watermarks`.
    void receive(std::deque<event_time>& watermarks) {
        // NOLINTNEXTLINE(modernize-loop-convert): the loop may add inputs, and must visit those too
        for (std::size_t index = 0; index < all_.size(); ++index) {
            input& each = all_[index];
            if (each.is_marked) continue;
            each.is_marked = each.channel.receive(each.news);
            if (each.news.out_of_turn) add_whole(std::move(each.news.out_of_turn));
            for (auto& batch : each.news.batches) each.batches.push_back(std::move(batch));
            each.news.batches.clear();
            for (const event_time time : each.news.watermarks) watermarks.push_back(time);
            each.news.watermarks.clear();
            find_next(each);
        }
        for (std::size_t index = heap_.size() / 2; index-- > 0;) sink_down(index);
    }

    /// The input that comes first. If it is empty, nothing can be taken until its sender moves on.
    [[nodiscard]] input& first() const noexcept { return *heap_[0]; }

    /// The lowest stamp of the other inputs.
    [[nodiscard]] stamp second() const noexcept {
        stamp lowest = stamp::last();
        for (std::size_t child = 1; child < 3 && child < heap_.size(); ++child) {
            lowest = std::min(lowest, heap_[child]->next);
        }
        return lowest;
    }

    /// Removes records from the first batch of `first()`.
    void take(std::size_t count) {
        input& from = first();
        from.finished += count;
        from.taken += count;
        const record_header* const next = from.batch().headers.begin() + from.taken;
        if (next != from.batch().headers.end()) [[likely]] {
            from.next = next->at;
        } else {
            end_batch(from);
        }
        if (heap_.size() > 1) sink_down(0);
    }

    /// Gives the senders room for what has been taken.
    void acknowledge() {
        for (input& each : all_) {
            if (each.finished == 0) continue;
            records_taken_ += each.finished;
            const bool waits = each.channel.finish(std::exchange(each.finished, 0), each.emptied);
            each.emptied.clear();
            if (waits && each.sender != nullptr) each.sender->wake();
        }
    }

    [[nodiscard]] std::uint64_t records_taken() const noexcept { return records_taken_; }

    [[nodiscard]] bool all_are_marked() const noexcept {
        return std::all_of(all_.begin(), all_.end(),
                           [](const input& each) { return each.is_marked || !each.sender; });
    }

    void pass_markers() noexcept {
        for (input& each : all_) each.is_marked = false;
    }

private:
    /// Gives a batch an input of its own. Those come after all that have a sender.
    void add_whole(record_channel::batch_ptr batch) {
        const auto unused = std::find_if(all_.begin(), all_.end(), [](input& each) {
            return each.sender == nullptr && each.channel.check().queued == 0;
        });
        const std::size_t count = batch->headers.size();
        (unused != all_.end() ? *unused : add(nullptr)).channel.send(batch, count, stamp::last());
    }

    [[gnu::noinline]] static void end_batch(input& of) {
        of.batch().clear();
        of.emptied.push_back(std::move(of.batches.front()));
        of.batches.pop_front();
        of.taken = 0;
        find_next(of);
    }

    static void find_next(input& of) noexcept {
        of.first_batch = of.batches.empty() ? nullptr : of.batches.front().get();
        of.next = of.empty() ? of.news.frontier : of.batch().headers[of.taken].at;
    }

    /// An empty input wins a tie, since its sender may still send that stamp.
    [[nodiscard, gnu::always_inline]] bool precedes(const input& a, const input& b) const {
        const bool is_plain = order_.form != key_form::bytes && !a.empty() && !b.empty();
        return is_plain || !a.next.has_cause_of(b.next) ? a.next < b.next : breaks_tie(a, b);
    }

    [[nodiscard, gnu::noinline]] bool breaks_tie(const input& a, const input& b) const {
        if (!a.empty() && !b.empty()) {
            return order_(a.next, a.batch().timer_keys, b.next, b.batch().timer_keys);
        }
        const bool is_unranked = order_.form != key_form::none && a.next.cause == order_.own_timers;
        return is_unranked || a.next == b.next ? !b.empty() : a.next < b.next;
    }

    void sink_down(std::size_t at) {
        for (std::size_t child = 0; (child = 2 * at + 1) < heap_.size(); at = child) {
            if (child + 1 < heap_.size() && precedes(*heap_[child + 1], *heap_[child])) ++child;
            if (!precedes(*heap_[child], *heap_[at])) return;
            std::swap(heap_[at], heap_[child]);
        }
    }

    result_order order_;
    std::deque<input> all_;
    std::vector<input*> heap_;
    std::uint64_t records_taken_ = 0;
};

}  // namespace tidegate::detail
