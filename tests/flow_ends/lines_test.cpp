// lines_of: the forms of a file, its growth, and what a restart accepts.
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include <sys/stat.h>

#include <tidegate/flow.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using lines = std::vector<std::string>;
using tidegate::errc;

struct text_file {
    explicit text_file(const std::string& text) { write(text); }

    void write(const std::string& text) const { std::ofstream(path) << text; }
    void append(const std::string& text) const { std::ofstream(path, std::ios::app) << text; }

    test::local_directory folder;
    std::string path = folder / "lines.txt";
};

struct line_reading {
    explicit line_reading(const text_file& file, const tidegate::lines_options& options = {})
        : source(tidegate::lines_of(file.path, options)) {}

    lines read(std::size_t room = 100'000) {
        tidegate::detail::column given(tidegate::detail::unsaved_type<std::string>);
        tidegate::detail::read_buffer buffer{&given, {}, room};
        tidegate::source_input<std::string> input(buffer);
        has_more = source.read(input, {});
        return {given.values<std::string>(), given.values<std::string>() + given.size()};
    }

    lines read_to_end() {
        lines all;
        while (has_more) {
            for (const std::string& each : read()) all.push_back(each);
        }
        return all;
    }

    tidegate::line_source source;
    bool has_more = true;
};

lines lines_in(const std::string& text, const tidegate::lines_options& options = {}) {
    return line_reading(text_file(text), options).read_to_end();
}

std::string numbered_lines(int count) {
    std::string text;
    for (int number = 0; number < count; ++number) text += "line " + std::to_string(number) + '\n';
    return text;
}

std::string position_after(const text_file& file, std::size_t count,
                           const tidegate::lines_options& options = {}) {
    line_reading reading(file, options);
    while (count > 0) count -= reading.read(count).size();
    return reading.source.position();
}

std::error_code refusal_of(const text_file& file, const std::string& position) {
    return test::code_thrown_by([&] { tidegate::lines_of(file.path).resume(position); });
}

}  // namespace

TEST_CASE("line endings and a byte order mark are no part of a line", "[lines_of]") {
    const std::string mark = "\xEF\xBB\xBF";
    for (const std::string text : {"a\n\n b\n", "a\r\n\r\n b\r\n", "a\n\r\n b", "a\r\n\n b\r"}) {
        CHECK(lines_in(text) == lines{"a", "", " b"});
        CHECK(lines_in(mark + text) == lines{"a", "", " b"});
    }
    CHECK(lines_in("").empty());
    CHECK(lines_in(mark).empty());
    CHECK(lines_in(mark + "\n" + mark + "a\rb\xFF\n") == lines{"", mark + "a\rb\xFF"});
}

