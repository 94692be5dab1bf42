// A push should neither lock nor allocate. This transport keeps one subtask's requests in a ring,
// whose ends a Boost.Lockfree queue tracks. It is a `request_queue`'s default.
//
//     tidegate::lockfree_transport<std::string> ring{256};
//     std::string request = "flush";
//     if (ring.try_push(request)) assert(ring.at(0) == "flush");
//     ring.pop(ring.size());
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <boost/lockfree/spsc_queue.hpp>

#include <tidegate/core/detail/prefetch.hpp>

namespace tidegate {

/// The default transport. It allocates room for `capacity` requests once and takes no lock.
///
/// Boost's ring copies its items, so it carries a token for each request, and the requests stay in
/// slots that are used in the same order. The consumer frees a whole run of slots at once, which
/// keeps it off the producer's cache lines.
template <class Request>
class lockfree_transport {
public:
    explicit lockfree_transport(std::size_t capacity)
        : tokens_(capacity), capacity_(capacity), slots_(allocator{}.allocate(capacity)) {}
    lockfree_transport(const lockfree_transport&) = delete;
    lockfree_transport& operator=(const lockfree_transport&) = delete;

    ~lockfree_transport() {
        pop(size());
        allocator{}.deallocate(slots_, capacity_);
    }

    bool try_push(Request& request) noexcept {
        if (tokens_.write_available() == 0) return false;
        Request* slot = slots_ + std::exchange(back_, wrap(back_ + 1));
        // The next push waits for this one's stores, so they must not miss the cache.
        detail::prefetch_line(reinterpret_cast<std::uintptr_t>(slot) + prefetch_distance);
        std::construct_at(slot, std::move(request));
        return tokens_.push(token{});
    }

    [[nodiscard]] std::size_t size() const noexcept { return tokens_.read_available(); }
    [[nodiscard]] Request& at(std::size_t index) noexcept { return slots_[wrap(front_ + index)]; }

    void pop(std::size_t count) noexcept {
        for (std::size_t index = 0; index < count; ++index) std::destroy_at(&at(index));
        front_ = wrap(front_ + count);
        std::array<token, 1024> freed;
        while (count > 0) count -= tokens_.pop(freed.data(), std::min(count, freed.size()));
    }

private:
    using allocator = std::allocator<Request>;

    // NOLINTBEGIN(modernize-use-equals-default): trivial copies would write and read a byte each
    struct token {
        token() = default;
        token(const token& /*other*/) noexcept {}
        token& operator=(const token& /*other*/) noexcept { return *this; }
    };
    // NOLINTEND(modernize-use-equals-default)

    static constexpr std::size_t prefetch_distance = 1024;

    [[nodiscard]] std::size_t wrap(std::size_t slot) const noexcept {
        return slot < capacity_ ? slot : slot - capacity_;
    }

    std::size_t back_ = 0;  // the producer's, beside the ring's write index
    boost::lockfree::spsc_queue<token> tokens_;
    std::size_t capacity_;
    Request* slots_;
    std::size_t front_ = 0;  // the consumer's; these three are beside the ring's read index
};

}  // namespace tidegate
