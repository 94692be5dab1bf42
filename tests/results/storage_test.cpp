// What a result store demands of its file system: a create that only one writer wins.
#include <chrono>
#include <string>

#include "files/spied_files.hpp"
#include "results/fixtures.hpp"
#include "support/catch.hpp"

namespace {

using namespace tidegate;
using namespace test;

TEST_CASE("a file system that ignores create-if-absent is refused before it loses a result",
          "[results]") {
    const spied_files careless{.always_overwrites = true};
    CHECK(process(site{careless.memory}).create("a", "first") == success);
    const site at{careless};
    process one(at);
    CHECK(one.create("a", "second") == errc::incompatible);
    CHECK_THROWS_WITH(one.store.create_dirty("b", {"finished"}).get(), Contains("If-None-Match"));
    CHECK(code_of(one.store.sweep()) == errc::incompatible);
    CHECK(one.status("a") == "first");
    CHECK(at.file_names() == names{"a.tg-result"});
}

TEST_CASE("a store probes until it has an answer, and then no more", "[results]") {
    const spied_files files;
    const site at{files};
    process one(at);
    int commits = 0;
    files.memory.set_fault([&](file_step step, const std::string& path) {
        if (step != file_step::commit || !path.ends_with(".tg-probe")) return;
        if (++commits == 2) throw error(errc::io_error, "no answer");
    });
    CHECK(one.create("a") == errc::io_error);
    CHECK(one.create("a") == success);
    CHECK(one.create("b") == success);
    CHECK(commits == 4);
    CHECK(at.file_names() == names{"a.tg-result", "b.tg-result"});
}

TEST_CASE("a store that may not remove files still takes results", "[results]") {
    const spied_files files;
    files.memory.set_fault([](file_step step, const std::string&) {
        if (step == file_step::remove) throw error(errc::permission_denied, "denied");
    });
    CHECK(process(site{files}).create("a") == success);
}

TEST_CASE("a sweep removes the file of a probe that was killed long ago", "[results]") {
    site at{memory_file_system{}};
    for (const char* name : {"0-0123456789abcdef.tg-probe", "0-mine.tg-probe"}) at.put(name, "1");
    process one(at);
    one.sweep();
    CHECK(at.file_names().size() == 2);
    at.clock.advance(std::chrono::minutes(10));
    one.sweep();
    CHECK(at.file_names() == names{"0-mine.tg-probe"});
}

}  // namespace
