// One contract for every file system and retention, and the stored format. MinIO is used only when
// asked for by tag:
//
//     .scripts/with_minio results_tests [minio]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <tidegate/adapters/s3.hpp>

#include "files/local_directory.hpp"
#include "results/fixtures.hpp"
#include "support/catch.hpp"

namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using namespace tidegate;
using namespace test;

bool forgets(const site& at) { return at.retention.keep_for("a") == 0ms; }
bool expires(const site& at) { return at.retention.keep_for("a") == life; }

void check_states(site& at) {
    process one(at);
    CHECK(one.state("a") == "absent");
    CHECK(one.status("a") == "none");
    CHECK(one.dirty().empty());
    CHECK(one.clean("a") == errc::not_found);

    CHECK(one.create("a", "first") == success);
    CHECK(one.create("a", "second") == errc::already_exists);
    CHECK(one.state("a") == "dirty");
    CHECK(one.status("a") == "first");
    CHECK(at.file_names() == names{"a.tg-result"});

    CHECK(one.create("b") == success);
    CHECK(one.clean("a") == success);
    process restarted(at);
    CHECK(restarted.dirty() == names{"b"});
    if (forgets(at)) {
        CHECK(at.file_names() == names{"b.tg-result"});
        CHECK(restarted.state("a") == "absent");
        CHECK(restarted.clean("a") == errc::not_found);
        CHECK(restarted.create("a") == success);
        return;
    }
    const std::string mark = at.get("a.tg-clean");
    at.clock.advance(1h);
    CHECK(restarted.clean("a") == success);
    CHECK(at.get("a.tg-clean") == mark);
    CHECK(restarted.create("a", "third") == errc::already_exists);
    CHECK(restarted.state("a") == "clean");
    CHECK(restarted.status("a") == "first");
    CHECK(restarted.store.read("a").get()->clean);
}

void check_expiry(site& at) {
    process one(at);
    one.create("old");
    one.create("owed");
    at.clock.advance(2 * life);  // time spent dirty does not count
    one.clean("old");
    at.clock.advance(life - 1ms);
    CHECK(one.sweep().removed == 0);
    at.clock.advance(1ms);
    const sweep_report swept = one.sweep();
    CHECK((swept.finished && swept.failed.empty()));
    CHECK(swept.removed == (expires(at) ? 1 : 0));
    CHECK(one.dirty() == names{"owed"});
    const bool is_free = forgets(at) || expires(at);
    CHECK(at.file_names().size() == (is_free ? 1 : 3));
    CHECK(!one.create("old") == is_free);
}

