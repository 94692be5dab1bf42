// Copies of whole trees: folder markers, odd keys, directories, and files that cannot be copied.
#include <cstddef>
#include <filesystem>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include <sys/stat.h>

#include <tidegate/files.hpp>

#include "files/disk_rig.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using tree_contents = std::map<std::string, std::string>;
using source_list = std::vector<std::string>;

/// Has buckets in memory beside the disk.
struct tree_rig : test::disk_rig {
    tree_rig() { files.mount("s3://", buckets); }

    void fill_bucket(const tree_contents& objects) const {
        for (const auto& [key, body] : objects) write_file(buckets, "s3://old/" + key, body);
    }

    tree_contents contents_under(const std::string& root) const {
        tree_contents found;
        for (const file_info& file : files.list(root)) {
            found[file.path.substr(root.size() + 1)] = read_file(files, file.path);
        }
        return found;
    }

    memory_file_system buckets;
};

source_list not_copied(const tree_report& done) {
    source_list sources;
    for (std::size_t i = 0; i < done.sources.size(); ++i) {
        if (!done.report.outcomes().at(i)) sources.push_back(done.sources[i]);
    }
    return sources;
}

TEST_CASE_METHOD(tree_rig, "a folder marker is skipped, and an empty file is not", "[tree]") {
    fill_bucket({{"empty", ""}, {"logs", ""}, {"logs-old", "0"}, {"logs/mon", "1"}});
    CHECK_FALSE(copy_all("s3://old", at("out")).report.failure());
    CHECK(contents_under(at("out")) ==
          tree_contents{{"empty", ""}, {"logs-old", "0"}, {"logs/mon", "1"}});
}

TEST_CASE_METHOD(tree_rig, "between buckets every key arrives unchanged", "[tree]") {
    const tree_contents odd{{"/first", "1"}, {"a//b", "2"}, {"a/../b", "3"},  {"b", "4"},
                            {"./b", "5"},    {"logs", ""},  {"logs/mon", "6"}};
    fill_bucket(odd);
    CHECK_FALSE(copy_all("s3://old/", "s3://new/d").report.failure());
    CHECK(contents_under("s3://new/d") == odd);
}

TEST_CASE_METHOD(tree_rig, "a key that no local file can have is named, and the rest is copied",
                 "[tree]") {
    const std::string too_long(300, 'n');
    fill_bucket({{"../escape", "1"},
                 {"a//b", "2"},
                 {"a/b", "3"},
                 {"data", "4"},
                 {"data/x", "5"},
                 {too_long, "6"},
                 {"z", "7"}});
    const tree_report done = copy_all("s3://old", at("out"));
    CHECK(error_code_of(done.report.failure()) == errc::invalid_argument);
    CHECK_THAT(not_copied(done), Catch::Matchers::UnorderedEquals(
                                     source_list{"s3://old/../escape", "s3://old/a//b",
                                                 "s3://old/data", "s3://old/" + too_long}));
    CHECK(contents_under(directory.path()) ==
          tree_contents{{"out/a/b", "3"}, {"out/data/x", "5"}, {"out/z", "7"}});
}

TEST_CASE_METHOD(tree_rig, "a FIFO, a broken link and a loop do not stop a tree", "[tree]") {
    use_local_copier(GENERATE(false, true));
    put("in/z", "1");
    link("none", "in/broken");
    link("in", "in/loop");
    REQUIRE(::mkfifo(at("in/fifo").c_str(), 0600) == 0);
    CHECK(not_copied(copy_all(at("in"), at("out"))) ==
          source_list{at("in/broken"), at("in/fifo"), at("in/loop")});
    CHECK(contents_under(at("out")) == tree_contents{{"z", "1"}});
}

TEST_CASE_METHOD(tree_rig, "a tree is not written through a link in its destination", "[tree]") {
    fill_bucket({{"d/a", "new"}, {"z", "1"}});
    put("elsewhere/a", "old");
    put("out/z", "0");
    link("elsewhere", "out/d");
    link("out", "root");
    CHECK(not_copied(copy_all("s3://old", at("root"))) == source_list{"s3://old/d/a"});
    CHECK(get("elsewhere/a") == "old");
    CHECK(get("out/z") == "1");
}

