// Policies from outside the library, and what a future asks of memory.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

namespace {

struct counting_allocation {
    static inline int made = 0;
    static inline std::ptrdiff_t live_bytes = 0;
    static inline bool exhausted = false;

    static void* allocate(std::size_t bytes, std::size_t alignment) {
        if (exhausted) throw std::bad_alloc();
        ++made;
        live_bytes += static_cast<std::ptrdiff_t>(bytes);
        return tidegate::heap_allocation::allocate(bytes, alignment);
    }

    static void deallocate(void* block, std::size_t bytes, std::size_t alignment) noexcept {
        live_bytes -= static_cast<std::ptrdiff_t>(bytes);
        tidegate::heap_allocation::deallocate(block, bytes, alignment);
    }
};

struct counting_policy : tidegate::default_future_policy {
    using allocation = counting_allocation;
};

/// Atomics that count their exchanges.
struct watched_synchronisation {
    static constexpr bool crosses_threads = true;
    static inline int exchanges = 0;

    template <class T>
    struct cell : std::atomic<T> {
        explicit cell(T value) : std::atomic<T>(value) {}

        T exchange(T value, std::memory_order order) {
            ++exchanges;
            return std::atomic<T>::exchange(value, order);
        }
    };
};

struct watched_policy : tidegate::default_future_policy {
    using synchronisation = watched_synchronisation;
};

tidegate::future<void, counting_policy> loop_for_ever(tidegate::mailbox_executor place) {
    return tidegate::async<counting_policy>(place, [] {}).then(place, [place] {
        return loop_for_ever(place);
    });
}

}  // namespace

TEST_CASE("the user's allocator gives one node for each call and none for a hop", "[policy]") {
    tidegate::mailbox main;
    const int before = counting_allocation::made;
    auto last = tidegate::async<counting_policy>(main.get_executor(), [] { return 6; });
    last = std::move(last).then(main.get_executor(), [](int n) { return n + 1; });
    CHECK(counting_allocation::made == before + 2);

    main.poll();
    CHECK(test::take(last).get() == 7);
    CHECK(counting_allocation::made == before + 2);
    CHECK(counting_allocation::live_bytes == 0);
}

TEST_CASE("a loop that returns its next turn's future runs in constant memory", "[policy]") {
    const test::unread_failures unread;
    tidegate::manual_executor manual;
    auto loop = loop_for_ever(manual.get_executor());
    if (GENERATE(false, true)) loop = {};
    const auto bytes_after = [&](int steps) {
        for (int i = 0; i < steps; ++i) manual.run_one();
        return counting_allocation::live_bytes;
    };

    const auto early = bytes_after(10);
    CHECK(bytes_after(1000) == early);
    loop = {};
    manual.cancel();
    CHECK(counting_allocation::live_bytes == 0);
    CHECK(unread.texts().size() == 1);
}

TEST_CASE("running out of memory loses no future", "[policy]") {
    tidegate::promise<void, counting_policy> outer;
    tidegate::promise<int> inner;
    auto flat =
        outer.get_future().then(tidegate::inline_executor{}, [&] { return inner.get_future(); });
    const auto extend = [&] {
        return std::move(flat).then(tidegate::inline_executor{}, [](int) {});
    };

    counting_allocation::exhausted = true;
    CHECK_THROWS_AS(extend(), std::bad_alloc);
    outer.set_value();
    counting_allocation::exhausted = false;

    CHECK_THROWS_AS(test::take(flat).get(), std::bad_alloc);
    inner.set_value(7);
    CHECK(counting_allocation::live_bytes == 0);
}

TEST_CASE("an over-aligned value keeps its alignment inside a future", "[policy]") {
    struct alignas(256) wide {};
    const auto address_of = [](const wide& value) {
        return reinterpret_cast<std::uintptr_t>(&value);
    };
    auto address = tidegate::async(tidegate::inline_executor{}, [] {
                       return wide();
                   }).then(tidegate::inline_executor{}, address_of);

    CHECK(test::take(address).get() % alignof(wide) == 0);
}

TEST_CASE("the user's synchronisation sees one exchange for each hand-over", "[policy]") {
    tidegate::promise<int, watched_policy> source;
    auto next = source.get_future().then(tidegate::inline_executor{}, [](int n) { return n + 1; });
    source.set_value(6);

    CHECK(test::take(next).get() == 7);
    CHECK(watched_synchronisation::exchanges == 2);
}

TEST_CASE("single-thread futures chain, join and take in other policies' futures", "[policy]") {
    using local = tidegate::single_thread_future_policy;
    tidegate::mailbox main;
    const auto place = main.get_executor();
    std::vector<tidegate::future<int, local>> parts;
    parts.push_back(
        tidegate::make_ready_future<int, local>(1).then(place, [](int n) { return n; }));
    parts.push_back(tidegate::async<local>(
        place, [place] { return tidegate::async(place, [] { return 2; }); }));

    CHECK(main.run_until(tidegate::when_all(test::take(parts))) == std::vector{1, 2});
}

TEST_CASE("get on a pending single-thread future fails instead of blocking", "[policy]") {
    tidegate::promise<void, tidegate::single_thread_future_policy> owed;

    CHECK_THROWS_WITH(owed.get_future().get(), Contains("pending single_thread future"));
    owed.set_value();
}

TEST_CASE("a single-thread future that leaves its thread aborts with the reason", "[policy]") {
    const auto child = test::in_child_process([] {
        tidegate::promise<void, tidegate::single_thread_future_policy> owed;
        test::on_other_thread([&] { owed.set_value(); });
    });

    CHECK(child.aborted);
    CHECK_THAT(child.printed, Contains("left its thread; use the default policy"));
}

// The sanitizers need operator new for themselves.
#ifndef TIDEGATE_TEST_SANITIZED

namespace {
std::atomic<long> heap_calls{0};
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
    heap_calls.fetch_add(1, std::memory_order_relaxed);
    if (void* block = std::malloc(bytes)) return block;
    throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t) noexcept { std::free(block); }

TEST_CASE("a warm hop from a pool to a mailbox never reaches the heap", "[policy]") {
    tidegate::mailbox main;
    const tidegate::thread_pool io{1};
    int total = 0;
    const auto heap_calls_in = [&](int hops) {
        const long before = heap_calls;
        for (int i = 0; i < hops; ++i) {
            auto read = tidegate::async(io.get_executor(), [] { return 1; });
            main.run_until(std::move(read).then(main.get_executor(), [&](int n) { total += n; }));
        }
        return heap_calls - before;
    };

    heap_calls_in(1'000);
    CHECK(heap_calls_in(10'000) == 0);
    CHECK(total == 11'000);
}

#endif
