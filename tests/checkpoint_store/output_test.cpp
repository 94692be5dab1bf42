#include <optional>
#include <string>

#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_file_system.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

static_assert(tidegate::committed_output<tidegate::output_file>);
static_assert(tidegate::committed_output<tidegate::memory_output>);

TEST_CASE("an output file ends with the last commit, whatever a crash left after it") {
    const tidegate::local_file_system disk;
    const test::local_directory directory;
    const std::string path = directory / "out.csv";
    tidegate::write_file(disk, path, "from an earlier job");

    std::optional<tidegate::output_file> output(path);
    output->commit({});
    output->commit(output->prepare("one,"));
    const tidegate::pending_output second = output->prepare("two,");
    CHECK(tidegate::read_file(disk, path) == "one,");
    CHECK_THROWS_WITH(tidegate::output_file(path), Contains("another job is writing it"));
    output.reset();

    SECTION("it is mended") {
        const std::string left = GENERATE("one,", "one,tw", "one,two,", "one,two,three");
        tidegate::write_file(disk, path, left, {.overwrite = true});
        output.emplace(path);
        output->commit(second);
        output->commit(second);
        output->commit(output->prepare("3"));
        CHECK(tidegate::read_file(disk, path) == "one,two,3");
    }
    SECTION("a file that the checkpoints did not write is refused and left alone") {
        const std::string other = GENERATE("", "one", "somebody else's work");
        tidegate::write_file(disk, path, other, {.overwrite = true});
        CHECK(test::code_thrown_by([&] { tidegate::output_file(path).commit(second); }) ==
              tidegate::errc::incompatible);
        CHECK(tidegate::read_file(disk, path) == other);
    }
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
