// A job's entries in a manifest: the golden files of each version, and entries that are wrong under
// a right checksum.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files.hpp>
#include <tidegate/flow/detail/saved/saved_job.hpp>

#include "checkpoint_job/simulation.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace {
namespace saved_jobs {

namespace detail = tidegate::detail;

/// The model's job after its first checkpoint, which has queued records, timers and unmerged
/// results.
struct golden_job {
    explicit golden_job(int version) {
        const std::string name = version == 1 ? "unaligned.manifest" : "version-2.manifest";
        write_file(
            on.files, "job/manifest-000000000002",
            read_file(tidegate::local_file_system{}, TIDEGATE_TEST_DIR "/checkpoint_job/" + name));
        manifest = store.latest().get().checkpoint.value();
    }

    std::string& entry(const std::string& name) {
        return std::ranges::find(manifest.states, name, &tidegate::saved_state::name)->description;
    }

    /// Makes `manifest` the only checkpoint, and gives what a job that resumes it fails with.
    [[nodiscard]] std::string resume_changed() const {
        model::world changed(on.events);
        tidegate::checkpoint_store other(tidegate::inline_executor{}, changed.files, "job");
        (void)other.take_over(manifest.settings).get();
        (void)other.publish(manifest).get();
        return tidegate::describe(model::process(changed, 0).finish().failure());
    }

    model::world on{model::make_stream(15, 120)};
    tidegate::checkpoint_store store{tidegate::inline_executor{}, on.files, "job"};
    tidegate::checkpoint_manifest manifest;
};

TEST_CASE("a job's checkpoint of any version is resumed, by any number of subtasks", "[golden]") {
    golden_job golden(GENERATE(1, 2));
    model::process run(golden.on, 0);
    run.options.subtasks = GENERATE(1U, 2U, 5U);
    run.is_plain = GENERATE(false, true);
    if (test::affordable(false, run.is_plain == (run.options.subtasks == 2))) return;
    std::size_t first = SIZE_MAX;
    run.input.on_read = [&](std::size_t at, const std::stop_token&) {
        first = std::min(first, at);
    };
    const tidegate::job_summary done = run.finish().value();
    CHECK(golden.on.output.contents() == golden.on.expected);
    CHECK(std::cmp_equal(done.results, std::ranges::count(golden.on.expected, '\n')));
    CHECK(
        std::cmp_equal(done.records, std::ranges::count_if(golden.on.events, [](const auto& each) {
                           return each.key.has_value();
                       })));
    CHECK(std::to_string(first) == golden.manifest.sources.at(0).position);
}

TEST_CASE("a job's checkpoint of version 2 is written the same today", "[golden]") {
    golden_job golden(2);
    const tidegate::any_file_system files = golden.on.files;
    const detail::job_entries<> entries(golden.manifest, files, {});
    const detail::saved_job saved = detail::read_version_2(
        entries, unframe(detail::job_format, detail::text_as_bytes(golden.entry("job")), "job"));
    CHECK(detail::job_entry(saved.record).description == golden.entry("job"));

    tidegate::byte_writer queued;
    for (const detail::queued_record& each : saved.queued) each.put(queued);
    const std::vector<std::string> channels = entries.read_channels(2);
    const std::string written = std::move(queued).take();
    CHECK(written == channels[0] + channels[1]);

    const auto has = [&](detail::part_kind kind, bool is_of_record) {
        return std::ranges::any_of(saved.queued, [&](const detail::queued_record& each) {
            return each.kind == kind && each.at.is_record() == is_of_record;
        });
    };
    CHECK((has(detail::part_kind::subtask, true) && has(detail::part_kind::collector, false)));
    CHECK((!saved.record.state.runs.empty() && !saved.record.watermarks.empty()));
}

TEST_CASE("a checkpoint with no subtask, or with a record that was never read, is damaged",
          "[keyed_job]") {
    const std::uint16_t version = GENERATE(as<std::uint16_t>{}, 1, 2);
    const auto failure_with = [&](int field, std::uint64_t value) {
        golden_job golden(version);
        tidegate::byte_reader in =
            unframe(detail::job_format, detail::text_as_bytes(golden.entry("job")), "job");
        tidegate::byte_writer out;
        for (int before = 0; before < field; ++before) out.put_number(in.get_number());
        (void)in.get_number();
        out.put_number(value);
        out.put_encoded(in.get_rest());
        detail::file_format format = detail::job_format;
        format.version = version;
        golden.entry("job") = detail::bytes_as_text(frame(format, out.bytes()));
        return golden.resume_changed();
    };
    CHECK_THAT(failure_with(0, 0), Contains("is damaged: it has no subtask"));
    if (version == 1) {  // the last position
        CHECK_THAT(failure_with(1, 2), Contains("is damaged") && Contains("had not yet given"));
    } else {  // the source's watermark
        CHECK_THAT(failure_with(5, 0), Contains("is damaged: it has a record with no place"));
    }
}

}  // namespace saved_jobs
}  // namespace
