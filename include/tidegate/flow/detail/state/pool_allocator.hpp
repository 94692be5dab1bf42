// Lets a standard tree take its nodes from the node pool, so that a warm job allocates nothing.
#pragma once

#include <cstddef>

#include <tidegate/core/allocation.hpp>

namespace tidegate::detail {

template <class T>
struct pool_allocator {
    using value_type = T;

    pool_allocator() = default;
    template <class Other>
    pool_allocator(const pool_allocator<Other>& /*other*/) noexcept {}

    T* allocate(std::size_t count) {
        return static_cast<T*>(pooled_allocation::allocate(count * sizeof(T), alignof(T)));
    }
    void deallocate(T* block, std::size_t count) noexcept {
        pooled_allocation::deallocate(block, count * sizeof(T), alignof(T));
    }

    friend bool operator==(pool_allocator, pool_allocator) noexcept { return true; }
};

}  // namespace tidegate::detail
