#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tidegate/files/local_file_system.hpp>

#include "checkpoint_store/fixture.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

tidegate::recovery_point latest_in(const tidegate::any_file_system& files,
                                   const std::string& directory = "job") {
    return tidegate::checkpoint_store(tidegate::inline_executor{}, files, directory).latest().get();
}

void overwrite(const tidegate::any_file_system& files, const std::string& path,
               const std::string& bytes) {
    tidegate::write_file(files, path, bytes, {.overwrite = true});
}

tidegate::checkpoint_manifest golden_checkpoint(const std::string& directory) {
    const std::string file = directory + "/state-000000000001/7";
    return {.id = 7,
            .settings = {{"window", "1h"}},
            .sources = {{"rows", "300"}},
            .states = {{"sums",
                        "all groups",
                        {tidegate::whole_file{file, 1}, tidegate::file_range{"elsewhere", 5, 6},
                         tidegate::inline_bytes{{std::byte{0}, std::byte{255}}}}}},
            .outputs = {{"csv", 1000, "a,b\n", 42}}};
}

struct sum_of_bytes {
    static constexpr std::uint16_t id = 300;

    static std::uint64_t of(std::span<const tidegate::const_bytes> pieces, std::uint64_t seed) {
        for (const tidegate::const_bytes piece : pieces) {
            for (const std::byte each : piece) seed += std::to_integer<std::uint64_t>(each);
        }
        return seed;
    }
};

}  // namespace

TEST_CASE("a store of format 1 opens wherever it has been moved, and gains an id") {
    const std::string golden = TIDEGATE_TEST_DIR "/checkpoint_store/golden-1";
    const tidegate::local_file_system disk;
    CHECK(latest_in(disk, golden).checkpoint == golden_checkpoint(golden));
    CHECK(latest_in(disk, golden).store_id.empty());

    const tidegate::memory_file_system files;
    for (const tidegate::file_info& file : disk.list(golden)) {
        overwrite(files, "job" + file.path.substr(golden.size()), read_file(disk, file.path));
    }
    tidegate::checkpoint_store store(tidegate::inline_executor{}, files, "job");
    const tidegate::recovery_point from = store.take_over({{"window", "1h"}}).get();
    CHECK(from.checkpoint == golden_checkpoint("job"));
    CHECK(store.publish({.id = 8}).get() == test::ids{7, 8});
    CHECK((from.store_id.size() == 16 && latest_in(files).store_id == from.store_id));
}

TEST_CASE("a store of format 2 opens, and is what is written today") {
    const std::string golden = TIDEGATE_TEST_DIR "/checkpoint_store/golden-2";
    const tidegate::local_file_system disk;
    const auto with_shapes = [](tidegate::checkpoint_manifest checkpoint) {
        checkpoint.shapes = {{"key", "string"}, {"state", "int64"}};
        return checkpoint;
    };
    CHECK(latest_in(disk, golden).checkpoint == with_shapes(golden_checkpoint(golden)));

    // A writer takes the store's id from the claim before its own.
    const tidegate::memory_file_system files;
    overwrite(files, test::manifest(1), read_file(disk, golden + "/manifest-000000000001"));
    test::writer job(files);
    overwrite(files, "job/state-000000000001/7", "7");
    job.store.publish(with_shapes(golden_checkpoint("job"))).get();
    CHECK(tidegate::read_file(files, test::manifest(3)) ==
          tidegate::read_file(disk, golden + "/manifest-000000000003"));
}

TEST_CASE(
    "any cut or changed byte of the newest manifest is reported, and the one before is used") {
    const tidegate::memory_file_system files;
    test::writer job(files);
    job.publish(1);
    job.publish(2);
    const std::string newest = test::manifest(3);
    const std::string whole = tidegate::read_file(files, newest);

    std::vector<std::string> damaged{whole + '\n', tidegate::read_file(files, test::manifest(2))};
    for (std::size_t at = 0; at < whole.size(); ++at) {
        damaged.push_back(whole.substr(0, at));
        if (at != 8 && at != 9) damaged.emplace_back(whole)[at] ^= 0x40;  // those are the version
    }
    for (const std::string& bytes : damaged) {
        overwrite(files, newest, bytes);
        const auto found = latest_in(files);
        REQUIRE(found.checkpoint->id == 1);
        REQUIRE(found.damaged.at(0).path == newest);
        REQUIRE_THAT(found.damaged[0].cause, Contains(newest + "' is damaged at offset"));
    }

    SECTION("once a writer has resumed from the older one, the newer one stays dead") {
        CHECK(test::writer(files).resumed() == 1);
        overwrite(files, newest, whole);
        test::writer next(files);
        CHECK(next.resumed() == 1);
        CHECK(next.publish(2) == test::ids{1, 2});
    }
    SECTION("but a later release's manifest is never passed over") {
        overwrite(files, newest, std::string(whole).replace(8, 1, "\x03"));
        CHECK(test::code_thrown_by([&] { return latest_in(files); }) ==
              tidegate::errc::newer_format);
    }
}

TEST_CASE("a checkpoint whose file is cut or missing is not whole") {
    const tidegate::memory_file_system files;
    test::writer job(files);
    job.publish(1);
    job.publish(22);
    const std::string path = job.found.state_directory + "/22";
    overwrite(files, path, "2");
    CHECK_THAT(latest_in(files).damaged.at(0).cause, Contains(path + "' is cut short"));
    files.remove(path);
    CHECK(latest_in(files).checkpoint->id == 1);
}

TEST_CASE("the fall back is to the checkpoint before, and not to a fenced writer's late one") {
    const tidegate::memory_file_system files;
    test::writer old(files);
    old.publish(1);
    std::optional<test::writer> rival;
    files.set_fault([&](tidegate::file_step step, const std::string& /*path*/) {
        if (step != tidegate::file_step::commit) return;
        files.set_fault({});
        rival.emplace(files).publish(2);
    });
    CHECK(test::code_of(old.store.publish({.id = 7})) == tidegate::errc::fenced);
    files.remove(rival->found.state_directory + "/2");
    CHECK(latest_in(files).checkpoint->id == 1);
}

TEST_CASE("a store with no whole checkpoint never passes for an empty one") {
    const tidegate::memory_file_system files;
    test::writer(files).publish(1);
    std::string named = test::manifest(2);
    SECTION("damaged") { overwrite(files, named, ""); }
    SECTION("removed after a writer resumed from it") {
        const test::writer second(files);
        files.remove(named);
    }
    SECTION("all manifests removed") {
        files.remove(named);
        named = "manifests are missing";
    }
    const auto before = test::paths_in(files);
    CHECK_THROWS_WITH(test::writer(files), Contains("is whole") && Contains(named));
    CHECK(test::paths_in(files) == before);
}

TEST_CASE("a store reads what a user's checksum guards, and tells it from damage") {
    const tidegate::memory_file_system files;
    test::writer(files, "job", {.checksum = sum_of_bytes{}}).publish(1);
    CHECK(test::writer(files, "job", {.checksum = sum_of_bytes{}}).resumed() == 1);
    CHECK(test::code_thrown_by([&] { return latest_in(files); }) == tidegate::errc::incompatible);
}
