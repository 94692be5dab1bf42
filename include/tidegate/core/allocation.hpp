// Every task and every future is a small node, so a call to the heap for each would dominate their
// cost. An allocation policy says where the nodes get their memory.
//
//     struct heap_policy : tidegate::default_future_policy {
//         using allocation = tidegate::heap_allocation;  // the default is pooled_allocation
//     };
//     tidegate::promise<int, heap_policy> answer;
#pragma once

#include <concepts>
#include <cstddef>
#include <new>

#include <tidegate/core/detail/node_pool.hpp>

// AddressSanitizer can only see a use after free if the block really is freed.
#if defined(__SANITIZE_ADDRESS__)
#define TIDEGATE_NO_NODE_POOL
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TIDEGATE_NO_NODE_POOL
#endif
#endif

namespace tidegate {

/// A source of memory. A block may be freed on another thread than the one that allocated it.
template <class A>
concept allocation_policy = requires(void* block, std::size_t bytes, std::size_t alignment) {
    { A::allocate(bytes, alignment) } -> std::same_as<void*>;
    { A::deallocate(block, bytes, alignment) } noexcept;
};

/// Every node is a call to operator new.
struct heap_allocation {
    static void* allocate(std::size_t bytes, std::size_t alignment) {
        if (alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) return ::operator new(bytes);
        return ::operator new(bytes, std::align_val_t{alignment});
    }

    static void deallocate(void* block, std::size_t /*bytes*/, std::size_t alignment) noexcept {
        if (alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) return ::operator delete(block);
        ::operator delete(block, std::align_val_t{alignment});
    }
};

/// The default: nodes of up to 512 bytes are recycled through per-thread free lists.
/// Defining TIDEGATE_NO_NODE_POOL in the whole program makes it the same as `heap_allocation`.
struct pooled_allocation {
    [[gnu::always_inline]] static void* allocate(std::size_t bytes, std::size_t alignment) {
        if (is_pooled(bytes, alignment)) return detail::node_pool::allocate(bytes);
        return heap_allocation::allocate(bytes, alignment);
    }

    [[gnu::always_inline]] static void deallocate(void* block, std::size_t bytes,
                                                  std::size_t alignment) noexcept {
        if (is_pooled(bytes, alignment)) return detail::node_pool::deallocate(block, bytes);
        heap_allocation::deallocate(block, bytes, alignment);
    }

private:
    static constexpr bool is_pooled([[maybe_unused]] std::size_t bytes,
                                    [[maybe_unused]] std::size_t alignment) noexcept {
#ifdef TIDEGATE_NO_NODE_POOL
        return false;
#else
        return bytes <= detail::node_pool::largest_block &&
               alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__;
#endif
    }
};

namespace detail {

/// A base class that sends `new` and `delete` of its descendants through a policy.
/// Always inlined, so that the size is a constant and the compiler sees matching pairs.
template <allocation_policy Allocation>
struct allocated_by {
    [[gnu::always_inline]] static void* operator new(std::size_t bytes) {
        return Allocation::allocate(bytes, __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    }
    [[gnu::always_inline]] static void* operator new(std::size_t bytes, std::align_val_t align) {
        return Allocation::allocate(bytes, static_cast<std::size_t>(align));
    }
    [[gnu::always_inline]] static void operator delete(void* block, std::size_t bytes) noexcept {
        Allocation::deallocate(block, bytes, __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    }
    [[gnu::always_inline]] static void operator delete(void* block, std::size_t bytes,
                                                       std::align_val_t align) noexcept {
        Allocation::deallocate(block, bytes, static_cast<std::size_t>(align));
    }
};

using pooled = allocated_by<pooled_allocation>;

}  // namespace detail
}  // namespace tidegate
