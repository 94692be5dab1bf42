// Recycles small blocks, so that once a program is warm, its tasks and futures never call the heap.
//
// A *bundle* is a list of 128 free blocks of one size. Each thread keeps up to two bundles of each
// size. Blocks that are allocated on one thread and freed on another return through the *depot*, a
// shared store of whole bundles. Every block comes from its own call to operator new, so any thread
// or library may free any block.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/core/detail/visibility.hpp>

namespace tidegate::detail::node_pool {

struct free_block {
    free_block* next;
    free_block* next_bundle;  // used by the first block of a bundle in the depot
};

inline constexpr std::size_t size_step = 8;
inline constexpr std::size_t largest_block = 512;
inline constexpr std::size_t size_classes = largest_block / size_step + 1;
inline constexpr std::size_t bundle_blocks = 128;
/// The depot's limit for each size. Blocks beyond the limit go back to the heap.
inline constexpr std::size_t depot_bytes = std::size_t{8} << 20U;

constexpr std::size_t class_of(std::size_t bytes) noexcept {
    return ((bytes < sizeof(free_block) ? sizeof(free_block) : bytes) + size_step - 1) / size_step;
}

inline void delete_blocks(free_block* block) noexcept {
    while (block != nullptr) ::operator delete(std::exchange(block, block->next));
}

/// Full bundles of one size, shared by all threads.
class depot {
public:
    free_block* take() noexcept {
        const std::lock_guard guard(lock_);
        if (bundles_ == nullptr) return nullptr;
        --count_;
        return std::exchange(bundles_, bundles_->next_bundle);
    }

    void give(free_block* bundle, std::size_t size_class) noexcept {
        std::unique_lock guard(lock_);
        if (count_ * bundle_blocks * size_class * size_step < depot_bytes) {
            bundle->next_bundle = std::exchange(bundles_, bundle);
            ++count_;
        } else {
            guard.unlock();
            delete_blocks(bundle);
        }
    }

private:
    spin_lock lock_;
    free_block* bundles_ = nullptr;
    std::size_t count_ = 0;
};

/// One thread's blocks of one size. All zeros sends both operations down their slow paths.
struct free_list {
    void* take() noexcept {
        ++room;
        return std::exchange(blocks, blocks->next);
    }

    void put(void* block) noexcept {
        --room;
        auto* freed = ::new (block) free_block;
        freed->next = std::exchange(blocks, freed);
    }

    free_block* blocks = nullptr;
    std::size_t room = 0;         // how many more would make `blocks` a full bundle
    free_block* spare = nullptr;  // a full bundle, so that alternating calls avoid the depot
};

/// Trivially destructible, so that the fast paths test no guard.
struct thread_cache {
    std::array<free_list, size_classes> lists{};
    bool exited = false;
};

TIDEGATE_PROCESS_WIDE inline constinit std::array<depot, size_classes> depots{};
TIDEGATE_PROCESS_WIDE inline constinit thread_local thread_cache cache{};

inline void close_cache() noexcept {
    cache.exited = true;
    for (free_list& each : cache.lists) {
        delete_blocks(each.blocks);
        delete_blocks(each.spare);
        each = {};
    }
}

/// Whether this thread may keep blocks: true until its destructors run.
inline bool may_cache() noexcept {
    struct at_exit {
        ~at_exit() { close_cache(); }
    };
    if (cache.exited) return false;
    static thread_local const at_exit cleanup;
    return true;
}

[[gnu::noinline, gnu::returns_nonnull]] inline void* refill_and_take(std::size_t size_class) {
    free_list& mine = cache.lists[size_class];
    if (may_cache()) {
        mine.blocks =
            mine.spare != nullptr ? std::exchange(mine.spare, nullptr) : depots[size_class].take();
        mine.room = mine.blocks != nullptr ? 0 : bundle_blocks;
    }
    const std::size_t bytes = size_class * size_step;
    return mine.blocks != nullptr ? mine.take() : ::operator new(bytes);
}

[[gnu::noinline]] inline void make_room_and_put(void* block, std::size_t size_class) noexcept {
    if (!may_cache()) return ::operator delete(block);
    free_list& mine = cache.lists[size_class];
    if (mine.spare != nullptr) depots[size_class].give(mine.spare, size_class);
    mine.spare = std::exchange(mine.blocks, nullptr);
    mine.room = bundle_blocks;
    mine.put(block);
}

/// `bytes` is at most `largest_block`.
[[gnu::always_inline]] inline void* allocate(std::size_t bytes) {
    free_list& mine = cache.lists[class_of(bytes)];
    if (mine.blocks == nullptr) [[unlikely]] {
        return refill_and_take(class_of(bytes));
    }
    return mine.take();
}

[[gnu::always_inline]] inline void deallocate(void* block, std::size_t bytes) noexcept {
    free_list& mine = cache.lists[class_of(bytes)];
    if (mine.room == 0) [[unlikely]] {
        return make_room_and_put(block, class_of(bytes));
    }
    mine.put(block);
}

}  // namespace tidegate::detail::node_pool
