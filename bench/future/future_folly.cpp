// The workloads F1 to F5 on folly::Future, each by the fastest route that folly offers.
#include <array>
#include <cstddef>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

#include <concurrentqueue/blockingconcurrentqueue.h>
#include <folly/futures/Future.h>
#include <folly/memory/Malloc.h>
#include <folly/portability/Asm.h>

#include "future/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

/// The cheapest possible run loop. folly::ManualExecutor is slower, as it takes a lock.
class deque_executor : public folly::Executor {
public:
    void add(folly::Func work) override { queue_.push_back(std::move(work)); }

    void drain() {
        for (; !queue_.empty(); queue_.pop_front()) queue_.front()();
    }

private:
    std::deque<folly::Func> queue_;
};

/// Spins before it sleeps, as tidegate's executors do. folly's EventBase and thread pool are
/// several times slower on F4, which would then measure the kernel's wake-up and not the futures.
class alignas(128) spinning_executor : public folly::Executor {
public:
    void add(folly::Func work) override { queue_.enqueue(std::move(work)); }

    /// Runs work until some of it calls stop().
    void run() {
        moodycamel::ConsumerToken token{queue_};
        std::array<folly::Func, 64> batch;
        for (stopped_ = false; !stopped_;) {
            for (int i = 0; i < spins && queue_.size_approx() == 0; ++i) {
                folly::asm_volatile_pause();
            }
            const std::size_t count = queue_.wait_dequeue_bulk(token, batch.data(), batch.size());
            for (std::size_t i = 0; i < count; ++i) std::exchange(batch[i], nullptr)();
        }
    }

    void stop() { stopped_ = true; }

private:
    static constexpr int spins = 2'000;  // longer than a futex takes to wake a thread

    moodycamel::BlockingConcurrentQueue<folly::Func> queue_;
    bool stopped_ = false;
};

auto add_one() {
    return [step = opaque(1)](int x) { return x + step; };
}

void set_and_read(benchmark::State& state) {
    measure(state, pairs_per_round, [] {
        for (int i = 0; i < pairs_per_round; ++i) {
            auto [promise, future] = folly::makePromiseContract<int>();
            keep(promise);
            keep(future);
            promise.setValue(opaque(1));
            check(future.value() == 1);  // value() is the cheapest read of a ready future
        }
    });
}

void inline_chain(benchmark::State& state) {
    measure(state, chain_length, [] {
        folly::Promise<int> promise;
        auto future = promise.getFuture();
        for (int i = 0; i < chain_length; ++i)
            future = std::move(future).thenValueInline(add_one());
        promise.setValue(0);
        check(future.value() == chain_length);
    });
}

void queued_chain(benchmark::State& state) {
    deque_executor loop;
    measure(state, chain_length, [&] {
        folly::Promise<int> promise;
        auto future = promise.getSemiFuture().via(&loop);
        for (int i = 0; i < chain_length; ++i) future = std::move(future).thenValue(add_one());
        promise.setValue(0);
        loop.drain();
        check(future.value() == chain_length);
    });
}

void launch(closed_loop& requests, spinning_executor& loop, spinning_executor& io) {
    if (!requests.start()) return;
    folly::via(&io, [] { return opaque(1); }).via(&loop).thenValue([&](int answer) {
        if (requests.finish(answer)) loop.stop();
        launch(requests, loop, io);
    });
}

template <int InFlight>
void round_trip(benchmark::State& state) {
    spinning_executor loop;
    spinning_executor io;
    const std::jthread io_thread{[&] { io.run(); }};
    measure(state, requests_per_round, [&] {
        closed_loop requests;
        for (int i = 0; i < InFlight; ++i) launch(requests, loop, io);
        loop.run();
        check(requests.done());
    });
    io.add([&] { io.stop(); });
}

void gather(benchmark::State& state) {
    measure(state, fan_in, [] {
        std::vector<folly::Promise<int>> promises(fan_in);
        std::vector<folly::Future<int>> futures;
        futures.reserve(fan_in);
        for (auto& promise : promises) futures.push_back(promise.getFuture());
        auto all = folly::collectAllUnsafe(futures.begin(), futures.end());
        for (auto& promise : promises) promise.setValue(opaque(1));
        int sum = 0;
        for (const auto& result : all.value()) sum += *result;
        check(sum == fan_in);
    });
}

void on_jemalloc(benchmark::internal::Benchmark* workload) {
    check(folly::usingJEMalloc(), "folly must run on jemalloc, for which it is tuned");
    workload->UseRealTime();
}

BENCHMARK(set_and_read)->Name("F1/folly")->Apply(on_jemalloc);
BENCHMARK(inline_chain)->Name("F2/folly")->Apply(on_jemalloc);
BENCHMARK(queued_chain)->Name("F3/folly")->Apply(on_jemalloc);
BENCHMARK(round_trip<1>)->Name("F4/1/folly")->Apply(on_jemalloc);
BENCHMARK(round_trip<1000>)->Name("F4/1000/folly")->Apply(on_jemalloc);
BENCHMARK(gather)->Name("F5/folly")->Apply(on_jemalloc);

}  // namespace
}  // namespace bench
