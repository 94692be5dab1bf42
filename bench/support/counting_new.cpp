// Replaces operator new with one that counts. No program that links this is used for timing.
// The array and nothrow forms call these, as the standard requires.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include <malloc.h>

#include "support/harness.hpp"

namespace {

std::int64_t size_of(void* memory) { return static_cast<std::int64_t>(malloc_usable_size(memory)); }

void release(void* memory) noexcept {
    bench::live_bytes -= size_of(memory);
    std::free(memory);
}

}  // namespace

void* operator new(std::size_t size, std::align_val_t alignment) {
    bench::allocations.fetch_add(1, std::memory_order_relaxed);
    const std::size_t boundary = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
    void* memory = nullptr;
    if (posix_memalign(&memory, boundary, size) != 0) throw std::bad_alloc{};
    const std::int64_t live = bench::live_bytes += size_of(memory);
    std::int64_t peak = bench::peak_bytes;
    while (peak < live && !bench::peak_bytes.compare_exchange_weak(peak, live)) {
    }
    return memory;
}

void* operator new(std::size_t size) {
    return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}

void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
