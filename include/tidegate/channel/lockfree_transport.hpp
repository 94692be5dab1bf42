// A subtask's requests in a Boost.Lockfree ring.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <boost/lockfree/spsc_queue.hpp>

namespace tidegate {

/// The default transport. It allocates room for `capacity` requests once and takes no lock.
///
/// Boost's ring copies its items, so it carries slot numbers and the requests stay in their slots.
/// The consumer frees a whole run of slots at once, which keeps it off the producer's cache lines.
template <class Request>
class lockfree_transport {
public:
    explicit lockfree_transport(std::size_t capacity)
        : numbers_(capacity), capacity_(capacity), slots_(allocator{}.allocate(capacity)) {}
    lockfree_transport(const lockfree_transport&) = delete;
    lockfree_transport& operator=(const lockfree_transport&) = delete;

    ~lockfree_transport() {
        pop(size());
        allocator{}.deallocate(slots_, capacity_);
    }

    bool try_push(Request& request) noexcept {
        if (room_ == 0 && (room_ = numbers_.write_available()) == 0) return false;
        const std::size_t slot = back_;
        --room_;
        back_ = wrap(slot + 1);
        std::construct_at(slots_ + slot, std::move(request));
        numbers_.push(static_cast<std::uint32_t>(slot));
        return true;
    }

    [[nodiscard]] std::size_t size() const noexcept { return numbers_.read_available(); }
    [[nodiscard]] Request& at(std::size_t index) noexcept { return slots_[wrap(front_ + index)]; }

    void pop(std::size_t count) noexcept {
        for (std::size_t index = 0; index < count; ++index) std::destroy_at(&at(index));
        front_ = wrap(front_ + count);
        std::array<std::uint32_t, 256> freed;
        while (count > 0) count -= numbers_.pop(freed.data(), std::min(count, freed.size()));
    }

private:
    using allocator = std::allocator<Request>;

    [[nodiscard]] std::size_t wrap(std::size_t slot) const noexcept {
        return slot < capacity_ ? slot : slot - capacity_;
    }

    // The producer's. They share a line with the ring's write index, which comes first in it.
    std::size_t back_ = 0;
    std::size_t room_ = 0;
    boost::lockfree::spsc_queue<std::uint32_t> numbers_;
    std::size_t capacity_;
    Request* slots_;
    std::size_t front_ = 0;  // the consumer's, beside the ring's read index
};

}  // namespace tidegate
