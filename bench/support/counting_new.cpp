// Replaces operator new with one that counts. No program that links this is used for timing.
// The array and nothrow forms call these, as the standard requires.
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "support/harness.hpp"

void* operator new(std::size_t size, std::align_val_t alignment) {
    bench::allocations.fetch_add(1, std::memory_order_relaxed);
    const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
    void* memory = nullptr;
    if (posix_memalign(&memory, boundary, size) != 0) throw std::bad_alloc{};
    return memory;
}

void* operator new(std::size_t size) {
    return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