TEST_CASE_METHOD(tree_rig, "a source that cannot be copied is not overwritten either", "[tree]") {
    put("s/l/a", "outer");
    put("s/s/l/a", "inner");
    link("none", "l");
    CHECK(test::code_thrown_by([&] { copy_all(at("s"), directory.path()); }) ==
          errc::invalid_argument);
    CHECK(get("s/l/a") == "outer");
}

TEST_CASE_METHOD(tree_rig, "new directories get their sources' modes before any file", "[tree]") {
    const std::map<std::string, mode_t> modes{{"", 0750}, {"/keys", 0700}, {"/keys/fixed", 0555}};
    put("in/keys/fixed/a", "1");
    for (const auto& [name, mode] : modes) set_mode("in" + name, mode);
    mode_t at_first_byte = 0;
    options.copiers = {local_copier([&](auto... range) {
        at_first_byte = mode_of("above/out/keys");
        return detail::copy_range(range...);
    })};
    CHECK_FALSE(copy_all(at("in"), at("above/out")).report.failure());
    CHECK(at_first_byte == 0700);
    for (const auto& [name, mode] : modes) CHECK(mode_of("above/out" + name) == mode);
    CHECK(mode_of("above") == 0755);
    for (const char* name : {"in/keys/fixed", "above/out/keys/fixed"}) set_mode(name, 0700);
}

TEST_CASE_METHOD(tree_rig, "a tree with a read-only directory can be copied again", "[tree]") {
    put("in/a", "new");
    put("out/a", "old");
    for (const char* name : {"in", "out"}) set_mode(name, 0555);
    mode_t during_copy = 0;
    options.copiers = {local_copier([&](auto... range) {
        during_copy = mode_of("out");
        return detail::copy_range(range...);
    })};
    CHECK_FALSE(copy_all(at("in"), at("out")).report.failure());
    CHECK(during_copy == 0755);
    CHECK(mode_of("out") == 0555);
    for (const char* name : {"in", "out"}) set_mode(name, 0700);
}

TEST_CASE_METHOD(tree_rig, "a tree gives up on a store that fails file after file", "[tree]") {
    for (int i = 0; i < 100; ++i) fill_bucket({{std::to_string(i), "x"}});
    const errc code = GENERATE(errc::io_error, errc::permission_denied);
    std::size_t tries = 0;
    buckets.set_fault([&](file_step step, const std::string&) {
        if (step != file_step::open) return;
        ++tries;
        throw error(code, "refused");
    });
    CHECK(error_code_of(copy_all("s3://old", at("out")).report.failure()) == code);
    CHECK(tries == (code == errc::io_error ? copy_options::max_io_errors_in_a_row : 100));
}

TEST_CASE_METHOD(tree_rig, "a tree that is not there is an error, and an empty one is not",
                 "[tree]") {
    for (const std::string& from : {at("none"), std::string("s3://old/none")}) {
        CHECK(test::code_thrown_by([&] { copy_all(from, at("out")); }) == errc::not_found);
    }
    CHECK_FALSE(copy_all(directory.path(), "s3://new").report.failure());
}

TEST_CASE_METHOD(tree_rig, "a mistyped address is not taken for a local path", "[tree]") {
    put("in/a", "1");
    for (const std::string slip : {"s3:/bucket", "s3:bucket", "s3//bucket", "gs:/bucket"}) {
        CAPTURE(slip);
        REQUIRE_FALSE(is_local_path(slip));
        CHECK_THROWS_WITH(copy_all(at("in"), slip), Contains("s3://bucket/prefix"));
        CHECK_THROWS_WITH(local_file_system{}.create(slip + "/a"), Contains("'./" + slip));
        CHECK_THROWS_WITH(files.list(slip), Contains("mistyped"));
    }
    for (const char* path : {"./s3:/bucket", "s3", "s3/bucket", "12:30/a", "a/b:/c", "/s3:/b"}) {
        CHECK(is_local_path(path));
    }
}

}  // namespace
