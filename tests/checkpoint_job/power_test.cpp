// A job, its file sinks and its savepoints under a loss of power at any step.
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files.hpp>
#include <tidegate/flow.hpp>
#include <tidegate/testing.hpp>

#include "checkpoint_job/model_job.hpp"
#include "support/catch.hpp"
#include "support/real_disk.hpp"

namespace {

using power::sync_kinds;

/// Its checkpoints have files of state, files of queued records, and output.
struct short_job {
    static const std::vector<model::event>& events() {
        static const std::vector<model::event> all = model::make_stream(3, 12, 8000);
        return all;
    }

    static void run(const power::site& at, const std::string& directory, auto output,
                    tidegate::job_options options = {}) {
        using std::chrono::milliseconds;
        options.subtasks = 1;
        options.checkpoint_every = milliseconds(6);
        options.barriers = tidegate::barrier_kind::unaligned;
        options.max_in_flight = 1;
        options.key_groups = 2;
        options.retry_checkpoints_for = milliseconds(150);
        tidegate::seeded_scheduler scheduler(1, {.jump_chance = 0});
        const tidegate::any_executor pool = scheduler.make_pool();
        const tidegate::job_environment places{
            scheduler.make_mailbox(), pool, pool, at.files, at.root + directory, [pool] {
                return tidegate::memory_backend(pool, {.inline_below = 0});
            }};
        tidegate::keyed_job job(model::source{&events()}, model::logic{.trips = pool},
                                std::move(output), places, std::move(options));
        power::insist(scheduler.run_until(job.run()).finished, "the job has finished");
    }

    static void check_is_undamaged(const power::site& at, const std::string& directory) {
        for (const auto& each : tidegate::list_checkpoints({at.root + directory, at.files})) {
            power::insist(each.damage.empty(), "no checkpoint is damaged: " + each.damage);
        }
    }
};

class job_with_files {
public:
    job_with_files(power::site at, bool rolls) : at_(std::move(at)), rolls_(rolls) {
        tidegate::write_file(at_.files, at_.root + "out/.keep", "", {.sync = true});
    }

    void run() {
        tidegate::job_options options;
        options.on_start = [this](const tidegate::recovery_point& from) {
            power::insist((from.checkpoint ? from.checkpoint->id : 0) >= reported_,
                          "a job resumes from the last checkpoint that it has reported");
        };
        options.on_checkpoint = [this](const tidegate::checkpoint_report& report) {
            reported_ = report.id;
            committed_ = output();
        };
        if (rolls_) {
            const tidegate::rolling_files parts(at_.files, at_.root + "out", {.part_bytes = 40});
            short_job::run(at_, "job", parts, options);
        } else {
            short_job::run(at_, "job", tidegate::output_file(at_.root + "out/part-all"), options);
        }
        committed_ = output();
        power::insist(is_whole(committed_), "the output has each result once");
    }

    void check() const {
        power::insist(output().starts_with(committed_), "committed output stays");
        short_job::check_is_undamaged(at_, "job");
        power::insist(!looks_done() || is_whole(output()), "a job that owes output is marked");
    }

private:
    static bool is_whole(const std::string& output) {
        return output == model::one_at_a_time::output_of(short_job::events());
    }

    /// To `remove_checkpoints`.
    [[nodiscard]] bool looks_done() const {
        for (const tidegate::file_info& each : at_.files.list(at_.root + "job")) {
            if (each.path.ends_with("/output-pending")) return false;
        }
        const auto all = tidegate::list_checkpoints({at_.root + "job", at_.files});
        return !all.empty() && all.front().is_finished;
    }

    [[nodiscard]] std::string output() const {
        std::string all;
        for (const tidegate::file_info& each : at_.files.list(at_.root + "out")) {
            if (each.path.starts_with(at_.root + "out/part-"))
                all += read_file(at_.files, each.path);
        }
        return all;
    }

    power::site at_;
    bool rolls_;
    tidegate::checkpoint_id reported_ = 0;
    std::string committed_;
};

/// One commit, which fills a part.
class one_part {
public:
    explicit one_part(power::site at) : at_(std::move(at)) {
        const tidegate::rolling_files first = parts();
        first.commit({});
        pending_ = first.prepare("a row");
    }

    void run() {
        parts().commit(pending_);
        is_committed_ = true;
        check();
    }

    void check() const {
        power::insist(!is_committed_ || read_file(at_.files, part()) == "a row", "the part stays");
    }

private:
    [[nodiscard]] tidegate::rolling_files parts() const {
        return {at_.files, at_.root + "out", {.part_bytes = 1}};
    }
    [[nodiscard]] std::string part() const { return at_.root + "out/part-000000000001"; }

    power::site at_;
    tidegate::pending_output pending_;
    bool is_committed_ = false;
};

/// Makes a savepoint of a job that has finished, removes the job, and starts another from there.
class move_by_savepoint {
public:
    explicit move_by_savepoint(power::site at) : at_(std::move(at)) {
        for (const tidegate::file_info& each : old().files.list("")) {
            write_file(at_.files, each.path, read_file(old().files, each.path), {.sync = true});
        }
    }

