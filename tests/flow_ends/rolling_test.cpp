// rolling_files: its parts, its refusals, and exactly-once under a fault at every step of storage.
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/files.hpp>
#include <tidegate/flow.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using tidegate::errc;
using tidegate::pending_output;
using tidegate::rolling_files;
using texts = std::vector<std::string>;

/// Calls `step` before each call to the files, and again after each that changes them.
struct stepped_files {
    struct writer {
        void write(std::span<const tidegate::const_bytes> pieces) {
            step();
            inner.write(pieces);
        }
        void commit() {
            step();
            inner.commit();
            step();
        }

        tidegate::any_file_writer inner;
        std::function<void()> step;
    };

    [[nodiscard]] auto open(const std::string& path, const std::stop_token& /*stop*/) const {
        step();
        return inner.open(path);
    }
    [[nodiscard]] writer create(const std::string& path, const tidegate::write_options& how) const {
        step();
        return {inner.create(path, {.overwrite = how.overwrite}), step};
    }
    [[nodiscard]] auto list(const std::string& path, const std::stop_token& /*stop*/) const {
        step();
        return inner.list(path);
    }
    void remove(const std::string& path) const {
        step();
        inner.remove(path);
        step();
    }
    void sync_directory(const std::string& /*path*/) const { step(); }
    [[nodiscard]] auto storage_of(const std::string& path) const { return inner.storage_of(path); }

    tidegate::any_file_system inner;
    std::function<void()> step;
};

struct part_folder {
    explicit part_folder(bool is_on_disk = false) {
        if (!is_on_disk) return;
        files = tidegate::local_file_system();
        path = disk.emplace() / "out";
    }

    [[nodiscard]] rolling_files open(std::function<void()> step = [] {}) const {
        return {stepped_files{files, std::move(step)}, path, options};
    }

    [[nodiscard]] rolling_files start(const pending_output& first = {}) const {
        rolling_files output = open();
        output.check(first, {});
        output.commit(first);
        return output;
    }

    [[nodiscard]] texts part_paths() const {
        texts paths;
        for (const tidegate::file_info& each : files.list(path)) {
            if (each.path.starts_with(path + "/part-")) paths.push_back(each.path);
        }
        return paths;
    }

    [[nodiscard]] texts parts() const {
        texts all = consumed;
        for (const std::string& each : part_paths()) all.push_back(read_file(files, each));
        return all;
    }

    /// Takes every part that it safely can.
    void consume() {
        texts paths = part_paths();
        if (!disk && !paths.empty()) paths.pop_back();
        for (const std::string& each : paths) {
            consumed.push_back(read_file(files, each));
            files.remove(each);
        }
    }

    [[nodiscard]] std::size_t hidden_files() const {
        return files.list(path + "/.tidegate").size();
    }

    std::optional<test::local_directory> disk;
    tidegate::any_file_system files = tidegate::memory_file_system();
    std::string path = "out";
    tidegate::rolling_options options{.header = "#", .part_bytes = 4};
    texts consumed;
};

pending_output add(const rolling_files& output, std::string bytes) {
    pending_output pending = output.prepare(std::move(bytes));
    output.commit(pending);
    return pending;
}

/// Keeps its place across failures, as a job does in its checkpoints.
struct scripted_job {
    void run(const rolling_files& output) {
        output.commit(published);
        while (next < commits.size()) {
            published = output.prepare(commits[next++]);
            output.commit(published);
        }
        output.flush();
    }

    texts commits{"a,", "b,", "", "cc,dd,", "e,"};
    texts expected{"#a,b,", "#cc,dd,", "#e,"};
    pending_output published{};
    std::size_t next = 0;
};

struct injected_fault : std::runtime_error {
    injected_fault() : std::runtime_error("injected") {}
};

bool fails(const std::function<void()>& work) {
    try {
        work();
        return false;
    } catch (const injected_fault&) {
        return true;
    }
}

}  // namespace

