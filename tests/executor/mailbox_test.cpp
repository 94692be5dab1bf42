// The order in which a mailbox runs its mail, who may run it, and how it shuts down.
#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

using tidegate::errc;
using tidegate::mailbox;
using tidegate::mailbox_executor;

namespace {

tidegate::task write(std::string& log, char letter) {
    return [&log, letter] { log += letter; };
}

/// Keeps one task queued on `place`, which counts its runs, until `stop` is set.
void flood(mailbox_executor place, int& runs, const bool& stop) {
    place.execute([place, &runs, &stop] {
        if (stop) return;
        if (++runs < 1'000'000) flood(place, runs, stop);
    });
}

}  // namespace

TEST_CASE("mail waits for poll, which also runs the mail that it causes", "[mailbox]") {
    mailbox main;
    std::string log;
    main.get_executor().execute([&] { main.get_executor().execute(write(log, 'b')); });
    main.get_executor().execute(write(log, 'a'));
    CHECK(log.empty());
    CHECK(main.pending() == 2);

    CHECK(main.poll() == 3);
    CHECK(log == "ab");
    CHECK(main.poll() == 0);
}

TEST_CASE("mail runs in posting order, whichever threads posted it", "[mailbox]") {
    mailbox main;
    const auto place = GENERATE(true, false) ? main.get_executor() : main.get_urgent_executor();
    std::string log;
    place.execute(write(log, 'a'));
    test::on_other_thread([&] { place.execute(write(log, 'b')); });
    place.execute(write(log, 'c'));
    test::on_other_thread([&] { place.execute(write(log, 'd')); });

    main.poll();
    CHECK(log == "abcd");
}

