// What flows from a job's source to its subtasks. Records travel encoded, in batches, so a barrier
// that overtakes them can save them as they are.
//
// Every record and watermark has a position, which counts from the start of the stream. Results
// are ordered by it, and it restores the order of channels that are dealt out anew.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

/// The first element has position 1.
using stream_position = std::int64_t;

struct stream_element {
    stream_position position = 0;
    bool is_watermark = false;
    std::string_view key;
    std::string_view value;  // a record, or a watermark's time

    static stream_element get(byte_reader& in) {
        const std::uint64_t head = in.get_number();
        return {static_cast<stream_position>(head >> 1U), (head & 1U) != 0, in.get_string(),
                in.get_string()};
    }

    void put(byte_writer& out) const {
        out.put_number(static_cast<std::uint64_t>(position) << 1U | (is_watermark ? 1U : 0U));
        out.put_string(key);
        out.put_string(value);
    }
};

struct channel_batch {
    std::string bytes;
    std::size_t size = 0;     // its elements, and one for itself
    stream_position end = 0;  // nothing more comes for this subtask up to here
};

/// Deals records to the subtasks of their keys, and watermarks to all.
class batch_router {
public:
    batch_router(std::size_t subtasks, std::size_t key_groups)
        : lanes_(subtasks), key_groups_(key_groups) {}

    [[nodiscard]] std::size_t subtask_for(std::string_view key) const {
        return subtask_of(key_group_of(key, key_groups_), lanes_.size(), key_groups_);
    }

    void add(const stream_element& element) {
        if (!element.is_watermark) return lanes_[subtask_for(element.key)].add(element);
        for (lane& each : lanes_) each.add(element);
    }

    /// One batch for each subtask.
    std::vector<channel_batch> take(stream_position end) {
        std::vector<channel_batch> batches;
        batches.reserve(lanes_.size());
        for (lane& each : lanes_) {
            batches.push_back({std::string(bytes_as_text(each.out.bytes())),
                               std::exchange(each.size, 0) + 1, end});
            each.out.clear();
        }
        return batches;
    }

private:
    struct lane {
        void add(const stream_element& element) {
            element.put(out);
            ++size;
        }

        byte_writer out;
        std::size_t size = 0;
    };

    std::vector<lane> lanes_;
    std::size_t key_groups_;
};

/// The receiving end: what a subtask has been sent and has not started.
class channel_queue {
public:
    void push(channel_batch batch) {
        batches_.push_back(std::make_shared<const channel_batch>(std::move(batch)));
    }

    [[nodiscard]] std::size_t batches() const noexcept { return batches_.size(); }

    /// The next element of the first batch, if that has one left.
    [[nodiscard]] std::optional<stream_element> peek() const {
        byte_reader in(rest_of(0));
        if (in.at_end()) return std::nullopt;
        return stream_element::get(in);
    }

    void pop(const stream_element& peeked) noexcept {
        taken_ = static_cast<std::size_t>(peeked.value.data() - batches_.front()->bytes.data()) +
                 peeked.value.size();
    }

    /// Returns its end.
    stream_position pop_batch() noexcept {
        const stream_position end = batches_.front()->end;
        batches_.pop_front();
        taken_ = 0;
        return end;
    }

    /// What is left of a batch, which stays queued.
    [[nodiscard]] buffer share(std::size_t batch) const {
        const auto release = [](void* held, const_bytes) noexcept {
            delete static_cast<shared_batch*>(held);
        };
        return {rest_of(batch), release, new shared_batch(batches_[batch])};
    }

private:
    using shared_batch = std::shared_ptr<const channel_batch>;

    [[nodiscard]] const_bytes rest_of(std::size_t batch) const noexcept {
        return text_as_bytes(batches_[batch]->bytes).subspan(batch == 0 ? taken_ : 0);
    }

    std::deque<shared_batch> batches_;
    std::size_t taken_ = 0;  // bytes of the first
};

}  // namespace tidegate::detail
