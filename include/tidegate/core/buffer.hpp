// Bytes that are handed over without a copy must go back to their owner exactly once. A buffer is a
// view of the bytes that returns them when it is destroyed.
//
//     tidegate::buffer owned{std::string("hello")};  // keeps the string
//     tidegate::buffer lent{bytes, slab};            // will call slab.release(bytes)
//     send(std::move(lent));
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/bytes.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate {

/// Takes back the memory of a `buffer`. `release` may be called on any thread, and must not throw.
template <class P>
concept buffer_pool = requires(P& pool, const_bytes bytes) { pool.release(bytes); };

/// A move-only view of bytes, with a hook that runs exactly once: at `reset()`, or when the buffer
/// that holds the view last is destroyed or assigned to. The bytes must not change until then.
///
/// Thread safety: one thread at a time. The hook runs on whichever thread lets go of the buffer.
class buffer {
public:
    using release_hook = void (*)(void* context, const_bytes bytes) noexcept;

    buffer() noexcept = default;

    /// Allocates nothing.
    buffer(const_bytes bytes, release_hook release, void* context) noexcept
        : bytes_(bytes), release_(release), context_(context) {}

    /// The hook is `pool.release(bytes)`, so the pool must outlive the buffer. Allocates nothing.
    template <buffer_pool Pool>
    buffer(const_bytes bytes, Pool& pool) noexcept
        : buffer(bytes, &release_to<Pool>, std::addressof(pool)) {}

    /// These keep the container, at the cost of one small allocation.
    template <class = detail::on_use>
    explicit buffer(std::string text) : buffer(owning(std::move(text))) {}
    template <class = detail::on_use>
    explicit buffer(std::vector<std::byte> bytes) : buffer(owning(std::move(bytes))) {}

    /// A buffer with no hook, for bytes that outlive it.
    [[nodiscard]] static buffer borrowed(const_bytes bytes) noexcept {
        return {bytes, nullptr, nullptr};
    }

    buffer(buffer&& other) noexcept
        : bytes_(std::exchange(other.bytes_, {})),
          release_(std::exchange(other.release_, nullptr)),
          context_(other.context_) {}

    buffer& operator=(buffer&& other) noexcept {
        buffer old(std::move(other));
        std::swap(bytes_, old.bytes_);
        std::swap(release_, old.release_);
        std::swap(context_, old.context_);
        return *this;
    }

    ~buffer() {
        if (release_ != nullptr) release_(context_, bytes_);
    }

    [[nodiscard]] const_bytes bytes() const noexcept { return bytes_; }
    [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }
    [[nodiscard]] bool empty() const noexcept { return bytes_.empty(); }

    /// Runs the hook now, and leaves the buffer empty.
    void reset() noexcept { *this = buffer(); }

private:
    template <buffer_pool Pool>
    static void release_to(void* pool, const_bytes bytes) noexcept {
        static_cast<Pool*>(pool)->release(bytes);
    }

    template <class Container>
    static void destroy(void* container, const_bytes /*bytes*/) noexcept {
        delete static_cast<Container*>(container);
    }

    template <class Container>
    static buffer owning(Container container) {
        auto* kept = new Container(std::move(container));
        return {std::as_bytes(std::span(*kept)), &destroy<Container>, kept};
    }

    const_bytes bytes_;
    release_hook release_ = nullptr;
    void* context_ = nullptr;
};

}  // namespace tidegate