    void run() {
        const tidegate::job_storage job{"old", at_.files};
        const tidegate::saved_point saved = tidegate::savepoint_in("saved", at_.files);
        if (!is_saved_) tidegate::make_savepoint(tidegate::checkpoint_in(job), saved);
        is_saved_ = true;
        if (!is_removed_) tidegate::remove_checkpoints(job);
        is_removed_ = true;
        short_job::run(at_, "new", old().output, {.start_from = saved});
    }

    void check() const {
        power::insist(!is_saved_ || !tidegate::list_checkpoints({"saved", at_.files}).empty(),
                      "a savepoint stays");
        power::insist(!is_removed_ || at_.files.list("old").empty(), "a removed job stays away");
        short_job::check_is_undamaged(at_, "saved");
        short_job::check_is_undamaged(at_, "new");
    }

private:
    struct finished_job {
        finished_job() { short_job::run({files, ""}, "old", output); }

        tidegate::memory_file_system files;
        model::torn_output output;
    };

    static const finished_job& old() {
        static const finished_job job;
        return job;
    }

    power::site at_;
    bool is_saved_ = false;
    bool is_removed_ = false;
};

/// After a fall-back, a job has other bytes for the end of its `output_file`.
struct changed_output {
    explicit changed_output(power::site place) : at(std::move(place)) {
        write_file(at.files, at.root + "out", "same old", {.sync = true});
    }

    void run() {
        const tidegate::output_file output(at.root + "out", {.on_kept = [](const auto&) {}});
        output.commit({.offset = 5, .bytes = "n"});
        is_committed = true;
    }

    void check() const {
        bool has_old_bytes = false;
        for (const tidegate::file_info& each : at.files.list(at.root)) {
            has_old_bytes = has_old_bytes || read_file(at.files, each.path).ends_with("old");
        }
        power::insist(has_old_bytes, "bytes that the job cannot write again are kept");
        power::insist(!is_committed || read_file(at.files, at.root + "out") == "same n",
                      "a commit stays");
    }

    power::site at;
    bool is_committed = false;
};

/// A search for a sync's use takes many jobs, so tests/proof/power alone makes it.
constexpr bool skips_syncs = power::makes_every_cut;

TEST_CASE("a job loses and repeats nothing with the power, and needs each sync", "[power]") {
    auto trial = power::trial_on<power::memory_disk>(
        "a job", [](power::site at) { return job_with_files(std::move(at), true); });
    CHECK(trial.wrong_result(60) == "");
    CHECK(trial.has_made({"job/", "job/manifest-#", "job/state-#/channels-#-#",
                          "job/state-#/state-#-#-#", "out/", "out/.tidegate/",
                          "out/.tidegate/#.#.token", "out/.tidegate/#.entry", "out/part-#"}));
    if (skips_syncs) CHECK(trial.spare_syncs() == sync_kinds{});
}

TEST_CASE("so does a job on a real disk, with either file sink", "[power]") {
    const bool rolls = GENERATE(true, false);
    auto trial = power::trial_on<power::real_disk>(
        rolls ? "rolling_files on a disk" : "output_file",
        [&](power::site at) { return job_with_files(std::move(at), rolls); });
    CHECK(trial.wrong_result(10) == "");
    CHECK(trial.has_made({rolls ? "fsync of /out/.tidegate/" : "fdatasync of a file"}));
    if (skips_syncs) CHECK(trial.spare_syncs() == sync_kinds{});
}

TEST_CASE("a part that a failed commit has renamed is not lost with the power", "[power]") {
    auto trial = power::trial_on<power::real_disk>(
        "one part", [](power::site at) { return one_part(std::move(at)); });
    CHECK(trial.wrong_result(150) == "");
}

TEST_CASE("an output_file sets bytes aside before it cuts them off, and needs each sync",
          "[power]") {
    auto trial = power::trial_on<power::real_disk>(
        "bytes that output_file sets aside",
        [](power::site at) { return changed_output(std::move(at)); });
    CHECK(trial.wrong_result(20) == "");
    CHECK(trial.has_made({"fdatasync of a file", "fsync of /"}));
    CHECK(trial.spare_syncs() == sync_kinds{});
}

TEST_CASE("a savepoint and a removal survive a loss of power, and need each sync", "[power]") {
    auto trial = power::trial_on<power::memory_disk>(
        "a savepoint", [](power::site at) { return move_by_savepoint(std::move(at)); });
    CHECK(trial.wrong_result(40) == "");
    CHECK(trial.has_made({"new/manifest-#", "new/started-from", "old/", "saved/manifest-#"}));
    // A running job syncs its own directory and its mark, and the first trial shows why.
    if (skips_syncs) CHECK(trial.spare_syncs({"new/", "new/output-pending"}) == sync_kinds{});
}

}  // namespace
