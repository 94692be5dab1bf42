#include <filesystem>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_file_system.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

using namespace std::string_literals;

static_assert(tidegate::committed_output<tidegate::output_file>);
static_assert(tidegate::committed_output<tidegate::memory_output>);

namespace {

/// A file, and the jobs that open it one after another.
struct output_rig {
    /// The file has `contents` when the next job opens it.
    const tidegate::output_file& reopen(const std::string& contents, bool overwrite = false) {
        output.reset();
        tidegate::write_file(disk, path, contents, {.overwrite = true});
        const auto on_kept = [this](const tidegate::kept_output& each) { kept.push_back(each); };
        return output.emplace(path, tidegate::output_file_options{overwrite, on_kept});
    }

    tidegate::pending_output append(const std::string& bytes) {
        tidegate::pending_output pending = output.value().prepare(bytes);
        output.value().commit(pending);
        return pending;
    }

    [[nodiscard]] std::string contents() const { return tidegate::read_file(disk, path); }

    const tidegate::local_file_system disk{};
    const test::local_directory directory;
    const std::string path = directory / "out.csv";
    std::vector<tidegate::kept_output> kept;
    std::optional<tidegate::output_file> output{path};
    const tidegate::pending_output nothing = append("");
    const tidegate::pending_output first = append("one,");
    const tidegate::pending_output second = append("two,");
    const tidegate::recovery_point resumed{tidegate::checkpoint_manifest{}};
};

}  // namespace

TEST_CASE_METHOD(output_rig, "an output file is mended, whatever a crash left of a commit") {
    CHECK_THROWS_WITH(tidegate::output_file(path), Contains("another job is writing it"));
    const std::string zeros(3, '\0');  // after a loss of power
    for (const std::string& left : {""s, "tw"s, "two,"s, "t" + zeros}) {
        reopen("one," + left).check(second, resumed);
        output->commit(second);
        output->commit(second);
        append("3");
        CHECK(contents() == "one,two,3");
    }
    reopen("on").commit(first);
    CHECK(contents() == "one,");
    CHECK(kept.empty());
}

TEST_CASE_METHOD(output_rig, "a new job refuses a file that holds data, unless told to overwrite") {
    reopen("earlier work");
    CHECK(test::code_thrown_by([&] { output->check({}, {}); }) == tidegate::errc::already_exists);
    CHECK_THROWS_WITH(output->commit({}), Contains("out.csv' holds 12 bytes"));
    CHECK(contents() == "earlier work");

    reopen("earlier work", true).check({}, {});
    CHECK(contents() == "earlier work");
    output->commit({});
    CHECK(contents().empty());
}

TEST_CASE_METHOD(output_rig,
                 "a file that the checkpoints did not write is refused and left alone") {
    const bool overwrite = GENERATE(false, true);  // which is for new jobs alone
    const auto check_refused = [&](const std::string& other, const auto& call) {
        reopen(other, overwrite);
        CHECK(test::code_thrown_by(call) == tidegate::errc::incompatible);
        CHECK(contents() == other);
    };
    for (const std::string other : {"", "one", "somebody else's work"}) {
        check_refused(other, [&] { output->check(second, resumed); });
        check_refused(other, [&] { output->commit(second); });
    }
    for (const std::string other : {"x", "somebody else's work"}) {
        check_refused(other, [&] { output->check(first, resumed); });
        check_refused(other, [&] { output->commit(first); });
        check_refused(other, [&] { output->check(nothing, resumed); });
    }
    CHECK(directory.entries() == std::set<std::string>{"out.csv"});
}

TEST_CASE_METHOD(output_rig, "a mistyped name is refused from the first checkpoint on") {
    const tidegate::output_file mistyped(directory / "uot.csv");
    CHECK_THROWS_WITH(mistyped.check(first, resumed), Contains("so far is in '" + path + "'"));
    CHECK_THROWS_WITH(mistyped.check(second, resumed), Contains("it has only 0"));
    disk.remove(path);  // the first checkpoint has all the bytes, so nothing is lost
    CHECK_NOTHROW(mistyped.check(first, resumed));
}

TEST_CASE_METHOD(output_rig, "bytes beyond a checkpoint stay while the job writes them again") {
    reopen("one,two,three,a note").commit(first);
    for (const std::string again : {"two,", "", "three,"}) {
        append(again);
        CHECK(contents() == "one,two,three,a note");
    }
    REQUIRE(kept.size() == 1);
    CHECK((kept[0].path == path && kept[0].size == 16));
    CHECK(directory.entries() == std::set<std::string>{"out.csv"});
}

TEST_CASE_METHOD(output_rig, "bytes that are in the job's way move to a file as private as it") {
    const std::string long_note(300'000, 'n');
    reopen("one,two,three," + long_note).commit(first);
    std::filesystem::permissions(path, std::filesystem::perms(0600));
    append("two,");
    append("thirteen,");
    CHECK(contents() == "one,two,thirteen,");
    CHECK(tidegate::read_file(disk, kept.at(1).path) == "three," + long_note);
    CHECK_THAT(kept[1].message, Contains(path + ".kept-1"));
    CHECK(std::filesystem::status(kept[1].path).permissions() == std::filesystem::perms(0600));

    std::ofstream(path, std::ios::app) << "added while it runs";
    append("four,");
    CHECK(contents() == "one,two,thirteen,four,");
    CHECK(tidegate::read_file(disk, path + ".kept-2") == "added while it runs");
}

TEST_CASE_METHOD(output_rig, "a fall-back to before the first output keeps that output") {
    reopen("one,").check(nothing, {resumed.checkpoint, {{"the newest", "is damaged"}}});
    output->commit(nothing);
    CHECK(contents().empty());
    CHECK(tidegate::read_file(disk, kept.at(0).path) == "one,");
}

TEST_CASE_METHOD(output_rig, "with no observer, kept bytes are reported to the hook") {
    const test::unread_failures unread;
    output.reset();
    tidegate::output_file(path).commit(first);
    CHECK_THAT(unread.texts().at(0), Contains("the last 4 bytes of '" + path + "'"));
}

TEST_CASE("an output file that was never committed to is not left behind") {
    const test::local_directory directory;
    (void)tidegate::output_file(directory / "mistyped.csv");
    tidegate::output_file(directory / "empty.csv").commit({});
    (void)tidegate::output_file(directory / "empty.csv");
    CHECK(directory.entries() == std::set<std::string>{"empty.csv"});
}

TEST_CASE("output to a file that has been removed does not pass for written") {
    const test::local_directory directory;
    const tidegate::output_file output(directory / "out.csv");
    tidegate::local_file_system{}.remove(directory / "out.csv");
    CHECK_THROWS_WITH(output.commit(output.prepare("lost")), Contains("it has been removed"));
}

TEST_CASE("an output that cannot be cut is refused") {
    CHECK_THROWS_WITH(tidegate::output_file("/dev/null"), Contains("not a regular file"));
}
