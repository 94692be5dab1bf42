// What a memory_file_system forgets with the power, and what a copy promises to keep.
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/files.hpp>

#include "support/catch.hpp"
#include "support/real_disk.hpp"

namespace {

using namespace tidegate;
using file_texts = std::map<std::string, std::string>;

file_texts texts_under(const any_file_system& files, const std::string& root = "") {
    file_texts found;
    for (const file_info& each : files.list(root)) {
        found[each.path.substr(root.size())] = read_file(files, each.path);
    }
    return found;
}

struct copies {
    copies(power::site place, std::vector<any_file_copier> with)
        : at(std::move(place)), copiers(std::move(with)) {
        for (const char* name : {"in/a", "in/b", "out/a"}) {
            write_file(at.files, at.root + name, name, {.sync = true});
        }
    }

    void run() {
        const inline_executor io;
        const std::vector<copy_request> requests{{at.root + "in/a", at.root + "out/a"},
                                                 {at.root + "in/b", at.root + "out/deep/b"}};
        const copy_report report = copy_files(io, at.files, requests,
                                              {.copiers = copiers, .overwrite = true, .sync = true})
                                       .get();
        if (report.outcomes()[0]) promised["out/a"] = "in/a";
        if (report.outcomes()[1]) promised["out/deep/b"] = "in/b";
        report.throw_if_failed();

        const std::string saved = "state-" + std::to_string(++uploads) + "/b";
        upload_state(io, at.files, {{at.root + "in/b", at.root + saved}}, {.copiers = copiers}, 0)
            .get();
        promised[saved] = "in/b";
    }

    void check() const {
        file_texts found = texts_under(at.files, at.root);
        for (const auto& [name, text] : found) {
            power::insist(text == name || text == "in/" + name.substr(name.size() - 1),
                          name + " is whole or untouched");
        }
        power::insist(found.contains("out/a"), "a file that is replaced is never missing");
        for (const auto& [name, text] : promised) {
            power::insist(found[name] == text, name + " is there once it counts as copied");
        }
    }

    power::site at;
    std::vector<any_file_copier> copiers;
    file_texts promised;
    int uploads = 0;
};

TEST_CASE("a loss of power keeps a name once its directory is synced, and bytes once their file is",
          "[power]") {
    const memory_file_system disk{{.can_lose_power = true}};
    for (const char* name : {"a/removed", "a/replaced", "b/removed", "c/old/removed", "top"}) {
        write_file(disk, name, "old", {.sync = true});
    }
    for (const char* name : {"a/removed", "b/removed", "c/old/removed"}) disk.remove(name);
    write_file(disk, "a/replaced", "new", {.overwrite = true});
    write_file(disk, "a/new", "new");
    write_file(disk, "a/below/synced", "new", {.sync = true});
    write_file(disk, "b/empty", "new");
    write_file(disk, "b/below/new", "new");
    disk.sync_directory("b");
    disk.remove_empty_directories("c", [](std::string_view name) { return name == "old"; });
    disk.sync_directory("c/");

    disk.lose_power();
    const file_texts left{{"a/below/synced", "new"},
                          {"a/removed", "old"},
                          {"a/replaced", "old"},
                          {"b/empty", ""},
                          {"top", "old"}};
    CHECK(texts_under(disk) == left);
    disk.lose_power(1);
    CHECK(texts_under(disk) == left);
    CHECK(test::code_thrown_by([] { memory_file_system().lose_power(); }) == errc::no_state);
}

TEST_CASE("a commit whose sync fails leaves a file that shows and is not safe", "[power]") {
    const memory_file_system disk{{.can_lose_power = true}};
    disk.set_fault([](file_step step, const std::string& path) {
        if (step == file_step::sync) throw error(errc::io_error, path);
    });
    CHECK_THROWS_WITH(write_file(disk, "d/a", "1", {.sync = true}), Contains("d/"));
    CHECK(texts_under(disk) == file_texts{{"d/a", "1"}});
    disk.lose_power();
    CHECK(texts_under(disk).empty());
}

TEST_CASE("a seed keeps any part of what was not synced, and always the same", "[power]") {
    const auto left_by = [](std::uint64_t seed) {
        const memory_file_system disk{{.can_lose_power = true}};
        write_file(disk, "first", "old", {.sync = true});
        disk.remove("first");
        write_file(disk, "second", "12");
        disk.lose_power(seed);
        return texts_under(disk);
    };
    std::set<file_texts> seen;
    for (std::uint64_t seed = 0; seed < 300; ++seed) seen.insert(left_by(seed));
    std::set<file_texts> possible{{}, {{"first", "old"}}};
    for (const std::string& bytes :
         std::vector<std::string>{"12", "1", "", {'1', '\0'}, {'\0', '\0'}}) {
        possible.insert(file_texts{{"second", bytes}});
        possible.insert(file_texts{{"first", "old"}, {"second", bytes}});
    }
    CHECK(seen == possible);
    CHECK(left_by(7) == left_by(7));
}

TEST_CASE("a synced copy survives a loss of power at any step, and needs each sync", "[power]") {
    auto trial = power::trial_on<power::memory_disk>(
        "a copy", [](power::site at) { return copies(std::move(at), {}); });
    CHECK(trial.wrong_result(400) == "");
    CHECK(trial.has_made({"out/a", "out/deep/b", "state-#/b"}));
    CHECK(trial.spare_syncs() == power::sync_kinds{});
}

TEST_CASE("a local file whose sync fails does not show", "[power]") {
    power::supply from{.chosen = {.fault_at = 0}, .is_counting = true};
    const power::real_disk disk(from);
    const power::site at = disk.place();
    CHECK_THROWS(write_file(at.files, at.root + "a", "1", {.sync = true}));
    CHECK(from.steps == 1);
    CHECK(std::filesystem::is_empty(at.root));
}

TEST_CASE("a copy on a real disk survives a loss of power, by a stream or by the kernel",
          "[power]") {
    const bool streams = GENERATE(true, false);
    auto trial = power::trial_on<power::real_disk>(
        streams ? "a streamed copy on a disk" : "local_copier", [&](power::site at) {
            return copies(std::move(at), streams ? std::vector<any_file_copier>()
                                                 : std::vector<any_file_copier>{local_copier{}});
        });
    CHECK(trial.wrong_result(50) == "");
    CHECK(trial.has_made({"fsync of a file", "fsync of /out/", "fsync of /out/deep/"}));
    if (streams) CHECK(trial.spare_syncs() == power::sync_kinds{});
}

}  // namespace
