// A user's first program: a hop from a pool to the main thread, a promise, and when_all.
#include <cstdlib>
#include <utility>
#include <vector>

#include <tidegate/future.hpp>

namespace {

int read_from_disk() { return 42; }

bool a_read_hops_to_the_main_thread() {
    int total = 0;
    tidegate::mailbox main;
    tidegate::thread_pool io{2};

    auto done = tidegate::async(io.get_executor(), [] {
                    return read_from_disk();
                }).then(main.get_executor(), [&](int n) { return total += n; });
    const int total_now = main.run_until(std::move(done));
    main.poll();
    main.close();
    return total_now == 42 && total == 42;
}

bool a_promise_runs_its_continuation() {
    tidegate::promise<int> p;
    tidegate::future<int> f = p.get_future();
    auto g = std::move(f).then(tidegate::inline_executor{}, [](int n) { return n + 1; });
    p.set_value(1);
    return g.is_ready() && std::move(g).get() == 2;
}

bool when_all_gathers_values() {
    std::vector<tidegate::future<int>> futures;
    futures.push_back(tidegate::async(tidegate::inline_executor{}, [] { return 1; }));
    futures.push_back(tidegate::async(tidegate::inline_executor{}, [] { return 2; }));
    tidegate::future<std::vector<int>> all = tidegate::when_all(std::move(futures));
    return std::move(all).get() == std::vector{1, 2};
}

}  // namespace

int main() {
    const bool works = a_read_hops_to_the_main_thread() && a_promise_runs_its_continuation() &&
                       when_all_gathers_values();
    return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