TEST_CASE("mail from racing threads all arrives, each thread's in order", "[mailbox]") {
    constexpr int count = test::scaled(100'000);
    mailbox main;
    std::array<int, 3> in_order{};
    std::vector<tidegate::future<void>> sent;
    sent.reserve(in_order.size());
    const tidegate::thread_pool senders{in_order.size()};
    for (int& next : in_order) {
        sent.push_back(tidegate::async(senders.get_executor(), [&main, next = &next] {
            for (int i = 0; i < count; ++i) {
                main.get_executor().execute([next, i] { *next += *next == i ? 1 : 0; });
            }
        }));
    }

    main.run_until(tidegate::when_all(std::move(sent)));
    main.poll();
    CHECK(in_order == std::array{count, count, count});
}

TEST_CASE("urgent mail overtakes ordinary mail, even if it comes during a run", "[mailbox]") {
    mailbox main;
    std::string log;
    main.get_executor().execute([&] {
        test::on_other_thread([&] { main.get_urgent_executor().execute(write(log, 'V')); });
    });
    main.get_executor().execute(write(log, 'a'));
    main.get_urgent_executor().execute(write(log, 'U'));

    main.poll();
    CHECK(log == "UVa");
}

TEST_CASE("a flood of urgent mail does not starve ordinary mail", "[mailbox]") {
    mailbox main;
    int urgent_runs = 0;
    bool stop = false;
    flood(main.get_urgent_executor(), urgent_runs, stop);
    const auto post = [&] { main.get_executor().execute([&] { stop = true; }); };
    SECTION("from the owner") { post(); }
    SECTION("from another thread") { test::on_other_thread(post); }

    main.poll();
    CHECK(urgent_runs == 64);
}

TEST_CASE("a flood of the owner's mail does not starve other threads' mail", "[mailbox]") {
    mailbox main;
    int runs = 0;
    bool stop = false;
    flood(main.get_executor(), runs, stop);
    test::on_other_thread([&] { main.get_executor().execute([&] { stop = true; }); });

    main.poll();
    CHECK(runs == 1);
}

TEST_CASE("idle tasks run after all other mail, before poll returns", "[mailbox][on_idle]") {
    mailbox main;
    std::string log;
    main.on_idle([&] { main.get_executor().execute(write(log, 'c')); });
    main.on_idle(write(log, 'I'));
    main.get_executor().execute([&] { main.get_executor().execute(write(log, 'b')); });
    main.get_executor().execute(write(log, 'a'));

    main.poll();
    CHECK(log == "abIc");
}

TEST_CASE("idle tasks run before the loop would wait", "[mailbox][on_idle]") {
    mailbox main;
    tidegate::promise<int> flushed;
    main.on_idle([&] { flushed.set_value(7); });

    CHECK(main.run_until(flushed.get_future()) == 7);
}

TEST_CASE("a mailbox that is never idle runs idle tasks after 4096 others", "[mailbox][on_idle]") {
    mailbox main;
    int runs = 0;
    bool stop = false;
    main.on_idle([&] { stop = true; });
    flood(main.get_executor(), runs, stop);

    main.poll();
    CHECK(runs == 4096);
}

TEST_CASE("an idle task from another thread is ordinary mail", "[mailbox][on_idle]") {
    mailbox main;
    std::string log;
    test::on_other_thread([&] { main.on_idle(write(log, 'I')); });
    main.get_executor().execute(write(log, 'a'));

    main.poll();
    CHECK(log == "Ia");
}

TEST_CASE("run_until stops at the result and leaves later mail queued", "[mailbox]") {
    mailbox main;
    std::string log;
    main.get_executor().execute(write(log, 'a'));
    auto answer = tidegate::async(main.get_executor(), [] { return 7; });
    main.get_executor().execute(write(log, 'b'));

    CHECK(main.run_until(test::take(answer)) == 7);
    CHECK(log == "a");
    CHECK(main.pending() == 1);
}

TEST_CASE("run_until throws the future's failure, and the mailbox goes on", "[mailbox]") {
    mailbox main;
    auto failing = tidegate::async(main.get_executor(), [] { throw std::runtime_error("bad"); });

    CHECK_THROWS_WITH(main.run_until(test::take(failing)), "bad");
    CHECK(main.run_until(tidegate::async(main.get_executor(), [] { return 7; })) == 7);
}

TEST_CASE("only the owner may run, count or cancel mail", "[mailbox]") {
    mailbox main;
    main.get_executor().execute([] {});
    const auto elsewhere = [](const std::function<void()>& call) {
        return test::on_other_thread([&] { return test::code_thrown_by(call); });
    };

    CHECK(elsewhere([&] { main.poll(); }) == errc::wrong_thread);
    CHECK(elsewhere([&] { main.run_until(tidegate::make_ready_future()); }) == errc::wrong_thread);
    CHECK(elsewhere([&] { (void)main.pending(); }) == errc::wrong_thread);
    CHECK(elsewhere([&] { main.cancel(); }) == errc::wrong_thread);
    CHECK(main.poll() == 1);
}

TEST_CASE("a task may not run the loop again, but may read a ready future", "[mailbox]") {
    mailbox main;
    tidegate::promise<void> later;
    const auto inside = [&](const std::function<void()>& call) {
        std::error_code code;
        main.get_executor().execute([&] { code = test::code_thrown_by(call); });
        REQUIRE(main.poll() == 1);
        return code;
    };

    CHECK(inside([&] { main.poll(); }) == errc::would_deadlock);
    CHECK(inside([&] { main.run_until(later.get_future()); }) == errc::would_deadlock);
    CHECK_FALSE(inside([&] { main.run_until(tidegate::make_ready_future()); }));
    later.set_value();
}

TEST_CASE("a closed mailbox refuses new mail and still runs what it has", "[mailbox]") {
    mailbox main;
    std::string log;
    main.get_executor().execute(write(log, 'a'));
    test::on_other_thread([&] {
        main.get_executor().execute(write(log, 'b'));
        main.close();
        main.get_executor().execute(write(log, 'x'));
    });
    main.close();
    main.get_urgent_executor().execute(write(log, 'y'));
    main.on_idle(write(log, 'z'));

    main.poll();
    CHECK(log == "ab");
}

TEST_CASE("cancelling or destroying a mailbox drops mail of every kind", "[mailbox]") {
    std::optional<mailbox> main(std::in_place);
    const auto runs = std::make_shared<int>(0);
    const auto count = [&] { return tidegate::task([runs] { ++*runs; }); };
    main->get_executor().execute(count());
    main->get_urgent_executor().execute(count());
    main->on_idle(count());
    test::on_other_thread([&] { main->get_executor().execute(count()); });

    SECTION("cancel, twice") {
        main->cancel();
        main->cancel();
        main->get_executor().execute(count());
    }
    SECTION("destruction") { main.reset(); }

    CHECK(*runs == 0);
    CHECK(runs.use_count() == 1);
}

TEST_CASE("a destroyed mailbox's executor does not reach the next mailbox", "[mailbox]") {
    const mailbox_executor stale = mailbox().get_executor();
    mailbox successor;
    std::string log;
    stale.execute(write(log, 'a'));
    stale.on_idle(write(log, 'b'));
    test::on_other_thread([&] { stale.execute(write(log, 'c')); });

    CHECK(stale != successor.get_executor());
    CHECK(successor.poll() == 0);
}

TEST_CASE("a new thread does not inherit the mailbox of one that has ended", "[mailbox]") {
    // The second thread gets the first one's stack, and so its identity.
    const auto orphan = test::on_other_thread([] { return std::make_unique<mailbox>(); });
    test::on_other_thread([&] {
        CHECK_FALSE(orphan->get_executor().running_in_this_thread());
        CHECK(test::code_thrown_by([&] { orphan->poll(); }) == errc::wrong_thread);
    });
}

TEST_CASE("a thread owns its mailbox while its thread_local objects are destroyed", "[mailbox]") {
    struct last_poll {
        std::unique_ptr<mailbox> main;
        ~last_poll() { main->poll(); }
    };
    std::string log;
    std::thread([&] {
        static thread_local last_poll at_end;
        at_end.main = std::make_unique<mailbox>();
        at_end.main->get_executor().execute(write(log, 'a'));
    }).join();
    CHECK(log == "a");
}

TEST_CASE("mail that races with a close runs or is dropped, and is never kept", "[mailbox]") {
    const auto token = std::make_shared<int>();
    for (int round = 0; round < 200; ++round) {
        std::optional<mailbox> main(std::in_place);
        tidegate::promise<void> started;
        auto under_way = started.get_future();
        const std::jthread sender([&, place = main->get_executor()] {
            started.set_value();
            for (int i = 0; i < 200; ++i) place.execute([token] {});
        });
        main->run_until(std::move(under_way));
        main.emplace();
        REQUIRE(main->poll() == 0);
    }
    CHECK(token.use_count() == 1);
}

TEST_CASE("a mailbox destroyed by its own task aborts with the reason", "[mailbox]") {
    const auto child = test::in_child_process([] {
        std::optional<mailbox> main(std::in_place);
        main->get_executor().execute([&] { main.reset(); });
        main->poll();
    });

    CHECK(child.aborted);
    CHECK_THAT(child.printed, Contains("destroyed by one of its own tasks"));
}

TEST_CASE("a manual executor runs one task for each step", "[manual_executor]") {
    tidegate::manual_executor manual;
    std::string log;
    manual.on_idle(write(log, 'I'));
    manual.get_executor().execute(write(log, 'a'));

    CHECK(manual.run_one());
    CHECK(log == "a");
    CHECK(manual.run_one());
    CHECK(log == "aI");
    CHECK_FALSE(manual.run_one());
}
