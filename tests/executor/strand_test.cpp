#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {

using namespace std::chrono_literals;

static_assert(tidegate::serial_executor<tidegate::strand_executor<>>);
static_assert(tidegate::timer_executor<tidegate::strand_executor<>>);
static_assert(!tidegate::timer_executor<tidegate::strand_executor<tidegate::any_executor>>);

template <class Strand>
concept hands_out_executor = requires { std::declval<Strand>().get_executor(); };
static_assert(hands_out_executor<tidegate::strand<>&> && !hands_out_executor<tidegate::strand<>>);

}  // namespace

TEST_CASE("a strand's tasks never overlap, and keep each poster's order", "[strand]") {
    constexpr int each = test::scaled(50'000);
    tidegate::thread_pool pool{3};
    const tidegate::strand strand{pool.get_executor(), {.max_turn = 7}};
    std::array<int, 3> next{};  // plain data: the strand is its only guard
    int in_order = 0;
    std::vector<tidegate::future<void>> posters;
    posters.reserve(next.size());
    for (int& expected : next) {
        posters.push_back(tidegate::async(pool.get_executor(), [&] {
            for (int number = 0; number < each; ++number) {
                strand.get_executor().execute([&, number] { in_order += expected++ == number; });
            }
        }));
    }
    tidegate::when_all(std::move(posters)).get();
    CHECK(tidegate::async(strand.get_executor(), [&] { return in_order; }).get() == 3 * each);
}

TEST_CASE("a strand knows its own tasks from all others", "[strand]") {
    tidegate::manual_executor target;
    const tidegate::strand first{target.get_executor()};
    const tidegate::strand second{target.get_executor()};
    const auto is_in_first = [&] { return first.get_executor().running_in_this_thread(); };
    auto own = tidegate::async(first.get_executor(), is_in_first);
    auto other = tidegate::async(second.get_executor(), is_in_first);
    auto plain = tidegate::async(target.get_executor(), is_in_first);
    target.poll();
    const std::vector found{std::move(own).get(), std::move(other).get(), std::move(plain).get()};
    CHECK(found == std::vector{true, false, false});
}

TEST_CASE("a busy strand lets its target's other work run after each turn", "[strand]") {
    tidegate::manual_executor target;
    const tidegate::strand strand{target.get_executor(), {.max_turn = 3}};
    const bool is_charged = GENERATE(false, true);
    std::string log;
    for (int count = 0; count < 5; ++count) {
        strand.get_executor().execute([&] {
            log += 's';
            if (is_charged) strand.charge(1);
        });
    }
    target.get_executor().execute([&] { log += 't'; });
    target.poll();
    CHECK(log == (is_charged ? "sstsss" : "ssstss"));
    CHECK(test::code_thrown_by([&] {
              return tidegate::strand{target.get_executor(), {.max_turn = 0}};
          }) == tidegate::errc::invalid_argument);
}

TEST_CASE("a strand runs idle work after its other tasks, or as its turn ends", "[strand]") {
    tidegate::manual_executor target;
    const std::size_t max_turn = GENERATE(2U, 100U);
    const tidegate::strand strand{target.get_executor(), {.max_turn = max_turn}};
    const auto home = strand.get_executor();
    std::string log;
    home.execute([&] {
        home.on_idle([&] { log += "idle "; });
        home.execute([&] { log += "a "; });
        home.execute([&] { log += "b "; });
    });
    target.poll();
    CHECK(log == (max_turn == 2 ? "a idle b " : "a b idle "));
}

TEST_CASE("a strand on an inline executor does not nest its tasks", "[strand]") {
    const tidegate::strand strand{tidegate::inline_executor{}, {.max_turn = 1}};
    std::string log;
    strand.get_executor().execute([&] {
        strand.get_executor().execute([&] { log += "inner"; });
        log += "outer ";
    });
    CHECK(log == "outer inner");
}

TEST_CASE("a strand's timer fires on the strand, unless it is cancelled", "[strand]") {
    tidegate::manual_clock clock;
    tidegate::manual_executor target{clock};
    const tidegate::strand strand{target.get_executor()};
    const auto home = strand.get_executor();
    std::vector<bool> fired_on_strand;
    const auto fire = [&] { fired_on_strand.push_back(home.running_in_this_thread()); };
    home.execute_at(home.now() + 2s, fire);
    CHECK(home.execute_at(home.now() + 1s, fire).cancel());
    clock.advance(1s);
    target.poll();
    CHECK(fired_on_strand.empty());
    clock.advance(1s);
    target.poll();
    CHECK(fired_on_strand == std::vector{true});
}

TEST_CASE("a destroyed strand finishes its queue, and then drops what it is given", "[strand]") {
    tidegate::manual_executor target;
    std::optional<tidegate::strand<tidegate::mailbox_executor>> strand(target.get_executor());
    const auto stale = strand->get_executor();
    auto queued = tidegate::async(stale, [] { return 1; }).then(stale, [](int n) { return n + 1; });
    strand.reset();
    target.poll();
    const int answer = std::move(queued).get();
    CHECK(answer == 2);

    strand.emplace(target.get_executor());  // may reuse the memory of the first
    CHECK(test::code_of(tidegate::async(stale, [] {})) == tidegate::errc::executor_closed);
}

TEST_CASE("a strand whose turn is refused says so, drops its tasks and stays usable", "[strand]") {
    struct holding_executor {
        void execute(tidegate::task work) const { *held = std::move(work); }
        tidegate::task* held;
    };
    tidegate::task turn;
    int refusals = 0;
    const tidegate::strand strand{holding_executor{&turn}, {.on_refused = [&] { ++refusals; }}};
    auto first = tidegate::async(strand.get_executor(), [] {});
    auto second = tidegate::async(strand.get_executor(), [] {});
    turn = {};
    CHECK(refusals == 1);
    for (const auto code : {test::code_of(std::move(first)), test::code_of(std::move(second))}) {
        CHECK(code == tidegate::errc::executor_closed);
    }

    auto later = tidegate::async(strand.get_executor(), [] { return 3; });
    turn();
    const int answer = std::move(later).get();
    CHECK(answer == 3);
}
