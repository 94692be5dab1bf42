// The floor of E2/same: the same coroutine, store and order of each key, with no library. A frame
// is the task, the key's entry and the waiter. Nothing can fail, be cancelled or be misused.
#include <algorithm>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include <tidegate/core/allocation.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

class bare_counting_job {
public:
    void run(const std::vector<std::uint32_t>& keys) {
        int records = 0;
        for (const std::uint32_t key : keys) {
            start(increment().own, key);
            while (filling_.size() >= e2::batch_size) serve();
            if (++records % e2::records_per_watermark != 0) continue;
            while (!filling_.empty()) serve();
        }
    }

    std::vector<std::int64_t> counts = std::vector<std::int64_t>(e2::key_count);

private:
    struct task {
        struct promise_type {
            static void* operator new(std::size_t bytes) {
                return tidegate::pooled_allocation::allocate(bytes, alignof(promise_type));
            }
            static void operator delete(void* block, std::size_t bytes) noexcept {
                tidegate::pooled_allocation::deallocate(block, bytes, alignof(promise_type));
            }

            task get_return_object() noexcept { return {*this}; }
            std::suspend_always initial_suspend() noexcept { return {}; }
            std::suspend_always final_suspend() noexcept { return {}; }
            void return_void() noexcept {}
            void unhandled_exception() noexcept { std::abort(); }

            std::uint32_t key = 0;
            promise_type* next = nullptr;  // in its bucket, in order of arrival
            std::int64_t answer = 0;
        };

        promise_type& own;
    };
    using frame = task::promise_type;
    using handle = std::coroutine_handle<frame>;

    struct request {
        frame* from;
        bool is_write;
        std::uint32_t key;
        std::int64_t value;
    };

    struct call : std::suspend_always {
        call(bare_counting_job& of, bool writes, std::int64_t new_value) noexcept
            : job(&of), is_write(writes), value(new_value) {}

        void await_suspend(handle self) {
            from = &self.promise();
            job->filling_.push_back({from, is_write, from->key, value});
        }
        [[nodiscard]] std::int64_t await_resume() const noexcept { return from->answer; }

        bare_counting_job* job;
        frame* from = nullptr;
        bool is_write;
        std::int64_t value;
    };

    task increment() {
        const std::int64_t seen = co_await call(*this, false, 0);
        (void)co_await call(*this, true, seen + 1);
    }

    frame*& bucket_of(std::uint32_t key) { return buckets_[key * 0x9E3779B1U >> 19U]; }

    void start(frame& added, std::uint32_t key) {
        added.key = key;
        bool is_held = false;
        frame** link = &bucket_of(key);
        for (; *link != nullptr; link = &(*link)->next) is_held = is_held || (*link)->key == key;
        *link = &added;
        if (!is_held) handle::from_promise(added).resume();
    }

    void finish(frame& ended) {
        frame** link = &bucket_of(ended.key);
        while (*link != &ended) link = &(*link)->next;
        frame* successor = *link = ended.next;
        while (successor != nullptr && successor->key != ended.key) successor = successor->next;
        handle::from_promise(ended).destroy();
        if (successor != nullptr) handle::from_promise(*successor).resume();
    }

    void serve() {
        served_.clear();
        served_.swap(filling_);
        for (request& each : served_) {
            if (each.is_write) counts[each.key] = each.value;
            each.value = counts[each.key];
        }
        for (const request& each : served_) {
            each.from->answer = each.value;
            const handle resumed = handle::from_promise(*each.from);
            resumed.resume();
            if (resumed.done()) finish(*each.from);
        }
    }

    std::vector<frame*> buckets_ = std::vector<frame*>(std::size_t{1} << 13U);
    std::vector<request> filling_;
    std::vector<request> served_;
};

void count_with_no_library(benchmark::State& state) {
    const std::vector<std::uint32_t> keys = uniform_keys(e2::records, e2::key_count);
    std::vector<std::int64_t> expected(e2::key_count);
    for (const std::uint32_t each : keys) ++expected[each];

    bare_counting_job job;
    const auto check_and_reset = [&] {
        check(job.counts == expected, "wrong counts");
        std::fill(job.counts.begin(), job.counts.end(), 0);
    };
    measure(
        state, e2::records, [&] { job.run(keys); }, check_and_reset);
}

BENCHMARK(count_with_no_library)->Name("E2/same/bare")->UseRealTime();

}  // namespace
}  // namespace bench
