#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/keyed_state.hpp>

#include "state/rig.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace state_test {
namespace {

/// A back end from outside the library, which has no `apply_now` and notes the size of each batch.
struct batching_backend {
    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        return inner.restore(id, groups, std::move(saved), where);
    }
    future<state_batch> apply(state_batch accesses) {
        sizes->push_back(accesses.size());
        return inner.apply(std::move(accesses));
    }
    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) {
        return inner.snapshot(id, where);
    }
    static void completed(checkpoint_id /*id*/, checkpoint_id /*oldest_kept*/) {}
    static void aborted(checkpoint_id /*id*/) {}

    memory_backend inner;
    std::vector<std::size_t>* sizes;
};

/// Breaks a promise: it restores as if every checkpoint were empty.
struct forgetful_backend : memory_backend {
    using memory_backend::memory_backend;

    future<void> restore(checkpoint_id /*id*/, key_group_range groups,
                         const std::vector<saved_state>& /*saved*/,
                         const snapshot_location& where) {
        return memory_backend::restore(0, groups, {}, where);
    }
};

/// Breaks a promise: its `check` empties the back end that was last restored.
struct meddling_backend : memory_backend {
    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        *restored = this;
        return memory_backend::restore(id, groups, std::move(saved), where);
    }
    future<void> check(checkpoint_id /*id*/, key_group_range groups,
                       const std::vector<saved_state>& /*saved*/,
                       const snapshot_location& where) const {
        return (*restored)->restore(0, groups, {}, where);
    }
    static bool restore_only_reads() { return false; }

    memory_backend** restored;
};

using counts = keyed_state<std::string, int>;

struct front_rig {
    explicit front_rig(bool batches, batcher_options options = {})
        : job([this, batches](const any_executor& io, const std::string& name) {
              if (!batches) return in_memory(io, name);
              return any_state_backend(batching_backend{memory_backend(io), &sizes});
          }),
          state(job.loop, job.subtasks[0], options) {}

    std::optional<int> read(const std::string& key) { return job.wait(state.read(key)); }

    std::vector<std::size_t> sizes;
    job_rig job;
    counts state;
};

TEST_CASE("a key's group never changes", "[key_group]") {
    // The XXH3 of these is 0x2D06800538D394C2, 0x78AF5F94892F3950 and 0x3E901C94FF54FAA0.
    CHECK(key_group_of("") == 0x42);
    CHECK(key_group_of("abc") == 0x50);
    CHECK(key_group_of("abc", 1000) == 0x78AF5F94892F3950 % 1000);
    CHECK(key_group_of(std::string(300, 'k'), max_key_groups) == 0x3E901C94FF54FAA0 % 32768);
}

TEST_CASE("subtasks share the key groups evenly, and each group finds its subtask", "[key_group]") {
    std::size_t wrong = 0;
    for (const std::size_t total : {1U, 7U, 128U}) {
        for (std::size_t count = 1; count <= total; ++count) {
            key_group next = 0;
            for (std::size_t i = 0; i < count; ++i) {
                const key_group_range range = key_groups_of(i, count, total);
                wrong += range.first != next || range.size() - total / count > 1;
                for (; next < range.end; ++next) wrong += subtask_of(next, count, total) != i;
            }
            wrong += next != total;
        }
    }
    CHECK(wrong == 0);
    check_failure(failure_of([] { return key_groups_of(0, 129); }), errc::invalid_argument,
                  "128 key groups and 129 subtasks");
    CHECK_THROWS_AS(key_groups_of(2, 2), error);
    CHECK_THROWS_AS(subtask_of(128, 2), error);
    CHECK_THROWS_AS(key_group_of("key", 0), error);
}

TEST_CASE("the conformance suite finds a back end that loses its state", "[state]") {
    const auto make = [](const any_executor& io, const std::string&) {
        return forgetful_backend(io);
    };
    const lines broken = check_state_backend(make, memory_file_system(), "mem://scratch");
    REQUIRE(broken.size() >= 10);
    CHECK_THAT(broken[0], StartsWith("keys and values are any bytes: "));
}

TEST_CASE("the conformance suite finds a check that changes state", "[state]") {
    memory_backend* restored = nullptr;
    const auto make = [&](const any_executor& io, const std::string&) {
        return meddling_backend{memory_backend(io), &restored};
    };
    const lines broken = check_state_backend(make, memory_file_system(), "mem://scratch");
    REQUIRE(broken.size() == 1);
    CHECK_THAT(broken[0], StartsWith("a check, or a restore that only reads"));
}

TEST_CASE("a read sees the calls before it, whether or not they were waited for", "[keyed_state]") {
    const bool batches = GENERATE(false, true);
    front_rig rig(batches);
    auto missing = rig.state.read("a");
    (void)rig.state.write("a", -1);
    auto written = rig.state.read("a");
    (void)rig.state.erase("a");
    CHECK(written.is_ready() == !batches);
    CHECK(rig.read("a") == std::nullopt);
    CHECK(test::take(missing).get() == std::nullopt);
    CHECK(test::take(written).get() == -1);
    CHECK(rig.sizes == (batches ? std::vector<std::size_t>{5} : std::vector<std::size_t>{}));
}

