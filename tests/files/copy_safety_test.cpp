// What a copy must never do: write over a source, or let more users read than the source does.
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files.hpp>

#include "files/disk_rig.hpp"
#include "support/catch.hpp"

namespace {

using namespace tidegate;
using test::disk_rig;

TEST_CASE_METHOD(disk_rig, "a destination that is a source by another name is refused",
                 "[aliases]") {
    use_local_copier(GENERATE(false, true));
    put("d/a", "first");
    put("d/b", "second");
    link("d", "here");
    link("d/b", "to-b");
    link("new", "not-yet");
    std::filesystem::create_hard_link(at("d/b"), at("also-b"));

    using request_pair = std::vector<copy_request>;
    const auto beside_a_to = [&](const std::string& to, const std::string& source) {
        return request_pair{{at("d/a"), at(to)}, {at(source), at("out")}};
    };
    for (const request_pair& requests :
         {beside_a_to("here/b", "d/b"), beside_a_to("d/b", "here/b"), beside_a_to("d/b", "to-b"),
          beside_a_to("also-b", "d/b"), beside_a_to("new/../here/b", "d/b"),
          beside_a_to("new/c", "not-yet/c")}) {
        CAPTURE(requests[0].destination, requests[1].source);
        const copy_report report = copy(requests);
        CHECK(error_code_of(report.failure()) == errc::invalid_argument);
        CHECK_THAT(describe(report.failure()), Contains(requests[0].destination));
        CHECK_THAT(describe(report.failure()), Contains(requests[1].source));
        CHECK(get("d/b") == "second");
        CHECK_FALSE(std::filesystem::exists(at("out")));
    }
}

TEST_CASE_METHOD(disk_rig, "two destinations that meet through a link are refused", "[aliases]") {
    put("a", "1");
    put("b", "2");
    link("out", "here");  // it leads nowhere until the copy makes the directory
    const copy_report report = copy({{at("a"), at("out/x")}, {at("b"), at("here/x")}});
    CHECK_THAT(describe(report.failure()), Contains("the same file as the destination"));
    CHECK_FALSE(std::filesystem::exists(at("out")));
}

TEST_CASE_METHOD(disk_rig, "a file copied onto itself fails alone when the copy keeps going",
                 "[aliases]") {
    put("d/a", "1");
    put("b", "2");
    link("d", "here");
    options.keep_going = true;
    const copy_report report = copy({{at("d/a"), at("here/a")}, {at("b"), at("here/b")}});
    CHECK(error_code_of(report.outcomes()[0].failure()) == errc::invalid_argument);
    CHECK(get("d/b") == "2");
}

TEST_CASE_METHOD(disk_rig, "links on the disk mean nothing to files in memory", "[aliases]") {
    put("d/a", "on disk");
    link("d", "here");
    const memory_file_system memory;
    write_file(memory, at("d/a"), "in memory");
    copy_files(inline_executor{}, memory, {{at("d/a"), at("here/a")}}).get().throw_if_failed();
    CHECK(read_file(memory, at("here/a")) == "in memory");
}

TEST_CASE_METHOD(disk_rig, "a new copy has its source's mode less the umask", "[permissions]") {
    use_local_copier(GENERATE(false, true));
    const auto [mask, source, expected] = GENERATE(table<mode_t, mode_t, mode_t>({
        {022, 0600, 0600},
        {022, 0755, 0755},
        {022, 0640, 0640},
        {022, 0400, 0400},
        {022, 0666, 0644},
        {022, 04755, 0755},
        {077, 0750, 0700},
    }));
    ::umask(mask);
    put("from", "x", source);
    copy({{at("from"), at("to")}}).throw_if_failed();
    CHECK(mode_of("to") == expected);
}

TEST_CASE_METHOD(disk_rig, "a replaced file keeps its mode, but gains no reader over the source",
                 "[permissions]") {
    use_local_copier(GENERATE(false, true));
    const auto [source, old, expected] = GENERATE(table<mode_t, mode_t, mode_t>({
        {0644, 0600, 0600},
        {0644, 0755, 0755},
        {0600, 0644, 0600},
        {0640, 0664, 0660},
    }));
    put("from", "new", source);
    put("to", "old", old);
    copy({{at("from"), at("to")}}).throw_if_failed();
    CHECK(get("to") == "new");
    CHECK(mode_of("to") == expected);
}

TEST_CASE_METHOD(disk_rig, "a copy is private from its first byte", "[permissions]") {
    put("from", "secret", 0600);
    std::vector<mode_t> seen;
    options.copiers = {local_copier([&](int from, int to, std::uint64_t offset, std::size_t size) {
        seen.push_back(mode_of(to));
        return detail::copy_range(from, to, offset, size);
    })};
    copy({{at("from"), at("to")}}).throw_if_failed();
    CHECK(seen == std::vector<mode_t>{0600});
}

TEST_CASE_METHOD(disk_rig, "a hidden file is no more readable than what it becomes",
                 "[permissions]") {
    constexpr auto hidden = detail::temporary_file::naming::always;
    put("private", "old", 0600);
    detail::temporary_file replacement(at("private"), {.overwrite = true}, hidden);
    CHECK(mode_of(replacement.descriptor()) == 0600);
    replacement.commit();
    CHECK(mode_of("private") == 0600);

    detail::temporary_file shared(at("shared"), {.permissions = {0640, ::getegid()}}, hidden);
    CHECK(mode_of(shared.descriptor()) == 0600);
    shared.commit();
    CHECK(mode_of("shared") == 0640);
}

TEST_CASE_METHOD(disk_rig, "only the source's own group is let in", "[permissions]") {
    constexpr gid_t other_group = 54321;
    const write_options for_others{.permissions = {0640, other_group}};
    write_file(local_file_system{}, at("to"), "x", for_others);
    struct stat status {};
    REQUIRE(::stat(at("to").c_str(), &status) == 0);
    // Only a privileged process can give the file to that group.
    CHECK(mode_of("to") == (status.st_gid == other_group ? 0640 : 0600));

    put("old", "x", 0640);
    write_file(local_file_system{}, at("old"), "y",
               {.overwrite = true, .permissions = for_others.permissions});
    CHECK(mode_of("old") == 0600);
}

TEST_CASE_METHOD(disk_rig, "a range of a private file is downloaded as a private file",
                 "[permissions]") {
    put("from", "secret", 0600);
    download_state(inline_executor{}, local_file_system{},
                   {{file_range{at("from"), 1, 3}, at("to")}})
        .get();
    CHECK(mode_of("to") == 0600);
}

}  // namespace
