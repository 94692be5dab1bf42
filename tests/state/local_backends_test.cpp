#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <rocksdb/listener.h>
#include <unistd.h>

#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/executor.hpp>

#include "state/rig.hpp"
#include "support/scoped_variable.hpp"
#include "support/threads.hpp"

namespace state_test {
namespace {

namespace fs = std::filesystem;

// A read holds its tables by atomics that ThreadSanitizer cannot see in Debian's RocksDB, so a
// compaction that then frees them looks like a race. There, only a test that waits for one has one.
void compact_unless_thread_sanitized([[maybe_unused]] rocksdb::Options& settings) {
#ifdef TIDEGATE_TEST_THREAD_SANITIZED
    settings.disable_auto_compactions = true;
#endif
}

struct compaction_watch : rocksdb::EventListener {
    void OnCompactionCompleted(rocksdb::DB* /*db*/,
                               const rocksdb::CompactionJobInfo& /*job*/) override {
        done = true;
        done.notify_one();
    }

    std::atomic<bool> done = false;
};

/// `count` keys with a value that does not compress, or with none.
state_batch bulk(std::size_t count, std::optional<std::size_t> size, std::size_t first = 0) {
    std::mt19937 random(1);
    state_batch changes;
    changes.reserve(count);
    for (std::size_t i = first; i < first + count; ++i) {
        changes.push_back(state_trial::write("bulk " + std::to_string(i), std::nullopt));
        if (!size) continue;
        std::ranges::generate(changes.back().value.emplace(*size, ' '),
                              [&] { return static_cast<char>(random()); });
    }
    return changes;
}

struct disk_rig {
    [[nodiscard]] state_backend_factory rocksdb(
        std::uint64_t inline_below = 0,
        decltype(rocksdb_options::tune) tune = compact_unless_thread_sanitized) const {
        const rocksdb_options options{disk.root, std::move(tune), inline_below};
        return [options](const any_executor& io, const std::string& /*job*/) {
            return rocksdb_backend(io, options);
        };
    }

    [[nodiscard]] std::set<std::string> entries() const {
        std::set<std::string> names;
        for (const auto& entry : fs::directory_iterator(disk.root)) {
            names.insert(entry.path().filename());
        }
        return names;
    }