TEST_CASE("a part appears at its size or at a flush, and never splits a commit", "[rolling]") {
    part_folder folder(GENERATE(false, true));
    folder.options.suffix = ".csv";
    const rolling_files output = folder.start();
    output.flush();
    add(output, "a,");
    CHECK(folder.parts().empty());
    add(output, "bb,cc,");
    add(output, "d,");
    CHECK(folder.parts() == texts{"#a,bb,cc,"});
    output.flush();
    output.flush();
    CHECK(folder.parts() == texts{"#a,bb,cc,", "#d,"});
    CHECK(folder.part_paths() ==
          texts{folder.path + "/part-000000000001.csv", folder.path + "/part-000000000002.csv"});
    CHECK(folder.hidden_files() == 1);
}

TEST_CASE("a crash or a failure at any step of storage loses and repeats nothing", "[rolling]") {
    const bool is_on_disk = GENERATE(false, true);
    const bool restarts = GENERATE(false, true);
    int faulty_step = 0;
    for (;; ++faulty_step) {
        CAPTURE(is_on_disk, restarts, faulty_step);
        part_folder folder(is_on_disk);
        scripted_job job;
        const rolling_files output = folder.open([&, steps = std::make_shared<int>()] {
            if ((*steps)++ == faulty_step) throw injected_fault();
        });
        if (!fails([&] { job.run(output); })) break;
        folder.consume();
        job.run(restarts ? folder.open() : output);
        REQUIRE(folder.parts() == job.expected);
        REQUIRE(folder.hidden_files() == 1);
    }
    CHECK(faulty_step > 100);
}

TEST_CASE("without a rename, a part that a crash repeats has its name and bytes", "[rolling]") {
    part_folder folder;
    scripted_job job;
    REQUIRE(fails([&] {
        job.run(folder.open([&] {
            if (!folder.part_paths().empty()) throw injected_fault();
        }));
    }));
    const std::string first = folder.part_paths().at(0);
    if (GENERATE(false, true)) folder.files.remove(first);
    folder.options = {.suffix = ".new", .header = "%"};
    job.run(folder.open());
    CHECK(folder.part_paths().at(0) == first);
    CHECK(folder.parts() == texts{"#a,b,", "%cc,dd,e,"});
}

TEST_CASE("a writer that is overtaken at any step changes nothing afterwards", "[rolling]") {
    const bool is_on_disk = GENERATE(false, true);
    int last_step = 0;
    for (bool is_overtaken = true; is_overtaken; ++last_step) {
        CAPTURE(is_on_disk, last_step);
        const test::unread_failures notes;
        part_folder folder(is_on_disk);
        scripted_job job{.next = 2};
        {
            const rolling_files output = folder.start();
            add(output, "a,");
            job.published = output.prepare("b,");
        }
        int steps = 0;
        const rolling_files fenced = folder.open([&] {
            if (steps++ != last_step) return;
            job.run(folder.open());
            if (is_on_disk) folder.consume();
        });
        fenced.commit(pending_output(job.published));
        fenced.flush();
        is_overtaken = steps > last_step;
        job.run(folder.open());
        REQUIRE(folder.parts() == job.expected);
        REQUIRE(folder.hidden_files() == 1);
    }
    CHECK(last_step > 30);
}

TEST_CASE("a checkpoint may have the offset of a failed one, and more bytes", "[rolling]") {
    part_folder folder;
    const rolling_files output = folder.start();
    add(output, "a,");
    const pending_output failed = output.prepare("b,");
    const pending_output longer = output.prepare("b,c,");
    // The first manifest appeared after all, and a restart may resume from either.
    const test::unread_failures notes;
    const bool longer_is_first = GENERATE(false, true);
    (void)folder.start(longer_is_first ? longer : failed);
    folder.consume();
    const rolling_files restarted = folder.start(longer_is_first ? failed : longer);
    add(restarted, longer_is_first ? "c,d," : "d,");
    restarted.flush();
    CHECK(folder.parts() == (longer_is_first ? texts{"#a,b,c,", "#d,"} : texts{"#a,b,", "#c,d,"}));
}

