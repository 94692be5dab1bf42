// The calls of one batch, side by side in memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

#include <tidegate/order/batch.hpp>

namespace tidegate::detail {

/// Unlike a vector, it leaves growing to its user, so that adding a call is a few stores in the
/// caller's own code. It also destroys each call while that is still in the cache.
template <std::move_constructible Request, payload Response>
class call_buffer {
    using call = batch_call<Request, Response>;

public:
    call_buffer() = default;
    call_buffer(const call_buffer&) = delete;
    call_buffer& operator=(const call_buffer&) = delete;

    ~call_buffer() {
        std::destroy(first_, end_);
        if (first_ != nullptr) std::allocator<call>{}.deallocate(first_, capacity_);
    }

    [[nodiscard]] batch<Request, Response> calls() const noexcept { return {first_, end_}; }
    [[nodiscard]] std::size_t size() const noexcept { return calls().size(); }
    [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

    /// If this throws, every caller is still in its place.
    void reserve(std::size_t capacity) {
        call_buffer larger;
        larger.end_ = larger.first_ = std::allocator<call>{}.allocate(capacity);
        larger.capacity_ = capacity;
        for (call& each : calls()) larger.add(each.request, [](auto& /*caller*/) {});
        for (std::size_t i = 0; i < size(); ++i) {
            call_access::caller(larger.first_[i]) = std::move(call_access::caller(first_[i]));
        }
        std::swap(first_, larger.first_);
        std::swap(end_, larger.end_);
        std::swap(capacity_, larger.capacity_);
    }

    /// There must be capacity. Calls `bind` with the new `batch_caller`.
    [[gnu::always_inline]] void add(Request& request, const auto& bind) {
        call* const added = ::new (static_cast<void*>(end_)) call(std::move(request));
        try {
            bind(call_access::caller(*added));
        } catch (...) {
            added->~call();
            throw;
        }
        end_ = added + 1;
    }

    /// Calls `visit(call*, end)` for each call, and leaves the buffer empty.
    [[gnu::always_inline]] void consume(const auto& visit) noexcept {
        call* const end = std::exchange(end_, first_);
        for (call* each = first_; each != end; ++each) {
            visit(each, end);
            each->~call();
        }
    }

private:
    call* first_ = nullptr;
    call* end_ = nullptr;
    std::size_t capacity_ = 0;
};

}  // namespace tidegate::detail
