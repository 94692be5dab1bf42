#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/executor/thread_pool.hpp>

#include "state/log_rig.hpp"
#include "support/threads.hpp"

namespace state_test {
namespace {

const std::string& kilobyte() {
    static const std::string value(1000, 'v');
    return value;
}

void fail_at(const log_job& job, file_step when) {
    job.files.inner.set_fault([when](file_step step, const std::string&) {
        if (step == when) throw error(errc::io_error, "the store is down");
    });
}

/// A job whose snapshots meet every fate, in an order that a seed picks.
class unlucky_job {
public:
    explicit unlucky_job(unsigned seed)
        : random_(seed), job_(seed % 3 == 0 ? 5 : 16, seed % 2 == 0 ? 0 : 2000) {}

    void step() {
        change();
        switch (pick(12)) {
            case 0:
                return fail();
            case 1:
                return abort();
            case 2:
                return publish(job_.snapshot());  // with no notice
            case 3:
                return notify_late();
            case 4:
                return crash();
            default:
                return complete();
        }
    }

private:
    std::size_t pick(std::size_t count) { return random_() % count; }

    void change() {
        const std::size_t erased_of_8 = pick(4) == 0 ? 7 : 1;
        const std::size_t keys = pick(2) == 0 ? 5 : 300;
        for (std::size_t left = pick(4) == 0 ? pick(300) : pick(6); left > 0; --left) {
            std::optional<std::string> value;
            if (pick(8) >= erased_of_8) value = std::to_string(random_()).append(pick(400), '.');
            job_.write(std::to_string(pick(keys)), value);
        }
    }

    void publish(std::vector<saved_state> saved) {
        job_.publish(job_.id, std::move(saved));
        published_ = job_.state;
        job_.sweep();
    }

    void fail() {
        fail_at(job_, pick(2) == 0 ? file_step::commit : file_step::read);
        (void)failure_of([&] { return job_.snapshot(); });
        job_.files.inner.set_fault({});
        job_.sweep();
    }

    void abort() {
        job_.snapshot();
        for (auto& log : job_.logs) log.aborted(job_.id);
        job_.sweep();
    }

    void notify_late() {
        std::vector<saved_state> first = job_.snapshot();
        change();
        std::vector<saved_state> second = job_.snapshot();
        job_.publish(job_.id - 1, std::move(first));
        job_.notify();
        job_.sweep(second);
        publish(std::move(second));
    }

    void crash() {
        job_.state = published_;
        job_.restart(1 + pick(5));
    }

    void complete() {
        const std::uint64_t created = job_.files.seen->created;
        publish(job_.snapshot());
        job_.notify();
        REQUIRE(job_.files.seen->created - created <= job_.logs.size());
        if (pick(4) != 0) return;
        const std::uint64_t live = job_.live_bytes();
        // Each file costs its index and its frames' headers, and each small gap is read through.
        const std::uint64_t slack = 1024 * (files_in(job_.published).size() + 1);
        job_.checkpoint();
        REQUIRE(job_.disk_bytes() <= 8 * live + 8 * slack);
        REQUIRE(job_.restart(1 + pick(5)) <= 2 * live + 2 * slack);
    }

