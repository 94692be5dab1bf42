// Starts loading a node before it is needed.
//
// Thousands of nodes in flight do not fit the nearest caches, and the processor cannot guess where
// a list's links lead.
#pragma once

#include <cstdint>

namespace tidegate::detail {

/// Asks for a cache line with the right to write it, which saves a second trip to another core.
/// `address` need not be valid.
[[gnu::always_inline]] inline void prefetch_line(std::uintptr_t address) noexcept {
#if defined(__x86_64__)
    asm volatile("prefetchw (%0)" : : "r"(address));  // the builtin emits it only with -mprfchw
#else
    __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
#endif
}

/// `address` is that of a base class, so the node extends both ways.
[[gnu::always_inline]] inline void prefetch_node(std::uintptr_t address) noexcept {
    prefetch_line(address - 24);
    prefetch_line(address + 40);
}

[[gnu::always_inline]] inline void prefetch_node(const void* address) noexcept {
    prefetch_node(reinterpret_cast<std::uintptr_t>(address));
}

}  // namespace tidegate::detail