TEST_CASE("a coroutine gets and puts in order with the other calls", "[keyed_state]") {
    front_rig rig(GENERATE(false, true), {.max_queued = 2});
    const auto place = rig.job.loop.get_executor();
    (void)rig.state.write("a", 1);
    rig.job.wait(async(place, [&state = rig.state]() -> lazy<void> {
        const std::string key = "a";
        const std::optional<int> seen = co_await state.get(key);
        co_await state.put(key, seen.value() + 1);
    }));
    CHECK(rig.read("a") == 2);
    CHECK(rig.job.wait(spawn(place, rig.state.get("b"))) == std::nullopt);
    if (rig.sizes.empty()) return;

    for (const char* key : {"b", "c"}) (void)rig.state.write(key, 1);
    CHECK(test::code_of(spawn(inline_executor{}, rig.state.put("d", 1))) == errc::queue_full);
    CHECK(test::code_of(rig.state.snapshot(1, rig.job.where)) == errc::queue_full);
    rig.job.settle();
}

TEST_CASE("a snapshot takes its place among calls that are still queued", "[keyed_state]") {
    front_rig rig(GENERATE(false, true), {.max_batch = 4, .max_batches_in_flight = 1});
    for (int i = 1; i <= 6; ++i) (void)rig.state.write("a", i);
    auto saving = rig.state.snapshot(1, rig.job.where);
    (void)rig.state.write("a", 7);
    const saved_state saved = rig.job.wait(std::move(saving));
    CHECK(rig.read("a") == 7);
    rig.job.wait(rig.state.backend().restore(1, {0, 8, 8}, {saved}, rig.job.where));
    CHECK(rig.read("a") == 6);
}

TEST_CASE("no snapshot covers a write that was refused", "[keyed_state]") {
    front_rig rig(true, {.max_queued = 1});
    auto accepted = rig.state.write("a", 1);
    CHECK(test::code_of(rig.state.write("b", 2)) == errc::queue_full);
    rig.job.wait(std::move(accepted));
    CHECK(test::code_of(rig.state.snapshot(1, rig.job.where)) == errc::queue_full);
}

TEST_CASE("a back end's failure is reported once, however many writes it fails", "[keyed_state]") {
    front_rig rig(GENERATE(false, true));
    const test::unread_failures unread;
    const auto cause = failure_of([&] { rig.job.wait(rig.job.subtasks[0].apply({{8, true}})); });
    for (int i = 0; i < 4000; ++i) (void)rig.state.write(std::to_string(i), i);
    CHECK(failure_of([&] { rig.job.wait(rig.state.snapshot(1, rig.job.where)); }) == cause);
    rig.job.loop.poll();
    CHECK(unread.texts() == lines{describe(cause)});
}

TEST_CASE("a value of another type fails its own read alone", "[keyed_state]") {
    front_rig rig(GENERATE(false, true));
    rig.job.send({state_trial::write(encode<std::string>("a"), "no number")});
    rig.job.settle();
    check_failure(failure_of([&] { return rig.read("a"); }), errc::damaged, "stored value");
    CHECK(rig.read("b") == std::nullopt);
}

TEST_CASE("equal keys share their state, and a NaN key is refused", "[keyed_state]") {
    front_rig rig(GENERATE(false, true));
    keyed_state<double, double> state(rig.job.loop, rig.job.subtasks[0]);
    rig.job.wait(state.write(-0.0, -0.0));
    CHECK(std::signbit(rig.job.wait(state.read(0.0)).value()));

    const double nan = std::nan("");
    CHECK(test::code_thrown_by([&] { return state.read(nan); }) == errc::invalid_argument);
    CHECK(test::code_thrown_by([&] { return state.write(nan, 1); }) == errc::invalid_argument);
    CHECK(test::code_thrown_by([&] { return state.erase(nan); }) == errc::invalid_argument);
    rig.job.wait(state.write(1, nan));
    CHECK(std::isnan(rig.job.wait(state.read(1)).value()));
}

TEST_CASE("closed state refuses calls, and cancelled state drops the unsent", "[keyed_state]") {
    const bool batches = GENERATE(false, true);
    front_rig rig(batches);
    auto unsent = rig.state.write("a", 1);
    rig.state.close();
    CHECK(rig.state.status().queued == (batches ? 1 : 0));
    CHECK(test::code_of(rig.state.read("a")) == errc::closed);
    CHECK(test::code_of(rig.state.snapshot(1, rig.job.where)) == errc::closed);
    rig.state.cancel();
    CHECK((test::code_of(test::take(unsent)) == errc::cancelled) == batches);
}

TEST_CASE("state is refused to another thread", "[keyed_state]") {
    front_rig rig(false);
    std::exception_ptr failure;
    std::thread([&] { failure = failure_of([&] { return rig.state.read("a"); }); }).join();
    check_failure(failure, errc::wrong_thread, "keyed_state");
}

}  // namespace
}  // namespace state_test