TEST_CASE("a fall-back skips what the parts have had, unless the job gives other bytes") {
    part_folder folder(true);
    const rolling_files before = folder.start();
    const pending_output older = add(before, "a,");
    for (const char* each : {"b,", "c,d,"}) add(before, each);
    folder.consume();

    const test::unread_failures notes;
    const rolling_files output = folder.start(older);
    REQUIRE(notes.texts().size() == 1);
    CHECK_THAT(notes.texts()[0], Contains("the last 6 bytes"));
    add(output, "b,c,");
    CHECK(test::code_thrown_by([&] { return add(output, "X,e,"); }) == errc::incompatible);
    add(output, "d,e,");
    output.flush();
    CHECK(folder.parts() == texts{"#a,b,", "#c,d,", "#e,"});
}

TEST_CASE("a new job refuses a directory that has had output", "[rolling]") {
    part_folder folder(true);
    SECTION("staged") { add(folder.start(), "a,"); }
    SECTION("consumed") {
        add(folder.start(), "a,b,");
        folder.consume();
    }
    SECTION("by another program") { write_file(folder.files, folder.path + "/part-00000", "x"); }
    const auto before = folder.files.list(folder.path);
    CHECK(test::code_thrown_by([&] { folder.open().check({}, {}); }) == errc::already_exists);
    CHECK(test::code_thrown_by([&] { folder.open().commit({}); }) == errc::already_exists);
    CHECK(folder.files.list(folder.path) == before);
}

TEST_CASE("of two new jobs, the first to write has the directory", "[rolling]") {
    const part_folder folder;
    write_file(folder.files, "out/README", "not in the way");
    const rolling_files one = folder.start();
    const rolling_files other = folder.start();
    add(one, "a,b,");
    CHECK_THROWS_WITH(add(other, "a,b,c,"), Contains("another job's output"));
    CHECK(folder.parts() == texts{"#a,b,"});
}

TEST_CASE("a job refuses a directory that has lost its record", "[rolling]") {
    const part_folder folder(true);
    const rolling_files output = folder.start();
    const pending_output first = add(output, "a,");
    std::filesystem::remove_all(folder.path + "/.tidegate");
    CHECK_THROWS_WITH(output.flush(), Contains("'.tidegate', is not there"));
    CHECK(test::code_thrown_by([&] { folder.open().check(first, {}); }) == errc::incompatible);
    const pending_output second = output.prepare("b,");
    (void)folder.start();
    CHECK_THROWS_WITH(folder.start(second), Contains("wrote 2 bytes of output"));
}

TEST_CASE("a file that has a part's name is kept, and so is the part", "[rolling]") {
    const part_folder folder(GENERATE(false, true));
    const rolling_files output = folder.start();
    add(output, "a,");
    const std::string taken = folder.path + "/part-000000000001";
    const std::string foreign = GENERATE("#b,", "#a,b,", "");
    write_file(folder.files, taken, foreign);
    CHECK_THROWS_WITH(output.flush(), Contains("move it away"));
    CHECK(folder.parts() == texts{foreign});
    folder.files.remove(taken);
    output.flush();
    CHECK(folder.parts() == texts{"#a,"});
}

TEST_CASE("a staged commit that is damaged or missing makes no part", "[rolling]") {
    const part_folder folder(GENERATE(false, true));
    const rolling_files output = folder.start();
    for (const char* each : {"@", "b"}) add(output, each);
    const std::string entry = folder.path + "/.tidegate/000000000002.entry";
    std::string bytes = read_file(folder.files, entry);
    bytes[bytes.rfind('@')] = '!';
    write_file(folder.files, entry, bytes, {.overwrite = true});
    CHECK(test::code_thrown_by([&] { output.flush(); }) == errc::damaged);
    folder.files.remove(entry);
    CHECK(test::code_thrown_by([&] { output.flush(); }) == errc::not_found);
    CHECK(folder.parts().empty());
}

