// The workloads F3, F4 and F6 on Boost.Asio, with no futures: a step posts the next, and a
// coroutine awaits an `awaitable`. No executor's type is erased, and a lone thread's context takes
// no lock.
#include <atomic>
#include <exception>
#include <thread>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include <tidegate/core/detail/spin_lock.hpp>

#include "future/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;

struct posted_step {
    void operator()() const {
        if (left == 0) {
            *sum = value;
        } else {
            asio::post(*loop, posted_step{loop, sum, left - 1, value + opaque(1)});
        }
    }

    asio::io_context* loop;
    int* sum;
    int left;
    int value;
};

void posted_chain(benchmark::State& state) {
    asio::io_context loop{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
    measure(state, chain_length, [&] {
        int sum = 0;
        posted_step{&loop, &sum, chain_length, 0}();
        loop.restart();
        loop.run();
        check(sum == chain_length);
    });
}

/// With a lone request, `run()` would time the kernel's wake-up, so the loop spins as tidegate's
/// executors do. It polls only once a post has told it to, as `poll()` takes the lock that a post
/// needs. With many requests in flight, `run()` is several times faster than that.
template <bool Spins>
class alignas(128) asio_loop {
public:
    void post(auto handler) {
        asio::post(context_, std::move(handler));
        if (Spins) has_work_.store(true);
    }

    /// Runs handlers until one of them calls stop().
    void run() {
        context_.restart();
        if (!Spins) context_.run();
        for (is_stopped_ = !Spins; !is_stopped_;) {
            if (has_work_.load(std::memory_order_relaxed) && has_work_.exchange(false)) {
                context_.poll();
            } else {
                tidegate::detail::relax_cpu();
            }
        }
    }

    void stop() {
        is_stopped_ = true;
        context_.stop();
    }

private:
    asio::io_context context_{1};
    asio::executor_work_guard<asio::io_context::executor_type> work_{context_.get_executor()};
    alignas(128) std::atomic<bool> has_work_{false};
    bool is_stopped_ = false;
};

template <class Loop>
void post_request(closed_loop& requests, Loop& loop, Loop& io) {
    if (!requests.start()) return;
    io.post([&] {
        loop.post([&, answer = opaque(1)] {
            if (requests.finish(answer)) loop.stop();
            post_request(requests, loop, io);
        });
    });
}

template <int InFlight>
void posted_round_trip(benchmark::State& state) {
    asio_loop<InFlight == 1> loop;
    asio_loop<InFlight == 1> io;
    const std::jthread io_thread{[&io] { io.run(); }};
    measure(state, requests_per_round, [&] {
        closed_loop requests;
        for (int i = 0; i < InFlight; ++i) post_request(requests, loop, io);
        loop.run();
        check(requests.done());
    });
    io.post([&io] { io.stop(); });
}

BENCHMARK(posted_chain)->Name("F3/asio")->UseRealTime();
BENCHMARK(posted_round_trip<1>)->Name("F4/1/asio")->UseRealTime();
BENCHMARK(posted_round_trip<1000>)->Name("F4/1000/asio")->UseRealTime();

#ifdef BOOST_ASIO_HAS_CO_AWAIT  // Boost 1.74 has no coroutines under clang with libstdc++

using awaitable_int = asio::awaitable<int, asio::io_context::executor_type>;

[[gnu::noinline]] awaitable_int awaitable_child(int value) { co_return value; }

awaitable_int awaitable_parent() {
    int sum = 0;
    for (int i = 0; i < calls_per_round; ++i) sum += co_await awaitable_child(opaque(1));
    co_return sum;
}

void await_child(benchmark::State& state) {
    asio::io_context loop{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
    measure(state, calls_per_round, [&] {
        int sum = 0;
        asio::co_spawn(loop, awaitable_parent(),
                       [&sum](const std::exception_ptr& /*failure*/, int total) { sum = total; });
        loop.restart();
        loop.run();
        check(sum == calls_per_round);
    });
}

BENCHMARK(await_child)->Name("F6/asio")->UseRealTime();

#endif

}  // namespace
}  // namespace bench
