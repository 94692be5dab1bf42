// A job that goes on with later checkpoints after a publication has failed.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "checkpoint_store/fixture.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

/// What becomes of a file whose commit is made to fail.
enum class failed_commit { is_lost, is_written, is_delayed };

/// Fails one step, and can hold back a commit as an object store does when a request times out.
struct unsure_files : tidegate::memory_file_system {
    struct plan {
        failed_commit outcome = failed_commit::is_lost;
        std::optional<tidegate::any_file_writer> delayed{};
        int steps_to_failure = -1;
        int steps_to_arrival = -1;
        bool has_failed = false;

        void arrive() {
            auto file = std::exchange(delayed, std::nullopt);
            if (file) (void)test::code_thrown_by([&] { file->commit(); });
        }
    };

    struct file_writer {
        void write(std::span<const tidegate::const_bytes> pieces) { file.write(pieces); }

        void commit() {
            if (faults->steps_to_failure != 0) return file.commit();
            faults->steps_to_failure = -1;
            faults->has_failed = true;
            if (faults->outcome == failed_commit::is_written) file.commit();
            if (faults->outcome == failed_commit::is_delayed) faults->delayed = std::move(file);
            throw std::runtime_error("no answer");
        }

        tidegate::any_file_writer file;
        plan* faults;
    };

    explicit unsure_files(failed_commit outcome) : faults(std::make_shared<plan>(plan{outcome})) {
        set_fault([own = faults](tidegate::file_step, const std::string&) {
            if (own->steps_to_arrival-- == 0) own->arrive();
            if (own->steps_to_failure-- != 0) return;
            own->has_failed = true;
            throw std::runtime_error("no answer");
        });
    }

    [[nodiscard]] file_writer create(const std::string& path,
                                     const tidegate::write_options& options) const {
        return {tidegate::any_file_writer(memory_file_system::create(path, options)), faults.get()};
    }

    std::shared_ptr<plan> faults;
};

/// A job that has published checkpoints 1 and 2, given up 3, and met a failure in publishing 4.
struct failed_publication {
    failed_publication(int step, failed_commit outcome, std::size_t keep = 2)
        : files(outcome), job(files, "job", {.retention = tidegate::keep_newest{keep}}) {
        job.publish(1);
        job.publish(2);
        (void)job.prepare(3);
        const auto fourth = job.prepare(4);
        files.faults->steps_to_failure = step;
        (void)tidegate::result<test::ids>::of([&] { return job.store.publish(fourth).get(); });
        files.faults->steps_to_failure = -1;
    }

    [[nodiscard]] bool happened() const { return files.faults->has_failed; }

    [[nodiscard]] test::ids ids_with_files() const {
        test::ids found;
        for (const tidegate::file_info& file : files.list(job.found.state_directory)) {
            found.push_back(std::stoull(tidegate::read_file(files, file.path)));
        }
        return found;
    }

    test::unread_failures failed_clean_ups;
    unsure_files files;
    test::writer job;
};

auto any_failed_commit() {
    return Catch::Generators::values(
        {failed_commit::is_lost, failed_commit::is_written, failed_commit::is_delayed});
}

}  // namespace

TEST_CASE("after a publication fails at any step, the writer sweeps and publishes later ids") {
    const failed_commit outcome = GENERATE(any_failed_commit());
    const bool sweeps_first = GENERATE(false, true);
    const int arrival = GENERATE(range(0, 20));  // of a delayed manifest, in later steps
    if (outcome != failed_commit::is_delayed && arrival > 0) return;
    for (int step = 0;; ++step) {
        CAPTURE(outcome, sweeps_first, arrival, step);
        failed_publication after(step, outcome);
        if (!after.happened()) break;
        test::writer& job = after.job;
        after.files.faults->steps_to_arrival = arrival;
        if (sweeps_first) job.store.sweep().get();
        job.store.writer_check()();

        const test::ids kept = job.publish(7);
        REQUIRE((kept == test::ids{2, 7} || kept == test::ids{4, 7}));
        job.store.sweep().get();
        after.files.faults->arrive();
        REQUIRE(after.ids_with_files() == kept);

        REQUIRE(job.publish(9) == test::ids{7, 9});
        REQUIRE(after.files.list("").size() == 4);
        const test::writer next(after.files);
        REQUIRE(next.resumed() == 9);
        REQUIRE(next.found.damaged.empty());
    }
}

