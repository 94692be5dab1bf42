// The lines that a windowed aggregation prints.
#include "support/window_writer.hpp"

#include <array>
#include <cstdio>
#include <optional>
#include <string>

#include "support/catch.hpp"

namespace {

/// A stream into a small buffer, which shows only what has been flushed.
class memory_file {
public:
    memory_file() : file_(::fmemopen(bytes_.data(), bytes_.size() - 1, "w")) {}
    memory_file(const memory_file&) = delete;
    memory_file& operator=(const memory_file&) = delete;
    ~memory_file() { static_cast<void>(std::fclose(file_)); }

    [[nodiscard]] std::FILE* get() const { return file_; }
    [[nodiscard]] std::string text() const { return bytes_.data(); }

private:
    std::array<char, 512> bytes_{};
    std::FILE* file_;
};

}  // namespace

TEST_CASE("windows are printed as CSV, and counted in the summary", "[window_writer]") {
    const memory_file out;
    const memory_file summary;
    support::window_writer writer{out.get(), summary.get()};
    writer.write(-1, "", 1, 0, std::nullopt);
    writer.write(0, " a;b ", 2, 0.1 + 0.2, -0.0);
    writer.write(0, "a,\"b\"", 3, 1e16, 2.5);
    writer.write(3'600'000, "a\nb", 4, -7, 1e-5);
    writer.flush();
    CHECK(out.text() ==
          "window_start,key,count,sum,last\n"
          "1969-12-31T23:59:59.999Z,,1,0,\n"
          "1970-01-01T00:00:00Z, a;b ,2,0.30000000000000004,-0\n"
          "1970-01-01T00:00:00Z,\"a,\"\"b\"\"\",3,1e+16,2.5\n"
          "1970-01-01T01:00:00Z,\"a\nb\",4,-7,1e-05\n");

    writer.finish({.rows = 13, .late = 2, .untimed = 1});
    CHECK(summary.text() == "rows=13 late=2 untimed=1 windows=4\n");
}

TEST_CASE("a key that a spreadsheet would run gets an apostrophe, unless keys are raw",
          "[window_writer]") {
    const auto [key, guarded, raw] = GENERATE(table<std::string, std::string, std::string>({
        {"=1+1", "'=1+1", "=1+1"},
        {"+A1", "'+A1", "+A1"},
        {"-1+1", "'-1+1", "-1+1"},
        {"--1", "'--1", "--1"},
        {"-inf", "'-inf", "-inf"},
        {"-", "'-", "-"},
        {"@SUM(A1)", "'@SUM(A1)", "@SUM(A1)"},
        {"\t=1", "'\t=1", "\t=1"},
        {"\r=1", "\"'\r=1\"", "\"\r=1\""},
        {"=MAX(1,2)", R"x("'=MAX(1,2)")x", R"x("=MAX(1,2)")x"},
        {"-5", "-5", "-5"},
        {"+.5e3", "+.5e3", "+.5e3"},
        {"a=b", "a=b", "a=b"},
    }));
    const auto line_with = [](const std::string& cell) {
        return "1970-01-01T00:00:00Z," + cell + ",1,-2,-2\n";
    };
    support::window_lines line_of;
    CHECK(line_of(0, key, 1, -2, -2, support::key_style::guarded) == line_with(guarded));
    CHECK(line_of(0, key, 1, -2, -2, support::key_style::raw) == line_with(raw));
}

TEST_CASE("a run without windows still prints the header", "[window_writer]") {
    const memory_file out;
    const memory_file summary;
    support::window_writer{out.get(), summary.get()}.finish({});
    CHECK(out.text() == "window_start,key,count,sum,last\n");
    CHECK(summary.text() == "rows=0 late=0 untimed=0 windows=0\n");
}

TEST_CASE("output that does not fit is a failure, with no summary", "[window_writer]") {
    const memory_file out;
    const memory_file summary;
    support::window_writer writer{out.get(), summary.get()};
    writer.write(0, std::string(600, 'k'), 1, 0, 0);
    CHECK_THROWS_WITH(writer.finish({}), StartsWith("cannot write the output"));
    CHECK(summary.text().empty());
}
