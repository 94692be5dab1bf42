// Jobs that release 0.1.0 left unfinished, one for each back end and barrier kind.
//
// Each folder of golden_jobs has the checkpoint directory `job` and the `output` so far. With Redis
// it also has `server`: the encoded commands that put the job's keys back. The folder `savepoint`
// is a savepoint of memory-unaligned.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/files.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>
#include <tidegate/flow/savepoint.hpp>

#include "checkpoint_job/simulation.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

void load_released_server(const std::string& address, const std::string& encoded) {
    namespace redis = tidegate::detail::redis;
    const redis::address server{address};
    redis::commands all;
    all.add({"FLUSHALL"});
    for (const auto& words : tidegate::decode<std::vector<std::vector<std::string>>>(encoded)) {
        redis::arguments rest;
        for (std::size_t i = 1; i < words.size(); ++i) rest.add(words[i]);
        all.add({words[0]}, rest);
    }
    redis::connection(server, std::chrono::seconds(10)).call(all);
}

/// ThreadSanitizer cannot follow a compaction.
void never_compact(rocksdb::Options& all) { all.disable_auto_compactions = true; }

/// Leaves a savepoint in place of the job's checkpoints.
tidegate::saved_point make_savepoint_of(const model::world& on, const std::string& backend) {
    const tidegate::inline_executor io;
    tidegate::job_storage storage{"job", on.files};
    if (backend == "rocksdb") {
        storage.make_backend = [io] {
            return tidegate::rocksdb_backend(io, {.tune = never_compact});
        };
    } else if (backend == "redis") {
        storage.make_backend = [io] {
            return tidegate::redis_backend(io, {std::getenv("TIDEGATE_TEST_REDIS"), "any name"});
        };
    }
    tidegate::saved_point saved = tidegate::savepoint_in("saved", on.files);
    CHECK(tidegate::make_savepoint(tidegate::checkpoint_in(storage), saved) == 2);
    const tidegate::stage_size size = tidegate::checkpoint_reader(storage).sizes().at(0);
    CHECK((size.keys > 0 && size.timers > 0));
    tidegate::remove_checkpoints(storage, {.force = true});
    return saved;
}

}  // namespace

TEST_CASE("a job that release 0.1.0 left unfinished goes on to the exact output", "[golden]") {
    const std::string backend = GENERATE("memory", "rocksdb", "redis");
    const std::string barriers = GENERATE("aligned", "unaligned", "aligned_with_timeout");
    const std::size_t subtasks = GENERATE(2U, 3U);              // as saved, and rescaled
    const bool moves = subtasks == 3 && GENERATE(false, true);  // by a savepoint, into memory
    CAPTURE(backend, barriers, subtasks, moves);

    const tidegate::local_file_system disk;
    const std::string folder = TIDEGATE_TEST_DIR "/state/golden_jobs/" + backend + '-' + barriers;
    model::world on(model::make_stream(21, 160));
    for (const tidegate::file_info& file : disk.list(folder + "/job")) {
        write_file(on.files, file.path.substr(folder.size() + 1), read_file(disk, file.path));
    }
    on.output.commit(on.output.prepare(read_file(disk, folder + "/output")));

    const test::unread_failures unread;
    model::process run(on, 0);
    run.options.settings = {{"window", "4"}};
    run.options.subtasks = subtasks;
    run.options.checkpoint_every = 400 * run.tick;
    if (backend == "rocksdb") {
        run.make_backend = [&run] {
            return tidegate::rocksdb_backend(run.io.get_executor(), {.tune = never_compact});
        };
    } else if (backend == "redis") {
        const char* address = std::getenv("TIDEGATE_TEST_REDIS");
        REQUIRE(address != nullptr);
        load_released_server(address, read_file(disk, folder + "/server"));
        run.make_backend = [&run, address] {
            return tidegate::redis_backend(run.io.get_executor(), {address, "golden"});
        };
    }
    if (moves) {
        run.make_backend = nullptr;
        run.options.start_from = make_savepoint_of(on, backend);
    }
    std::size_t first_read = SIZE_MAX;
    run.input.on_read = [&](std::size_t at, const std::stop_token&) {
        first_read = std::min(first_read, at);
    };

    CHECK(run.finish().value().finished);
    CHECK(on.output.contents() == on.expected);
    CHECK(run.checkpoints.at(0).id == 3);
    CHECK(first_read >= 63);
    CHECK(unread.texts().empty());
    tidegate::checkpoint_store store(tidegate::inline_executor{}, on.files, "job");
    CHECK(store.latest().get().checkpoint.value().shapes.size() == 3);
    while (run.step()) {
    }  // lets RocksDB remove its directory
}

TEST_CASE("a stored savepoint of such a job goes on to the exact output", "[golden]") {
    const tidegate::local_file_system disk;
    const std::string folder = TIDEGATE_TEST_DIR "/state/golden_jobs/";
    model::world on(model::make_stream(21, 160));
    on.output.commit(on.output.prepare(read_file(disk, folder + "memory-unaligned/output")));
    model::process run(on, 0);
    run.options.settings = {{"window", "4"}};
    run.options.start_from = tidegate::savepoint_in(folder + "savepoint", disk);

    CHECK(run.finish().value().finished);
    CHECK(on.output.contents() == on.expected);
    CHECK(read_file(on.files, "job/started-from") ==
          "/2/7237824192054126135\n0 " + folder + "savepoint\n");
}