    std::mt19937 random_;
    log_job job_;
    log_job::entries published_;
};

TEST_CASE("a state log keeps every change, whatever becomes of its snapshots", "[state_log]") {
    const unsigned seed = GENERATE(range(0U, test::affordable(12U, 3U)));
    CAPTURE(seed);
    unlucky_job job(seed);
    for (int step = 0; step < 150; ++step) job.step();
}

TEST_CASE("a small change costs little, also after a restart or a rescale", "[state_log]") {
    log_job job;
    job.resume(4);
    for (std::size_t i = 0; i < 6; ++i) {
        job.fill(i * 700, i * 700 + 1000, kilobyte());
        job.checkpoint();
    }
    std::size_t next = 10'000;
    for (const std::size_t subtasks : {4U, 33U, 128U, 1U, 3U}) {
        CAPTURE(subtasks);
        job.restart(subtasks);
        job.fill(next, next + 50, "new");
        next += 50;
        const std::uint64_t before = job.files.seen->written;
        CHECK(job.checkpoint() < job.live_bytes() / 20);
        CHECK(job.files.seen->written - before < job.live_bytes() / 50);
    }
    job.restart();
}

TEST_CASE("state that only grows is seldom written again", "[state_log]") {
    log_job job(8);
    std::uint64_t written = 0;
    for (std::size_t i = 0; i < 40; ++i) {
        job.fill(i * 50, i * 50 + 50, std::string(8000, 'v'));
        written += job.checkpoint();
        CHECK(files_in(job.published).size() <= 20);
    }
    CHECK(written < 2 * job.live_bytes());
    CHECK(job.restart() < job.live_bytes() * 21 / 20);
}

TEST_CASE("even updates keep reads and the disk small, and rewrites spread out", "[state_log]") {
    log_job job(32);
    // A wrong size for what is replaced must not add up.
    if (GENERATE(false, true)) job.estimate = [](std::size_t size) { return size * 9 / 10; };
    const std::uint64_t slack = job.estimate(10) == 10 ? 21 : 24;
    job.fill(0, 2000, kilobyte());
    const std::uint64_t live = job.checkpoint();
    std::uint64_t written = 0;
    for (std::size_t i = 0; i < 80; ++i) {
        job.fill(i * 100 % 2000, i * 100 % 2000 + 100, kilobyte());
        const std::uint64_t bytes = job.checkpoint();
        written += bytes;
        CHECK(bytes < live * 3 / 4);
        CHECK(job.disk_bytes() < 4 * live);
        if (i % 27 == 26) CHECK(job.restart() < live * slack / 10);
    }
    CHECK(written < 4 * (4 * live));
}

TEST_CASE("files and the manifest stay few and small over many tiny checkpoints", "[state_log]") {
    const auto [groups, checkpoints] =
        GENERATE(std::pair<key_group, std::size_t>{16, test::affordable(2000, 400)},
                 std::pair(32768U, 40UL));
    log_job job(groups, 100);
    job.fill(0, 2000, "first");
    job.checkpoint();
    std::size_t most_files = 0;
    std::uint64_t most_bytes = 0;
    for (std::size_t i = 0; i < checkpoints; ++i) {
        job.write(std::to_string(i * 7 % 3000), std::to_string(i));
        job.checkpoint();
        most_files = std::max(most_files, files_in(job.published).size());
        most_bytes = std::max(most_bytes, manifest_bytes(job.published));
    }
    CHECK(most_files <= (checkpoints > 100 ? 20 : 10));
    CHECK(most_bytes < 2000);
    job.restart();
}

TEST_CASE("state that is all erased leaves the files", "[state_log]") {
    log_job job(8);
    job.estimate = [](std::size_t size) -> std::size_t { return size > 0 ? 1 : 0; };
    job.fill(0, 200, kilobyte());
    job.checkpoint();
    job.restart(3);
    job.fill(0, 200, std::nullopt);
    job.checkpoint();
    CHECK(job.disk_bytes() == 0);
    CHECK(manifest_bytes(job.published) < 300);
    job.restart();
}

TEST_CASE("a quiet subtask lets go of a file that it shared before a rescale", "[state_log]") {
    log_job job(16);
    job.fill(0, 400, kilobyte());
    job.checkpoint();
    job.restart(16);
    for (const auto& [key, value] : log_job::entries(job.state)) {
        if (key_group_of(key, 16) != 0) job.write(key, std::nullopt);
    }
    for (int i = 0; i < 50; ++i) job.checkpoint();
    CHECK(job.disk_bytes() < 2 * job.live_bytes());
    job.restart();
}

TEST_CASE("with no notices, a snapshot does not grow with the changes before it", "[state_log]") {
    log_job job(2, 0);
    job.fill(0, 10, kilobyte());
    job.checkpoint();
    for (std::size_t i = 1; i < 200; ++i) {
        const std::string key = std::to_string(i) + kilobyte();
        job.write(key, "comes");
        job.write(key, std::nullopt);
        job.write("hot", kilobyte());
        const auto before = *job.files.seen;
        std::vector<saved_state> saved = job.snapshot();
        job.publish(job.id, std::move(saved));
        job.sweep();
        REQUIRE(job.files.seen->written - before.written < 2 * job.live_bytes());
    }
    job.restart();
}

TEST_CASE("a log goes on building on a store that was moved", "[state_log]") {
    log_job job(8);
    job.fill(0, 200, kilobyte());
    job.checkpoint();
    std::string& path = std::get<whole_file>(job.published[0].handles[0]).path;
    const std::string bytes = read_file(job.where.files, path);
    job.files.remove(path);
    job.root = "moved/store";
    path = "moved/" + path;
    write_file(job.where.files, path, bytes);
    job.restart();
    job.write("one", "more");
    CHECK(job.checkpoint() < 1000);
    job.restart();
}

TEST_CASE("a snapshot to another place needs nothing from the first", "[state_log]") {
    log_job job(8);
    job.fill(0, 200, kilobyte());
    job.checkpoint();
    const std::string first = *files_in(job.published).begin();
    if (GENERATE(true, false)) {
        job.where.directory = "store/elsewhere";
        CHECK(job.logs[0].needs_everything(job.where));
    } else {
        job.where.files = memory_file_system();
    }
    job.write("one", "more");
    job.checkpoint();
    CHECK_FALSE(files_in(job.published).contains(first));
    job.restart();
}

TEST_CASE("a log that finds a file damaged saves nothing until that is put right", "[state_log]") {
    log_job other(8);
    other.fill(0, 200, std::string(1000, 'w'));
    other.checkpoint();
    log_job job(8);
    job.fill(0, 200, kilobyte());
    job.checkpoint();
    const std::string path = *files_in(job.published).begin();
    const std::string whole = read_file(job.where.files, path);
    const std::string swapped = read_file(other.where.files, *files_in(other.published).begin());
    const std::vector<std::string> faults{"", whole.substr(0, 100'000), swapped,
                                          std::string(whole).replace(100'000, 1, "!")};
    const std::string& fault = faults[GENERATE(0U, 1U, 2U, 3U)];
    job.files.remove(path);
    if (!fault.empty()) write_file(job.where.files, path, fault);

    const errc code = fault.empty() ? errc::not_found : errc::damaged;
    job.fill(0, 190, std::nullopt);
    check_failure(failure_of([&] { return job.snapshot(); }), code, path);
    job.fill(0, 190, kilobyte() + kilobyte());
    check_failure(failure_of([&] { return job.snapshot(); }), code, path);
    CHECK(job.logs[0].needs_everything(job.where));

    if (GENERATE(true, false)) {
        write_file(job.where.files, path, whole, {.overwrite = true});
    } else {
        job.logs[0].start_over();
        for (const auto& [key, value] : std::exchange(job.state, {})) job.write(key, value);
    }
    job.checkpoint();
    CHECK_FALSE(job.logs[0].needs_everything(job.where));
    job.restart();
}

TEST_CASE("a log refuses calls out of turn, and passes on what its owner throws", "[state_log]") {
    log_job job(8);
    job.write("key", "value");
    job.checkpoint();
    check_failure(failure_of([&] { job.logs[0].write(8, "key", "value", 0); }),
                  errc::invalid_argument, "a key of group 8");

    detail::state_log<> log(job.loop.get_executor());
    check_failure(failure_of([&] { log.write(0, "key", "value", 0); }), errc::protocol_error,
                  "restore checkpoint 0");
    auto restoring = log.restore(1, {0, 8, 8}, job.published, job.where, [](auto&&...) {
        throw error(errc::incompatible, "no such stage");
    });
    check_failure(failure_of([&] { job.loop.run_until(std::move(restoring)); }), errc::incompatible,
                  "no such stage");
    check_failure(failure_of([&] { return job.loop.run_until(log.snapshot(2, job.where)); }),
                  errc::protocol_error, "restore checkpoint 0");
}

TEST_CASE("threads write their own key groups while a snapshot is saved", "[state_log]") {
    thread_pool io(2);
    const snapshot_location where{memory_file_system(), "store"};
    detail::state_log<> log(io.get_executor(), {.inline_below = 0});
    log.restore(0, {0, 2, 2}, {}, where, {}).get();
    saved_state saved;
    for (checkpoint_id id = 1; id <= 20; ++id) {
        future<saved_state> saving = log.snapshot(id, where);
        const auto write = [&](key_group group) {
            for (int key = 0; key < 50; ++key) {
                log.write(group, std::to_string(key), std::to_string(id), id == 1 ? 0 : 4);
            }
        };
        const std::jthread first(write, 0);
        const std::jthread second(write, 1);
        saved = std::move(saving).get();
        log.completed(id, id);
    }
    lines values;
    log.restore(
           20, {0, 2, 2}, {saved}, where,
           [&](key_group, detail::group_table<>&& table) {
               table.for_each([&](auto, std::string_view value) { values.emplace_back(value); });
           })
        .get();
    CHECK(values == lines(100, "19"));
}

}  // namespace
}  // namespace state_test