TEST_CASE("an entry under another's number is refused, and nothing is removed", "[rolling]") {
    const part_folder folder;
    const rolling_files output = folder.start();
    add(output, "a,b,");
    const pending_output last = add(output, "c");
    const std::string hidden = folder.path + "/.tidegate/";
    const auto [from, to] = GENERATE(std::pair("000000000003", "000000000005"),
                                     std::pair("000000000004", "18446744073709551615"));
    write_file(folder.files, hidden + to + ".entry",
               read_file(folder.files, hidden + from + ".entry"));
    const auto before = folder.files.list(folder.path);
    CHECK(test::code_thrown_by([&] { folder.open().commit(last); }) == errc::damaged);
    CHECK(folder.files.list(folder.path) == before);
}

TEST_CASE("a directory of version 1 with a sealed part is finished", "[rolling]") {
    const part_folder folder;
    const tidegate::local_file_system disk;
    for (const tidegate::file_info& each : disk.list(TIDEGATE_TEST_DIR "/flow_ends/golden")) {
        write_file(folder.files, "out/.tidegate" + each.path.substr(each.path.rfind('/')),
                   read_file(disk, each.path));
    }
    const rolling_files output = folder.start({"golden", 0, "a,b,", 0xcbf29ce484222325U});
    add(output, "c,d,");
    CHECK(folder.parts() == texts{"#a,b,", "#c,d,"});
}

TEST_CASE("wrong options are refused at once", "[rolling]") {
    const tidegate::memory_file_system files;
    CHECK_THROWS_WITH(rolling_files(files, ""), Contains("needs a directory"));
    CHECK_THROWS_WITH(rolling_files(files, "out", {.suffix = "/x"}), Contains("suffix"));
    CHECK_THROWS_WITH(rolling_files(files, "out", {.part_bytes = 0}), Contains("part_bytes"));
}

namespace {

/// Gives what the test puts in `waiting`.
struct fed_source {
    using record = std::string;
    static constexpr bool never_waits = true;

    bool read(tidegate::source_input<record>& input, const std::stop_token& /*stop*/) const {
        if (!waiting->empty()) input.add(std::exchange(*waiting, {}));
        return true;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}

    std::string* waiting;
};

}  // namespace

TEST_CASE("a job rolls by age, and when it is closed", "[rolling]") {
    using namespace std::chrono_literals;
    const bool rolls_by_age = GENERATE(true, false);
    part_folder folder;
    folder.options = {};
    if (!rolls_by_age) folder.options.flush_after = tidegate::duration::max();
    tidegate::manual_clock clock;
    tidegate::manual_executor loop{clock};
    const auto pass = [&](int seconds) {
        for (loop.poll(); seconds > 0; --seconds, loop.poll()) clock.advance(1s);
    };
    std::string waiting = "a,";
    tidegate::dataflow flow;
    flow.read("fed", fed_source{&waiting}).write("parts", folder.open());
    auto ended = flow.run(
        {loop.get_executor(), loop.get_executor(), loop.get_executor(), folder.files, "job"});
    pass(30);
    waiting = "b,";
    pass(29);
    CHECK(folder.parts().empty());
    pass(3);
    CHECK(folder.parts() == (rolls_by_age ? texts{"a,b,"} : texts{}));
    waiting = "c,";
    pass(1);
    flow.close();
    pass(1);
    const tidegate::job_summary done = std::move(ended).get();
    CHECK(done.results == 3);
    CHECK(folder.parts() == (rolls_by_age ? texts{"a,b,", "c,"} : texts{"a,b,c,"}));
}
