// What is synced, and what becomes of the files of writers that were killed.
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>

#include <tidegate/files.hpp>

#include "files/disk_rig.hpp"
#include "files/spied_files.hpp"
#include "support/catch.hpp"
#include "support/child_process.hpp"

namespace {

using namespace tidegate;
using test::disk_rig;

constexpr auto with_hidden_name = detail::temporary_file::naming::always;

TEST_CASE("upload_state syncs unless told not to, and other copies only when told", "[sync]") {
    const test::spied_files files;
    write_file(files.memory, "a", "state");
    const inline_executor io;
    upload_state(io, files, {{"a", "default"}}, {}, 0).get();
    upload_state(io, files, {{"a", "with options"}}, {.concurrency = 1}, 0).get();
    upload_state(io, files, {{"a", "unsynced"}}, {.sync = false}, 0).get();
    copy_files(io, files, {{"a", "copy"}}).get().throw_if_failed();
    copy_files(io, files, {{"a", "synced copy"}}, {.sync = true}).get().throw_if_failed();
    CHECK(*files.synced == std::vector<std::string>{"default", "with options", "synced copy"});
}

TEST_CASE("a mount table passes on the sync of a directory", "[sync]") {
    const test::spied_files files;
    mount_table table{local_file_system{}};
    table.mount("spy://", files);
    any_file_system(table).sync_directory("spy://d");
    CHECK(*files.synced == std::vector<std::string>{"spy://d"});
    const test::local_directory directory;
    CHECK_NOTHROW(table.sync_directory(directory / "missing"));
}

TEST_CASE("a directory counts as synced only while it cannot have changed", "[sync]") {
    detail::synced_directories synced;
    struct stat directory {};
    directory.st_ctim.tv_sec = 100;
    synced.insert(directory, 101);
    CHECK_FALSE(synced.contains(directory));
    synced.insert(directory, 110);
    CHECK(synced.contains(directory));
    ++directory.st_ctim.tv_nsec;
    CHECK_FALSE(synced.contains(directory));
}

TEST_CASE_METHOD(disk_rig, "a killed writer's hidden file is removed, and a live one's is not",
                 "[leftovers]") {
    CHECK(test::in_child_process([&] {
              const detail::temporary_file file(at("killed"), {}, with_hidden_name);
              std::abort();
          }).aborted);
    const std::set<std::string> leftover = directory.entries();
    REQUIRE(leftover.size() == 1);

    SECTION("by a listing") {
        CHECK(files.list(directory.path()).empty());
        CHECK(directory.entries().empty());
    }
    SECTION("by the next writer") {
        detail::temporary_file live(at("live"), {}, with_hidden_name);
        CHECK_FALSE(directory.entries().contains(*leftover.begin()));
        CHECK(files.list(directory.path()).empty());
        live.commit();
        CHECK(directory.entries() == std::set<std::string>{"live"});
    }
}

TEST_CASE_METHOD(disk_rig, "a hidden file from another machine is left alone for a day",
                 "[leftovers]") {
    const std::string path = at(".tidegate-0123456789abcdef.tmp");
    std::ofstream(path) << "half";
    const auto is_kept_at_age = [&](std::chrono::hours age) {
        std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now() - age);
        CHECK(files.list(directory.path()).empty());
        return std::filesystem::exists(path);
    };
    CHECK(is_kept_at_age(std::chrono::hours(23)));
    CHECK_FALSE(is_kept_at_age(std::chrono::hours(25)));
}

TEST_CASE_METHOD(disk_rig, "a link that NFS makes and then reports as existing is no failure",
                 "[local]") {
    put("mine", "1");
    put("theirs", "1");
    const detail::descriptor file = detail::open_descriptor(at("mine").c_str(), O_RDONLY);
    CHECK(detail::add_name(file, at("mine"), at("name")) == 0);
    CHECK(detail::add_name(file, at("mine"), at("name")) == 0);
    CHECK(detail::add_name(file, at("mine"), at("theirs")) == EEXIST);
}

}  // namespace