    detail::conformance::scratch disk{local_file_system(), fs::temp_directory_path()};
};

any_state_backend in_memory_with_files(const any_executor& io, const std::string& /*job*/) {
    return memory_backend(io, {.inline_below = 0});
}

std::set<std::string> tables_of(const job_rig& job) {
    std::set<std::string> paths = job.named_files();
    std::erase_if(paths, [](const std::string& path) { return !path.ends_with(".sst"); });
    return paths;
}

TEST_CASE_METHOD(disk_rig, "the memory back end conforms", "[memory]") {
    CHECK(check_state_backend(in_memory, memory_file_system(), "mem://scratch") == lines{});
    CHECK(check_state_backend(in_memory_with_files, local_file_system(), disk.root) == lines{});
}

TEST_CASE_METHOD(disk_rig, "the RocksDB back end conforms, and leaves nothing", "[rocksdb]") {
    CHECK(check_state_backend(rocksdb(1024), memory_file_system(), "/scratch") == lines{});
    CHECK(entries().empty());
}

TEST_CASE_METHOD(disk_rig, "state stays right while other threads write snapshots", "[state]") {
    const state_backend_factory make = GENERATE(0, 1) == 0 ? in_memory : rocksdb();
    thread_pool pool(2);
    job_rig job([&](const any_executor&, const std::string& name) {
        return make(pool.get_executor(), name);
    });
    job.resume(0, 2);
    for (checkpoint_id id = 1; id <= 4; ++id) {
        job.publish(id, job.snapshot(id, [&] {
            for (std::size_t i = 0; i < 3; ++i) job.change(id * 1000 + i * 101, 500);
        }));
    }
    CHECK_NOTHROW(job.verify());
    job.resume(4, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(disk_rig, "a snapshot that fails leaves no file, and the next is whole",
                 "[state]") {
    const memory_file_system files;
    state_trial job(GENERATE(0, 1) == 0 ? in_memory_with_files : rocksdb(), files, "mem://store");
    job.resume(0, 1);
    job.change(1);
    files.set_fault([](file_step step, const std::string&) {
        if (step == file_step::commit) throw error(errc::io_error, "the store is full");
    });
    check_failure(failure_of([&] { return job.snapshot(1); }), errc::io_error, "is full");
    files.set_fault({});

    std::stop_source stop;
    stop.request_stop();
    job.where.stop = stop.get_token();
    check_failure(failure_of([&] { return job.snapshot(2); }), errc::cancelled, "cancelled");
    CHECK(files.list(job.place.root).empty());

    job.where.stop = {};
    job.checkpoint(3);
    job.resume(3, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(disk_rig, "a whole file of another snapshot is not taken for one", "[state]") {
    job_rig job(GENERATE(0, 1) == 0 ? in_memory_with_files : rocksdb());
    std::vector<std::string> bytes;
    std::string path;
    for (const char* value : {"one", "two"}) {
        job.resume(0, 1);
        job.send({state_trial::write("key", value)});
        job.checkpoint(1);
        path = *job.named_files().begin();
        bytes.push_back(read_file(job.place.files, path));
    }
    write_file(job.place.files, path, bytes[0], {.overwrite = true});
    check_failure(job.failure_of_restoring(1), errc::damaged, path);
}

TEST_CASE_METHOD(disk_rig, "calls out of turn, and another kind's state, are refused", "[state]") {
    const bool memory = GENERATE(true, false);
    job_rig job(memory ? in_memory : rocksdb());
    job.checkpoint(2);
    check_failure(failure_of([&] { return job.snapshot(2); }), errc::protocol_error,
                  "cannot follow");
    check_failure(failure_of([&] { return job.wait(job.fresh().apply({{}})); }),
                  errc::protocol_error, "restore checkpoint 0");
    check_failure(job_rig(memory ? rocksdb() : in_memory).try_restore(2, job.kept[2].saved),
                  errc::incompatible, memory ? "resume with memory" : "resume with rocksdb");
}

TEST_CASE_METHOD(disk_rig, "calls to a closed executor fail", "[state]") {
    job_rig job(rocksdb());
    auto queued = job.subtasks[0].apply({});
    job.loop.cancel();
    check_failure(failure_of([&] { return std::move(queued).get(); }), errc::executor_closed,
                  "closed");
    job.subtasks.clear();
    CHECK(entries().empty());
}

TEST_CASE_METHOD(disk_rig, "RocksDB uploads a table once, also across a restart", "[rocksdb]") {
    job_rig job(rocksdb());
    job.change(1);
    job.checkpoint(1);
    const std::string first = *tables_of(job).begin();
    job.change(2);
    job.checkpoint(2);
    job.resume(2, 1);
    job.change(3);
    job.checkpoint(3);
    CHECK(tables_of(job).size() == 3);
    CHECK(tables_of(job).contains(first));
    job.resume(3, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(disk_rig, "a compaction's table replaces its inputs in the store", "[rocksdb]") {
    const auto watch = std::make_shared<compaction_watch>();
    job_rig job(rocksdb(0, [&](rocksdb::Options& settings) {
        settings.level0_file_num_compaction_trigger = 2;
        settings.listeners.push_back(watch);
    }));
    job.change(1);
    job.checkpoint(1);
    const std::string input = *tables_of(job).begin();
    job.change(2);
    job.checkpoint(2);
    watch->done.wait(false);

    job.checkpoint(3);
    job.checkpoint(4);
    CHECK(tables_of(job).size() == 1);
    CHECK_FALSE(tables_of(job).contains(input));
    CHECK_NOTHROW(job.verify());
    job.resume(4, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(disk_rig, "compacting a few changes leaves a large table alone", "[rocksdb]") {
    const auto watch = std::make_shared<compaction_watch>();
    job_rig job(rocksdb(0, [&](rocksdb::Options& settings) { settings.listeners = {watch}; }));
    job.send(bulk(500, 1000));
    job.checkpoint(1);
    const std::string large = *tables_of(job).begin();
    for (checkpoint_id id = 2; id <= 6; ++id) {
        job.change(id);
        job.checkpoint(id);
    }
    watch->done.wait(false);
    job.checkpoint(7);
    job.checkpoint(8);
    CHECK(tables_of(job).size() == 2);
    CHECK(tables_of(job).contains(large));
}

TEST_CASE_METHOD(disk_rig, "erased state leaves RocksDB's snapshots, also after a restart",
                 "[rocksdb]") {
    const bool restarts = GENERATE(false, true);
    const auto watch = std::make_shared<compaction_watch>();
    bool compacts = !restarts;
    job_rig job(rocksdb(0, [&](rocksdb::Options& settings) {
        settings.listeners = {watch};
        settings.disable_auto_compactions = !compacts;
    }));
    job.send(bulk(100, 32'000));
    job.checkpoint(1);
    job.send(bulk(90, std::nullopt));
    job.checkpoint(2);
    checkpoint_id id = 2;
    if (restarts) {
        compacts = true;
        job.resume(2, 1);
        while (id < 9) job.checkpoint(++id);
        CHECK_FALSE(watch->done);  // a short run uploads only what it changes
        job.checkpoint(++id);
    }
    watch->done.wait(false);
    job.checkpoint(++id);
    std::uint64_t bytes = 0;
    for (const state_handle& handle : job.kept[id].saved[0].handles) bytes += size_of(handle);
    CHECK(bytes < std::uint64_t{2} * 10 * 32'000);
    job.resume(id, 1);
    CHECK_NOTHROW(job.verify());
}

// RocksDB flushes during these reads, which ThreadSanitizer misjudges as it does a compaction.
#ifndef TIDEGATE_TEST_THREAD_SANITIZED
TEST_CASE_METHOD(disk_rig, "RocksDB's memtables and cache stay within its limit, or 1 MiB",
                 "[rocksdb]") {
    const std::size_t limit = GENERATE(5U, 2U << 20U);
    std::shared_ptr<rocksdb::Cache> cache;
    std::shared_ptr<rocksdb::WriteBufferManager> memtables;
    const auto make = rocksdb(0, [&](rocksdb::Options& settings) {
        compact_unless_thread_sanitized(settings);
        cache = settings.table_factory->GetOptions<rocksdb::BlockBasedTableOptions>()->block_cache;
        memtables = settings.write_buffer_manager;
    });
    job_rig job([&](const any_executor& io, const std::string& name) {
        any_state_backend made = make(io, name);
        CHECK(made.try_limit_memory(limit));
        return made;
    });
    const std::size_t allowed = std::max<std::size_t>(limit, 1U << 20U);
    for (std::size_t first = 0; first < 4000; first += 100) {
        job.send(bulk(100, 1000, first));
        job.settle();
        CHECK(memtables->memory_usage() <= allowed);
    }
    CHECK(memtables->dummy_entries_in_cache_usage() > 0);
    job.checkpoint(1);
    job.resume(1, 2);
    job.verify();
    CHECK(cache->GetUsage() > allowed / 2);
    CHECK(cache->GetUsage() <= allowed);
}
#endif

TEST_CASE_METHOD(disk_rig, "RocksDB's cache keeps live blocks, and lets those of deleted tables go",
                 "[rocksdb]") {
    const auto watch = std::make_shared<compaction_watch>();
    std::shared_ptr<rocksdb::Cache> cache;
    job_rig job(rocksdb(0, [&](rocksdb::Options& settings) {
        cache = settings.table_factory->GetOptions<rocksdb::BlockBasedTableOptions>()->block_cache;
        settings.listeners.push_back(watch);
    }));
    const auto cached = [&] { return cache->GetUsage() - cache->GetPinnedUsage(); };
    job.send(bulk(100, 30'000));
    job.checkpoint(1);
    job.verify();
    job.checkpoint(2);
    CHECK(cached() > 3'000'000);

    job.send(bulk(100, std::nullopt));
    job.checkpoint(3);
    watch->done.wait(false);
    job.checkpoint(4);
    CHECK(cached() < 1'000'000);
}

TEST_CASE_METHOD(disk_rig, "RocksDB's log of warnings stays small", "[rocksdb]") {
    struct chatter : rocksdb::EventListener {
        void OnFlushBegin(rocksdb::DB* db, const rocksdb::FlushJobInfo& /*job*/) override {
            const auto log = db->GetOptions().info_log;
            for (int line = 0; line < 2000; ++line) rocksdb::Warn(log, "%0400d", line);
        }
    };
    job_rig job(rocksdb(0, [](rocksdb::Options& settings) {
        settings.listeners.push_back(std::make_shared<chatter>());
    }));
    job.change(1);
    job.checkpoint(1);
    std::uintmax_t bytes = 0;
    for (const auto& entry : fs::recursive_directory_iterator(disk.root)) {
        if (entry.path().filename().string().starts_with("LOG")) bytes += entry.file_size();
    }
    CHECK((bytes > 0 && bytes < 200'000));
}

TEST_CASE("a job may open 4 RocksDB databases, or as many as it is told", "[rocksdb]") {
    const mailbox io;
    CHECK(any_state_backend(rocksdb_backend(io.get_executor())).most_in_a_job() == 4);
    CHECK(rocksdb_backend(io.get_executor(), {.most_in_a_job = 9}).most_in_a_job() == 9);
    check_failure(failure_of([&] { rocksdb_backend(io.get_executor(), {.most_in_a_job = 0}); }),
                  errc::invalid_argument, "most_in_a_job");
}

TEST_CASE_METHOD(disk_rig, "a scan that ends early breaks a promise", "[rocksdb]") {
    struct hasty : rocksdb_backend {
        using rocksdb_backend::rocksdb_backend;

        future<state_page> scan(std::string cursor) {
            return rocksdb_backend::scan(std::move(cursor))
                .then(inline_executor{},
                      [](state_page page) { return state_page{std::move(page.entries)}; });
        }
    };
    job_rig job([&](const any_executor& io, const std::string&) {
        return hasty(io, {disk.root, compact_unless_thread_sanitized});
    });
    CHECK_THAT(describe(failure_of([&] { detail::conformance::check_scan(job); })),
               Contains("its scan left out"));
}

TEST_CASE_METHOD(disk_rig, "RocksDB clears what a killed run left, and nothing else", "[rocksdb]") {
    job_rig living(rocksdb());
    living.change(1);
    const std::string own = *entries().begin();
    const std::string stem = "tidegate-rocksdb-000000000000000";
    fs::copy(disk.path(own), disk.path(stem + "1"), fs::copy_options::recursive);  // and unlocked
    fs::create_directory(disk.path(stem + "2"));
    disk.put(stem + "3/notes", "mine");
    disk.put("other/tidegate-scratch/notes", "mine");
    fs::create_directory_symlink("other", disk.path(stem + "4"));

    CHECK_NOTHROW(job_rig(rocksdb()));
    CHECK(entries() == std::set<std::string>{own, stem + "3", stem + "4", "other"});
    CHECK_NOTHROW(disk.expect_file("other/tidegate-scratch/notes", "mine"));
    CHECK_NOTHROW(living.verify());

    const auto under_a_file = [&](const any_executor& io, const std::string&) {
        return rocksdb_backend(io, {.directory = disk.path(stem + "3/notes")});
    };
    check_failure(failure_of([&] { return job_rig(under_a_file).kept; }), errc::invalid_argument,
                  "3/notes");
}

TEST_CASE_METHOD(disk_rig, "every RocksDB writes tables in the format of version 7", "[rocksdb]") {
    job_rig job(rocksdb());
    job.change(1);
    job.checkpoint(1);
    const std::string table = read_file(job.place.files, *tables_of(job).begin());
    // A table ends with its format's version in four bytes, and a magic number in eight.
    CHECK(table.substr(table.size() - 12, 4) == std::string("\5\0\0\0", 4));
}

TEST_CASE_METHOD(disk_rig, "RocksDB works in $TMPDIR, or else on a disk", "[rocksdb]") {
    const test::scoped_variable named("TMPDIR", disk.root.c_str());
    const job_rig job(
        [](const any_executor& io, const std::string&) { return rocksdb_backend(io); });
    CHECK(entries().size() == 1);

    const test::scoped_variable unnamed("TMPDIR", GENERATE(as<const char*>{}, nullptr, ""));
    const bool is_writable = ::access("/var/tmp", W_OK) == 0;
    CHECK(detail::default_work_parent() == (is_writable ? "/var/tmp" : "/tmp"));
}

TEST_CASE("key groups that are wrong under a right checksum are refused", "[memory]") {
    job_rig job(in_memory);
    const auto failure_with = [&](key_group_range groups) {
        auto part = detail::read_part({"", golden("memory.description"), {}}, "memory", 7, 8);
        part.groups = groups;
        part.handles = {as_handle(golden("memory.snapshot"))};  // which has groups 0 to 2
        return failure_of([&] {
            job.wait(job.subtasks[0].restore(7, {0, 2, 8}, {std::move(part).save()},
                                             {memory_file_system(), "store"}));
        });
    };
    CHECK_FALSE(failure_with({0, 3, 8}));
    check_failure(failure_with({0, 2, 8}), errc::damaged, "another subtask's key group");
    check_failure(failure_with({0, UINT32_MAX, 8}), errc::damaged, "no subtask can have");
    check_failure(failure_with({1, 1, 8}), errc::damaged, "no subtask can have");
}

TEST_CASE("a RocksDB snapshot with a repeated or impossible file name is damaged", "[rocksdb]") {
    for (const std::string& name : lines{"1.sst", "../2.sst", "", "LOG", {"2\0.sst", 6}}) {
        const std::vector<detail::rocks::file_label> labels{{"1.sst"}, {name}};
        const detail::snapshot_part part{"rocksdb", 7, {}, encode(labels), {2, inline_bytes{}}};
        check_failure(failure_of([&] { return detail::rocks::files_of(part); }), errc::damaged,
                      "its file 2");
    }
}

// RocksDB puts the time and random numbers in its files, so only the description can be compared.
TEST_CASE_METHOD(disk_rig, "the golden RocksDB snapshot is read", "[rocksdb]") {
    job_rig job(rocksdb());
    job.send(golden_writes());
    job.checkpoint(7);
    saved_state saved{"keyed state", golden("rocksdb.description"), {}};
    detail::rocks::saved_files files;
    for (const auto& file : local_file_system().list(TIDEGATE_TEST_DIR "/state/golden/rocksdb")) {
        saved.handles.emplace_back(as_handle(read_file(local_file_system(), file.path)));
        files[fs::path(file.path).filename()] = {detail::rocks::digest_of(file.path, {}),
                                                 saved.handles.back()};
    }
    CHECK(detail::rocks::describe_files({"rocksdb", 7, {0, 8, 8}, {}}, files) == saved);
    check_golden_restores(job, saved);
}

}  // namespace
}  // namespace state_test