TEST_CASE("a sweep after a failed publication leaves no damage, and the checkpoint before it") {
    const failed_commit outcome = GENERATE(any_failed_commit());
    for (int step = 0;; ++step) {
        CAPTURE(outcome, step);
        failed_publication after(step, outcome, 1);
        if (!after.happened()) break;
        after.job.store.sweep().get();
        after.files.faults->arrive();

        const tidegate::recovery_point found = after.job.store.latest().get();
        REQUIRE(found.damaged.empty());
        const bool succeeded = !after.failed_clean_ups.texts().empty();
        const test::ids expected = succeeded                   ? test::ids{4}
                                   : found.checkpoint->id == 4 ? test::ids{2, 4}
                                                               : test::ids{2};
        REQUIRE(after.ids_with_files() == expected);
        REQUIRE(test::writer(after.files).resumed() == expected.back());
    }
}

TEST_CASE("a writer goes on when the sweep after a failed publication fails at any step too") {
    const failed_commit outcome = GENERATE(any_failed_commit());
    const int sweep_step = GENERATE(range(0, 12));
    for (int step = 0;; ++step) {
        CAPTURE(outcome, step, sweep_step);
        failed_publication after(step, outcome);
        if (!after.happened()) break;
        after.files.faults->steps_to_failure = sweep_step;
        (void)tidegate::result<void>::of([&] { after.job.store.sweep().get(); });
        after.files.faults->steps_to_failure = -1;

        const auto seventh = after.job.prepare(7);
        after.files.faults->steps_to_arrival = 1;  // just after the publication's first listing
        const test::ids kept = after.job.store.publish(seventh).get();
        after.job.store.sweep().get();
        REQUIRE(kept.back() == 7);
        REQUIRE(after.ids_with_files() == kept);
    }
}

TEST_CASE("a writer whose publication failed at any step is still fenced out by another") {
    const failed_commit outcome = GENERATE(any_failed_commit());
    // With three checkpoints, the rival has retired the number that the old writer needs.
    const tidegate::checkpoint_id rival_checkpoints = GENERATE(0U, 1U, 3U);
    for (int step = 0;; ++step) {
        CAPTURE(outcome, rival_checkpoints, step);
        failed_publication after(step, outcome);
        if (!after.happened()) break;
        test::writer rival(after.files);
        for (tidegate::checkpoint_id i = 0; i < rival_checkpoints; ++i) rival.publish(5 + i);
        after.files.faults->arrive();

        const auto before = test::paths_in(after.files);
        REQUIRE(test::code_of(after.job.store.sweep()) == tidegate::errc::fenced);
        REQUIRE(test::code_of(after.job.store.publish({.id = 30})) == tidegate::errc::fenced);
        REQUIRE(test::code_thrown_by(after.job.store.writer_check()) == tidegate::errc::fenced);
        REQUIRE(test::paths_in(after.files) == before);
        rival.publish(20);
        REQUIRE(test::writer(after.files).resumed() == 20);
    }
}

TEST_CASE("a loss of power never keeps a record without the one that it follows", "[power]") {
    const bool is_same_writer = GENERATE(true, false);
    for (std::uint64_t seed = 0; seed < 16; ++seed) {
        CAPTURE(is_same_writer, seed);
        const tidegate::memory_file_system disk{{.can_lose_power = true}};
        const auto fail_syncs_from = [&](std::size_t records) {
            disk.set_fault([&disk, records](tidegate::file_step step, const std::string&) {
                if (step != tidegate::file_step::sync || disk.list("job").size() < records) return;
                throw std::runtime_error("the power is going");
            });
        };
        const tidegate::inline_executor io;
        tidegate::checkpoint_store store(io, disk, "job");
        (void)store.take_over().get();
        fail_syncs_from(2);
        CHECK_THROWS(store.publish({.id = 1}).get());
        fail_syncs_from(3);
        if (is_same_writer) {
            CHECK_THROWS(store.sweep().get());
        } else {
            CHECK_THROWS(tidegate::checkpoint_store(io, disk, "job").take_over().get());
        }
        disk.set_fault({});
        disk.lose_power(seed);
        CHECK(store.latest().get().checkpoint.has_value());
    }
}
