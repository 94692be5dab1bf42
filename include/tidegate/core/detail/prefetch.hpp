// Starts loading a node before it is needed.
//
// Thousands of nodes in flight do not fit the nearest caches, and the processor cannot guess where
// a list's links lead.
#pragma once

#include <cstdint>

namespace tidegate::detail {

/// Asks for a cache line with the right to write it, which saves a second trip to another core.
/// `address` need not be valid.
template <int Offset = 0>
[[gnu::always_inline]] inline void prefetch_line(std::uintptr_t address) noexcept {
#if defined(__x86_64__)
    // The builtin emits this instruction only with -mprfchw.
    asm volatile("prefetchw %c1(%0)" : : "r"(address), "i"(Offset));
#else
    address += static_cast<std::uintptr_t>(Offset);  // as a number, since it may be null
    __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
}

/// `address` is that of a base class, so the node extends both ways.
[[gnu::always_inline]] inline void prefetch_node(std::uintptr_t address) noexcept {
    prefetch_line<-24>(address);
    prefetch_line<40>(address);
}

[[gnu::always_inline]] inline void prefetch_node(const void* address) noexcept {
    prefetch_node(reinterpret_cast<std::uintptr_t>(address));
}

/// `address` lies somewhere in a coroutine's frame.
[[gnu::always_inline]] inline void prefetch_around(const void* address) noexcept {
    const auto middle = reinterpret_cast<std::uintptr_t>(address);
    prefetch_line<-128>(middle);
    prefetch_line<-64>(middle);
    prefetch_line<0>(middle);
    prefetch_line<64>(middle);
    prefetch_line<128>(middle);
}

}  // namespace tidegate::detail
