// How often the user of a job hears of a failure that many tasks and subtasks run into.
#include <chrono>
#include <exception>
#include <stdexcept>
#include <string>

#include <tidegate/adapters/redis.hpp>

#include "checkpoint_job/simulation.hpp"
#include "state/redis_rig.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace state_test {
namespace {

/// A job of four subtasks with many tasks in flight, on executors that a seed interleaves.
struct busy_job {
    explicit busy_job(unsigned seed) : run(on, seed) {
        run.options.subtasks = 4;
        run.options.max_in_flight = 64;
        run.options.channel_capacity = 256;
        run.options.memory_budget = 0;
        run.options.retry_checkpoints_for = std::chrono::minutes(5);
        run.input.chunk = 0;
    }

    /// The failure that `run()` gives.
    std::exception_ptr end() {
        const std::exception_ptr failure = run.finish().failure();
        run.job.reset();
        while (run.step()) {
        }
        return failure;
    }

    const test::unread_failures unread;
    model::world on{model::make_stream(3, 2000)};
    model::process run;
};

TEST_CASE_METHOD(redis_rig, "a Redis that fails under a job is reported once", "[redis][hook]") {
    busy_job busy(GENERATE(range(0U, test::affordable(8U, 2U))));
    busy.run.is_plain = GENERATE(false, true);
    busy.run.make_backend = [&] {
        return redis_backend(busy.run.io.get_executor(), {test_server(), "busy"});
    };
    int steps = 0;
    busy.run.rules.on_step = [&] {
        if (++steps == 400) ask({"DEL", "tidegate:busy:values"});
    };

    check_failure(busy.end(), errc::damaged, "has lost the state of job 'busy'");
    CHECK(busy.unread.texts() == lines{});
}

TEST_CASE("a full disk is reported once, whichever files it is met in", "[hook]") {
    busy_job busy(GENERATE(range(0U, 20U)));
    busy.run.is_plain = GENERATE(false, true);
    int trips = 0;
    busy.run.make_backend = [&] {
        const auto trip = [&] {
            if (++trips < 5) return;
            throw error(errc::io_error, "cannot write '" + std::to_string(trips) + "': disk full");
        };
        return test::distant_backend(busy.run.io.get_executor(), busy.run.trips.get_executor(),
                                     {.on_trip = trip});
    };

    check_failure(busy.end(), errc::io_error, "disk full");
    CHECK(busy.unread.texts() == lines{});
}

TEST_CASE("a lost server is reported once, in whichever words each subtask meets it", "[hook]") {
    busy_job busy(GENERATE(range(0U, 20U)));
    int trips = 0;
    int made = 0;
    busy.run.make_backend = [&] {
        const auto trip = [&, words = "broke off in way " + std::to_string(++made)] {
            if (++trips >= 5) throw error(errc::io_error, words);
        };
        return test::distant_backend(busy.run.io.get_executor(), busy.run.trips.get_executor(),
                                     {.on_trip = trip});
    };

    check_failure(busy.end(), errc::io_error, "broke off");
    CHECK(busy.unread.texts() == lines{});
}

TEST_CASE("another cause is still reported beside the one that ends a job", "[hook]") {
    busy_job busy(GENERATE(range(0U, 5U)));
    int steps = 0;
    busy.run.rules.on_step = [&] {
        if (++steps == 50) (void)make_failed_future<int>(std::runtime_error("no route"));
        if (steps >= 55) throw std::runtime_error("bad record");
    };

    CHECK(describe(model::cause_in(busy.end())) == "bad record");
    CHECK(busy.unread.texts() == lines{"no route"});
}

}  // namespace
}  // namespace state_test
