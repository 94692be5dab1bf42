// The allocation policies and the node pool. The pool is called directly, because
// `pooled_allocation` steps around it under AddressSanitizer, which is what finds a leak here.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <future>
#include <set>
#include <thread>
#include <vector>

#include <tidegate/core.hpp>

#include "support/catch.hpp"
#include "support/threads.hpp"

namespace node_pool = tidegate::detail::node_pool;

namespace {

constexpr std::size_t block_size = 200;

std::vector<void*> take_blocks(std::size_t count) {
    std::vector<void*> blocks(count);
    for (void*& block : blocks) block = node_pool::allocate(block_size);
    return blocks;
}

void free_blocks(const std::vector<void*>& blocks) {
    for (void* block : blocks) node_pool::deallocate(block, block_size);
}

bool cache_is_empty() {
    const auto& lists = node_pool::cache.lists;
    return std::all_of(lists.begin(), lists.end(), [](const node_pool::free_list& list) {
        return list.blocks == nullptr && list.spare == nullptr;
    });
}

}  // namespace

TEMPLATE_TEST_CASE("a block has the size and alignment that were asked for", "[allocation]",
                   tidegate::pooled_allocation, tidegate::heap_allocation) {
    const std::size_t bytes = GENERATE(1U, 16U, 17U, 512U, 513U);
    const std::size_t alignment = GENERATE(8U, 16U, 256U);

    void* block = TestType::allocate(bytes, alignment);
    std::memset(block, 0xff, bytes);
    CHECK(reinterpret_cast<std::uintptr_t>(block) % alignment == 0);
    TestType::deallocate(block, bytes, alignment);
}

TEST_CASE("the pool reuses freed blocks and never hands one out twice", "[allocation]") {
    constexpr std::size_t count = 5 * node_pool::bundle_blocks + 3;
    const auto first = take_blocks(count);
    free_blocks(first);
    const auto second = take_blocks(count);
    const std::set<void*> distinct(second.begin(), second.end());

    CHECK(distinct.size() == count);
    CHECK(distinct == std::set<void*>(first.begin(), first.end()));
    free_blocks(second);
}

TEST_CASE("blocks freed on another thread come back through the depot", "[allocation]") {
    constexpr std::size_t count = 10 * node_pool::bundle_blocks;
    const auto blocks = take_blocks(count);
    test::on_other_thread([&] { free_blocks(blocks); });

    void* reused = test::on_other_thread([] {
        const auto one = take_blocks(1);
        const bool came_in_a_bundle = !cache_is_empty();
        free_blocks(one);
        return came_in_a_bundle ? one.front() : nullptr;
    });
    CHECK(std::count(blocks.begin(), blocks.end(), reused) == 1);
}

TEST_CASE("the depot keeps a bounded amount of what a burst leaves", "[allocation]") {
    constexpr std::size_t limit = node_pool::depot_bytes / block_size;
    test::on_other_thread([] { free_blocks(take_blocks(2 * limit)); });

    std::size_t kept = 0;
    while (auto* bundle = node_pool::depots[node_pool::class_of(block_size)].take()) {
        node_pool::delete_blocks(bundle);
        kept += node_pool::bundle_blocks;
    }
    CHECK(kept >= limit);
    CHECK(kept <= limit + node_pool::bundle_blocks);
}

TEST_CASE("a thread's last destructors may use the pool and leave nothing in it", "[allocation]") {
    struct last_to_go {
        bool& left_empty;
        std::vector<void*> blocks;
        ~last_to_go() {
            free_blocks(blocks);
            free_blocks(take_blocks(3));
            left_empty = cache_is_empty();
        }
    };

    bool left_empty = false;
    std::thread([&] {
        thread_local last_to_go holder{left_empty, {}};  // made before the pool's own clean-up
        holder.blocks = take_blocks(3);
        free_blocks(take_blocks(3 * node_pool::bundle_blocks));
    }).join();
    CHECK(left_empty);
}

TEST_CASE("threads that share the depot never share a block", "[allocation]") {
    const auto blocks_stay_mine = [](char mark) {
        bool intact = true;
        for (int round = 0; round < test::scaled(2'000); ++round) {
            const auto blocks = take_blocks(4 * node_pool::bundle_blocks);
            for (void* block : blocks) std::memset(block, mark, block_size);
            for (void* block : blocks) intact = intact && *static_cast<char*>(block) == mark;
            free_blocks(blocks);
        }
        return intact;
    };

    auto theirs = std::async(std::launch::async, blocks_stay_mine, 'a');
    CHECK(blocks_stay_mine('b'));
    CHECK(theirs.get());
}