TEST_CASE("lines come whole wherever the reads of the file cut them", "[lines_of]") {
    lines expected;
    std::string text;
    for (const std::size_t size : {262'143U, 1U, 700'000U, 0U, 4095U, 262'144U, 9U}) {
        text += expected.emplace_back(size, static_cast<char>('a' + size % 26)) + "\r\n";
    }
    CHECK((lines_in(text) == expected));
}

TEST_CASE("what is no file of lines is refused when it is opened", "[lines_of]") {
    using namespace std::string_literals;
    const text_file file("");
    const auto code_for = [](const std::string& path) {
        return test::code_thrown_by([&] { return tidegate::lines_of(path, {.follow = true}); });
    };
    CHECK(code_for(file.folder / "missing") == errc::not_found);
    CHECK_THROWS_WITH(tidegate::lines_of(file.folder.path()), Contains("Is a directory"));
    REQUIRE(::mkfifo((file.folder / "pipe").c_str(), 0600) == 0);
    CHECK(code_for(file.folder / "pipe") == errc::invalid_argument);
    for (const std::string& wide : {"\xFF\xFEx\0"s, "\xFE\xFF\0x"s, "x\0\n\0"s, "\0x\0\n"s}) {
        file.write("");
        line_reading opened_early(file, {.follow = true});
        file.write(wide);
        CHECK_THROWS_WITH(tidegate::lines_of(file.path), Contains("UTF-16"));
        CHECK_THROWS_WITH(opened_early.read(), Contains("UTF-16"));
    }
}

TEST_CASE("a file whose lines end in CR alone does not pass for one line", "[lines_of]") {
    CHECK_THROWS_WITH(lines_in("a\rb\r"), Contains("CR alone"));
    CHECK_THROWS_WITH(lines_in("a\rb\rc\r", {.max_line_bytes = 3}), Contains("CR alone"));
}

TEST_CASE("a line that is too long is refused by number, after those before it", "[lines_of]") {
    const text_file file("\xEF\xBB\xBFxyz\r\n\nlong" + std::string(GENERATE("", "\n", "\nx\n")));
    line_reading reading(file, {.follow = GENERATE(false, true), .max_line_bytes = 3});
    CHECK(reading.read() == lines{"xyz", ""});
    CHECK_THROWS_WITH(reading.read(), Contains("line 3 has more than 3 bytes"));

    line_reading resumed(file, {.max_line_bytes = 2});
    resumed.source.resume(position_after(file, 2));
    CHECK_THROWS_WITH(resumed.read(), Contains("line 3 has"));
}

TEST_CASE("a followed file gives a line only once it has its newline", "[lines_of]") {
    const text_file file("\xEF\xBB");
    line_reading reading(file, {.follow = true});
    CHECK(reading.source.endless());
    CHECK(reading.read().empty());
    file.append("\xBFone\ntw");
    CHECK(reading.read() == lines{"one"});
    const std::string position = reading.source.position();
    file.append("o\r");
    CHECK(reading.read().empty());
    CHECK(reading.has_more);
    CHECK(reading.source.position() == position);
    file.append("\n");
    CHECK(reading.read() == lines{"two"});

    line_reading resumed(file, {.follow = true});
    resumed.source.resume(position);
    CHECK(resumed.read() == lines{"two"});
}

TEST_CASE("a file that is cut while it is read is an error, even if it grows back", "[lines_of]") {
    const text_file file("one\ntwo\n");
    line_reading reading(file, {.follow = GENERATE(false, true)});
    CHECK(reading.read().size() == 2);
    file.write(GENERATE("", "one\n", "ten\nsix\n", "three\nfour\nfive\n"));
    CHECK(test::code_thrown_by([&] { return reading.read(); }) == errc::source_changed);
}

TEST_CASE("a rotated file is read to its end, and is then an error", "[lines_of]") {
    const text_file file("one\n");
    line_reading reading(file, {.follow = true});
    CHECK(reading.read() == lines{"one"});
    file.append("two\nthree");
    std::filesystem::rename(file.path, file.folder / "old");
    if (GENERATE(false, true)) file.write("one\ntwo\nthree and more\n");
    CHECK(reading.read() == lines{"two"});
    CHECK_THROWS_WITH(reading.read(), Contains("moved, removed or replaced after line 2"));

    reading.source = [&] {
        auto old = tidegate::lines_of(file.folder / "old");
        old.resume(reading.source.position());
        return old;
    }();
    CHECK(reading.read_to_end() == lines{"three"});
}

TEST_CASE("a restart takes a file that has grown, and no other change", "[lines_of]") {
    const std::string text = numbered_lines(50'000);
    const text_file file(text);
    const std::string position = position_after(file, 49'999);
    const std::size_t read = text.rfind("line");

    file.write(text.substr(0, read) + "mended\nadded\n");
    line_reading resumed(file);
    resumed.source.resume(position);
    CHECK(resumed.read_to_end() == lines{"mended", "added"});

    file.write(text.substr(0, read - 1));
    CHECK(refusal_of(file, position) == errc::source_changed);
    for (const std::size_t place : {std::size_t{0}, read / 2, read - 1}) {
        file.write(std::string(text).replace(place, 1, "#"));
        CHECK(refusal_of(file, position) == errc::source_changed);
    }
}

TEST_CASE("a restart checks only checked_bytes and the last 4 KiB", "[lines_of]") {
    const std::string text = numbered_lines(2000);
    const text_file file(text);
    const std::string position = position_after(file, 2000, {.checked_bytes = 100});
    const auto is_noticed = [&](std::size_t place) {
        file.write(std::string(text).replace(place, 1, "#"));
        return refusal_of(file, position) == errc::source_changed;
    };
    CHECK(is_noticed(99));
    CHECK_FALSE(is_noticed(100));
    CHECK_FALSE(is_noticed(text.size() - 4097));
    CHECK(is_noticed(text.size() - 4096));
}

TEST_CASE("a position of version 1 is read, and a later one is refused", "[lines_of]") {
    using namespace std::string_literals;
    const text_file file("one\ntwo\n");
    const std::string golden =
        "\x01\x04\x01\x00\x04\x1e\xc4\xda\xfd\xaf\xaf\xea\x4b\x1e\xc4\xda\xfd\xaf\xaf\xea\x4b"s;
    line_reading resumed(file);
    resumed.source.resume(golden);
    CHECK(resumed.read_to_end() == lines{"two"});
    CHECK(refusal_of(file, '\2' + golden.substr(1)) == errc::newer_format);
    CHECK(refusal_of(file, golden.substr(0, 9)) == errc::damaged);
}

TEST_CASE("a job that has finished refuses lines that were added since", "[lines_of]") {
    const text_file file(GENERATE("one\ntwo\n", "one\ntwo"));
    const tidegate::memory_sink<std::string> seen;
    const auto run = [&](bool follow) {
        tidegate::dataflow flow;
        flow.read("lines", tidegate::lines_of(file.path, {.follow = follow})).write("seen", seen);
        return tidegate::run(flow, file.folder / "checkpoints");
    };
    CHECK(run(false).finished);
    CHECK(run(false).records == 2);
    CHECK_THROWS_WITH(run(true), Contains("cannot follow it now"));
    file.append("three\n");
    CHECK_THROWS_WITH(run(false), Contains("6 bytes that were added since"));
    CHECK(seen.rows() == lines{"one", "two"});
}

TEST_CASE("a job follows a file across restarts", "[lines_of]") {
    const text_file file("one\ntw");
    const tidegate::memory_sink<std::string> seen;
    const auto run_until = [&](std::size_t count) {
        tidegate::dataflow flow;
        flow.read("lines", tidegate::lines_of(file.path, {.follow = true})).write("seen", seen);
        const auto on_checkpoint = [&](const tidegate::checkpoint_report&) {
            if (seen.committed_rows() == 2) file.append("three\n");
            if (seen.committed_rows() >= count) flow.close();
        };
        return tidegate::run(
            flow, file.folder / "checkpoints",
            {.checkpoint_every = std::chrono::milliseconds(1), .on_checkpoint = on_checkpoint});
    };
    CHECK_FALSE(run_until(1).finished);
    file.append("o\n");
    CHECK(run_until(3).records == 3);
    CHECK(seen.rows() == lines{"one", "two", "three"});
}
