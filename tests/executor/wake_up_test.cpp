// A thread that is going to sleep misses nothing. A lost wake-up shows as a test that hangs.
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <thread>
#include <utility>

#include <sched.h>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

namespace {

constexpr int race_rounds = test::scaled(1'000'000);

/// A wait policy that always sends its thread to sleep, after a delay that it steers to the moment
/// when work comes. So the two meet in every round, while only some rounds pay for a real sleep.
class sleep_as_work_comes {
public:
    bool spin(const tidegate::work_probe& has_work) {
        for (int i = 0; i < pauses_; ++i) tidegate::detail::relax_cpu();
        pauses_ = std::clamp(pauses_ + (has_work() ? -1 : 2), 0, 100);
        return false;
    }

private:
    int pauses_ = 0;
};

/// Keeps this thread, and those that it starts, on the nth of the CPUs that it may use. On a busy
/// machine the two sides would otherwise share a CPU, where they take turns and never race.
class on_cpu {
public:
    explicit on_cpu(int nth) {
        sched_getaffinity(0, sizeof allowed_, &allowed_);
        cpu_set_t chosen{};
        for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (CPU_ISSET(cpu, &allowed_) && nth-- == 0) CPU_SET(cpu, &chosen);
        }
        sched_setaffinity(0, sizeof chosen, &chosen);  // refused, harmlessly, if there is no nth
    }
    on_cpu(const on_cpu&) = delete;
    on_cpu& operator=(const on_cpu&) = delete;
    ~on_cpu() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

private:
    cpu_set_t allowed_{};
};

tidegate::thread_pool pool_on_second_cpu(tidegate::wait_policy auto wait) {
    const on_cpu second(1);
    return tidegate::thread_pool(1, wait);
}

/// Sends one task at a time from `home` to `away`, and returns how many came back.
int round_trips(tidegate::mailbox& home, tidegate::executor auto away, int rounds) {
    int answered = 0;
    for (int round = 0; round < rounds; ++round) {
        answered += home.run_until(tidegate::async(away, [] { return 1; }));
    }
    return answered;
}

}  // namespace

TEST_CASE("a task posted as a pool's thread goes to sleep always runs", "[thread_pool][wake]") {
    tidegate::mailbox home;
    const auto sleeper = pool_on_second_cpu(sleep_as_work_comes{});
    const on_cpu first(0);

    CHECK(round_trips(home, sleeper.get_executor(), race_rounds) == race_rounds);
}

TEST_CASE("mail posted as the owner goes to sleep always runs", "[mailbox][wake]") {
    tidegate::mailbox sleeper{sleep_as_work_comes{}};
    tidegate::promise<int> answered;
    auto finished = answered.get_future();
    const std::jthread poster([&] {
        const on_cpu second(1);
        tidegate::mailbox home;
        answered.set_value(round_trips(home, sleeper.get_executor(), race_rounds));
    });
    const on_cpu first(0);

    CHECK(sleeper.run_until(test::take(finished)) == race_rounds);
}

TEST_CASE("a result that comes as run_until goes to sleep always ends it", "[mailbox][wake]") {
    constexpr int rounds = race_rounds / 10;
    tidegate::mailbox sleeper{sleep_as_work_comes{}};
    const auto pool = pool_on_second_cpu(tidegate::adaptive_spin{});
    const on_cpu first(0);

    CHECK(round_trips(sleeper, pool.get_executor(), rounds) == rounds);
}

TEST_CASE("a mailbox asks the user's wait policy only when it has nothing to run", "[wait]") {
    struct finish_when_idle {
        tidegate::promise<bool>* saw_work;

        bool spin(const tidegate::work_probe& has_work) const {
            saw_work->set_value(has_work());
            return has_work();
        }
    };
    tidegate::promise<bool> saw_work;
    tidegate::mailbox main{finish_when_idle{&saw_work}};
    main.get_executor().execute([] {});

    CHECK_FALSE(main.run_until(saw_work.get_future()));
    CHECK(main.pending() == 0);
}

TEST_CASE("a wait policy that throws ends the program and does not abandon a wait", "[wait]") {
    struct throwing {
        static bool spin(const tidegate::work_probe& /*has_work*/) {
            throw std::runtime_error("gave up");
        }
    };
    const auto child = test::in_child_process([] {
        std::set_terminate(std::abort);
        tidegate::mailbox main{throwing{}};
        tidegate::promise<void> never;
        try {
            main.run_until(never.get_future());
        } catch (const std::runtime_error&) {
            std::_Exit(0);  // the promise would now write to run_until's dead frame
        }
    });

    CHECK(child.aborted);
}

TEST_CASE("the default policy spins less while that finds nothing, and recovers", "[wait]") {
    tidegate::adaptive_spin policy;
    const auto looks_in_vain = [&policy] {
        int looks = 0;
        REQUIRE_FALSE(policy.spin([&looks] { return ++looks < 0; }));
        return looks;
    };

    const int at_first = looks_in_vain();
    CHECK(looks_in_vain() < at_first);
    CHECK(policy.spin([] { return true; }));
    CHECK(looks_in_vain() == at_first);
}