void check_odd_ids(site& at) {
    names ids{".",   "..",       "a/b",        "../up",       "/",           "job",
              "Job", "%4aob",    "%",          "\xff\xfe",    "caf\xc3\xa9", "a\0b"s,
              " \n", "s3://b/k", "x.tg-clean", "x.tg-result", "0.tg-sweep",  "x"};
    ids.insert(ids.end(),
               {std::string(240, 'x'), std::string(80, 'X'), ".tidegate-0123456789abcdef.tmp"});
    std::ranges::sort(ids);
    process one(at);
    for (const std::string& id : ids) CHECK(one.create(id, id) == success);
    CHECK(one.dirty() == ids);
    for (const std::string& name : at.file_names()) {
        CHECK(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789%-_.") == name.npos);
    }
    for (const std::string& id : ids) CHECK((one.status(id) == id && !one.clean(id)));
    CHECK(one.dirty().empty());

    for (const std::string& id : {""s, std::string(241, 'x'), std::string(81, 'X')}) {
        CHECK(one.create(id) == errc::invalid_argument);
        CHECK(code_of(one.store.has_any(id)) == errc::invalid_argument);
    }
}

void check_damage(site& at) {
    process one(at);
    for (const char* id : {"a", "cut", "z"}) one.create(id);
    at.put("cut.tg-result", "");
    at.put("copy.tg-result", at.get("a.tg-result"));
    CHECK(one.dirty() == names{"a", "z", "copy!", "cut!"});
    CHECK_THAT(describe(one.store.list_dirty().get().failed.at(1).failure),
               Contains(at / "cut.tg-result"));
    for (const char* id : {"copy", "cut"}) {
        CHECK(code_of(one.store.read(id)) == errc::damaged);
        CHECK(one.clean(id) == errc::damaged);
        CHECK(one.create(id) == errc::already_exists);
        CHECK(one.state(id) == "dirty");
    }
}

void check_foreign_files(site& at) {
    const names foreign{".tg-result",      "%41.TG-RESULT", "%4A.tg-result",
                        "%61.tg-clean",    "00.tg-sweep",   "1.tg-sweep",
                        "README.tg-clean", "a.json",        "b/a.tg-result"};
    for (const std::string& name : foreign) at.put(name, "not ours");
    process one(at);
    one.create("a");
    CHECK(one.dirty() == names{"a"});
    one.clean("a");
    at.clock.advance(life);
    at.retention = delete_results{};
    const sweep_report swept = process(at).sweep();
    CHECK((swept.finished && swept.failed.empty()));
    CHECK_THAT(at.file_names(), UnorderedEquals(foreign));
}

void check_racing_processes(site& at) {
    constexpr std::size_t ids = 12;
    std::array<std::array<std::error_code, ids>, 3> answers;
    {
        std::vector<std::jthread> racers;
        racers.reserve(answers.size());
        for (std::size_t who = 0; who < answers.size(); ++who) {
            racers.emplace_back([&, who] {
                process mine(at);
                for (std::size_t i = 0; i < ids; ++i) {
                    answers[who][i] = mine.create(std::to_string(i), std::to_string(who));
                    if (!forgets(at)) mine.clean(std::to_string(i));
                }
            });
        }
    }
    process judge(at);
    for (std::size_t i = 0; i < ids; ++i) {
        const std::size_t winner = std::stoul(judge.status(std::to_string(i)));
        for (std::size_t who = 0; who < answers.size(); ++who) {
            CHECK(answers[who][i] == (who == winner ? success : errc::already_exists));
        }
    }
}

void check_contract(const any_file_system& files, const std::string& root) {
    int count = 0;
    for (const named_retention& retention : every_retention()) {
        INFO(retention.name);
        for (const auto check : {check_states, check_expiry, check_odd_ids, check_damage,
                                 check_foreign_files, check_racing_processes}) {
            site at{files, root + '/' + std::to_string(++count), retention.policy};
            check(at);
        }
    }
}

TEST_CASE("the contract holds in memory", "[results]") {
    check_contract(memory_file_system{}, "root");
}

TEST_CASE("the contract holds on a local disk", "[results]") {
    check_contract(local_file_system{}, local_directory().path());
}

TEST_CASE("the contract holds on S3", "[.][minio]") {
    const char* endpoint = std::getenv("AWS_ENDPOINT_URL");
    REQUIRE_THAT(endpoint ? endpoint : "", StartsWith("http://127.0.0.1:"));
    check_contract(s3_file_system({.endpoint = endpoint}), "s3://tidegate-test/results");
}

TEST_CASE("a store may be moved, and its directory spelt in any way", "[results]") {
    const local_directory root;
    process before({local_file_system{}, root / "before"});
    before.create("clean");
    before.clean("clean");
    before.create("dirty");
    std::filesystem::rename(root / "before", root / "after");
    std::filesystem::create_symlink("after", root / "link");
    for (const std::string& name :
         {root / "after/", root / "/after//", root / "after/../after/.", root / "link",
          std::filesystem::relative(root / "after").string()}) {
        process after({local_file_system{}, name});
        CHECK(after.dirty() == names{"dirty"});
        CHECK(after.create("clean") == errc::already_exists);
    }
}

TEST_CASE("a directory that cannot be made does not pass for a duplicate", "[results]") {
    const local_directory root;
    write_file(local_file_system{}, root / "file", "");
    std::filesystem::create_symlink("nowhere", root / "link");
    CHECK(process({local_file_system{}, root / "file"}).create("a") == errc::invalid_argument);
    CHECK(process({local_file_system{}, root / "link"}).create("a") == errc::io_error);
}

TEST_CASE("the golden entry is read, and is what is written today", "[results]") {
    const outcome failed{"failed", 1500, "out of memory", {"rows=7", ""}};
    const site golden{local_file_system{}, TIDEGATE_TEST_DIR "/results/golden"};
    const auto entry = process(golden).store.read("Job/7").get();
    CHECK((entry && entry->id == "Job/7" && entry->result == failed && entry->clean));

    site today{memory_file_system{}};
    today.clock.advance(1'700'000'000'000ms);
    process one(today);
    one.store.create_dirty("Job/7", failed).get();
    one.clean("Job/7");
    REQUIRE(today.file_names() == golden.file_names());
    for (const std::string& name : today.file_names()) CHECK(today.get(name) == golden.get(name));
}

struct keep_audits {
    // Too many to count in milliseconds.
    static std::chrono::hours keep_for(std::string_view id) {
        return id.starts_with("audit") ? std::chrono::hours::max() : 0h;
    }
};

struct offset_codec {
    std::uint64_t offset = 0;

    void encode(const std::unique_ptr<std::uint64_t>& value, byte_writer& out) const {
        if (!value) throw std::system_error(make_error_code(std::errc::bad_address));
        out.put_number(*value + offset);
    }
    std::unique_ptr<std::uint64_t> decode(byte_reader& in) const {
        return std::make_unique<std::uint64_t>(in.get_number() - offset);
    }
};

struct no_checksum {
    static constexpr std::uint16_t id = 300;
    static std::uint64_t of(std::span<const const_bytes> /*pieces*/, std::uint64_t /*seed*/) {
        return 0;
    }
};

TEST_CASE("the result type, codec, retention and checksum may be the user's", "[results]") {
    const site at{memory_file_system{}};
    manual_executor main;
    result_store<std::unique_ptr<std::uint64_t>, offset_codec> store(
        main, inline_executor{}, at.files, at.directory,
        {.retention = keep_audits{}, .checksum = no_checksum{}}, {.offset = 5});
    CHECK(code_of(store.create_dirty("null", nullptr)) == std::errc::bad_address);
    for (const char* id : {"audit-1", "job-1"}) {
        store.create_dirty(id, std::make_unique<std::uint64_t>(42)).get();
        CHECK(*store.list_dirty().get().entries.at(0).result == 42);
        store.mark_clean(id).get();
    }
    CHECK(at.file_names() == names{"audit-1.tg-clean", "audit-1.tg-result"});
    CHECK(code_of(process(at).store.read("audit-1")) == errc::incompatible);
    CHECK(expire_results(std::chrono::seconds::max()).keep_for("a") == keep_results::keep_for("a"));
}

}  // namespace
