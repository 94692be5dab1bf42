#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "state/log_rig.hpp"

namespace state_test {
namespace {

static_assert(immediate_state_backend<memory_backend> && scannable_state_backend<memory_backend>);

/// With one file of 100 kB in checkpoint 1.
struct filled_job : job_rig {
    filled_job() : job_rig(in_memory) {
        for (int i = 0; i < 100; ++i) send({write(std::to_string(i), std::string(1000, 'v'))});
        checkpoint(1);
        first_file = *named_files().begin();
    }

    std::string first_file;
};

TEST_CASE_METHOD(filled_job, "a hot key costs a memory snapshot one entry", "[memory]") {
    std::size_t largest = 0;
    for (std::size_t i = 0; i < 3000; ++i) {
        send({write("7", std::string(i % 500, 'h')), write("passing", "by"), write("passing", {})});
        if (i % 1000 != 999) continue;
        checkpoint(2 + i / 1000);
        largest = std::max(largest, manifest_bytes(kept.rbegin()->second.saved));
    }
    CHECK(largest < 900);
    CHECK(named_files() == std::set{first_file});
    resume(4, 2);
    CHECK_NOTHROW(verify());
}

TEST_CASE("the memory back end saves each change, as its tables grow and shrink", "[memory]") {
    std::minstd_rand random(GENERATE(1U, 2U));
    job_rig job(in_memory);
    for (checkpoint_id id = 1; id <= 30; ++id) {
        state_batch writes;
        for (std::size_t left = random() % 600; left > 0; --left) {
            writes.push_back(state_trial::write(std::to_string(random() % 300), std::nullopt));
            if (random() % 10 > id % 10) writes.back().value.emplace(random() % 700, char(id));
        }
        job.send(writes);
        job.checkpoint(id);
        if (id % 5 != 0) continue;
        job.resume(id, 1 + id % 3);
        REQUIRE_NOTHROW(job.verify());
    }
}

TEST_CASE_METHOD(filled_job, "the memory back end writes everything after losing a file",
                 "[memory]") {
    place.files.remove(first_file);
    snapshot(2);  // which the store would refuse
    check_failure(failure_of([&] { return snapshot(3); }), errc::not_found, first_file);
    checkpoint(4);
    resume(4, 1);
    CHECK_NOTHROW(verify());
}

TEST_CASE_METHOD(filled_job, "the memory back end needs no old file to save to a new directory",
                 "[memory]") {
    if (GENERATE(true, false)) resume(1, 1);
    place.files.remove(first_file);
    where.directory = "mem://another";
    checkpoint(2);
    resume(2, 1);
    CHECK_NOTHROW(verify());
}

TEST_CASE("a scan of memory finds each lasting entry, whatever changes between pages", "[memory]") {
    job_rig job(in_memory);
    const auto name = [](std::size_t i) { return "lasting " + std::to_string(i); };
    for (std::size_t i = 0; i < 200; ++i) {
        job.send({state_trial::write(name(i), std::string(i == 0 ? 2'000'000 : 50'000, 'v'))});
    }
    std::multiset<std::string> found;
    std::size_t pages = 0;
    std::string cursor;
    do {
        state_page page = job.wait(job.subtasks[0].scan(cursor));
        std::size_t bytes = 0;
        for (const state_access& each : page.entries) {
            const bool is_current = each.value == job.model.at(each.key);
            REQUIRE((is_current && each.group == state_trial::read(each.key).group));
            bytes += each.value->size();
            if (each.key.starts_with("lasting")) found.insert(each.key);
        }
        CHECK((bytes <= 1U << 20U || page.entries.size() == 1));
        cursor = page.next;
        state_batch changes{state_trial::write(name(1 + pages), std::string(90'000, 'w'))};
        for (std::size_t i = 0; i < 1000; ++i) {
            changes.push_back(state_trial::write(std::to_string(i), std::nullopt));
            if (pages % 2 == 0) changes.back().value.emplace(4000 * (i % 8 == 0), 'p');
        }
        job.send(changes);
        ++pages;
    } while (!cursor.empty());
    CHECK(pages > 10);
    CHECK(found.size() == 200);
    CHECK(std::set(found.begin(), found.end()).size() == 200);
}

TEST_CASE("a released memory snapshot is read, and built on", "[memory]") {
    job_rig job(in_memory);
    job.send(golden_writes());
    job.checkpoint(7);
    const std::string file = golden("memory.snapshot");
    saved_state saved{"keyed state", golden("memory.description"), {as_handle(file)}};
    if (GENERATE(true, false)) {
        saved.handles = {whole_file{job.place.root + "/old", file.size()}};
        write_file(job.place.files, job.place.root + "/old", file);
    }
    check_golden_restores(job, saved);
    job.resume(7, 3);
    job.change(1);
    job.checkpoint(8);
    job.checkpoint(9);
    job.resume(9, 2);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE("the golden memory snapshot is read, and is what is written today", "[memory]") {
    job_rig job([](const any_executor& io, const std::string&) -> any_state_backend {
        return memory_backend(io, {.inline_below = 300});
    });
    job.send(golden_writes());
    for (int i = 0; i < 16; ++i) job.send({state_trial::write(std::to_string(i), "of a base")});
    job.checkpoint(6);
    job.send({state_trial::write("apple", std::nullopt), state_trial::write("3", std::nullopt),
              state_trial::write("pear", "green")});
    job.checkpoint(7);

    saved_state written = job.kept[7].saved[0];
    written.handles.at(0) = as_handle(read_file(job.place.files, *job.named_files().begin()));
    const saved_state saved{
        "keyed state",
        golden("memory-2.description"),
        {as_handle(golden("memory-2.snapshot")), as_handle(golden("memory-2.changes"))}};
    CHECK(written == saved);
    check_golden_restores(job, saved);
}

}  // namespace
}  // namespace state_test
