// Reading rows: the forms of a file, its errors and limits, and input that arrives in pieces.
#include "support/row_reader.hpp"

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <optional>
#include <sstream>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

#include "support/catch.hpp"
#include "support/input_file.hpp"
#include "support/source_position.hpp"

using namespace std::string_literals;
using support::row_reader;

namespace {

using rows = std::vector<support::row>;

constexpr std::size_t mebibyte = std::size_t{1024} * 1024;
constexpr const char* utf16_mark = "\xff\xfe";

support::column_names ktv() { return {.key = "k", .time = "t", .value = "v"}; }

/// Something to write to and open by path: a file in memory, or a pipe that stays open.
class source {
public:
    static source file() {
        const int descriptor = ::memfd_create("input", 0);
        return {::dup(descriptor), descriptor};
    }
    static source pipe() {
        std::array<int, 2> ends{};
        REQUIRE(::pipe(ends.data()) == 0);
        return {ends[0], ends[1]};
    }
    source(const source&) = delete;
    source& operator=(const source&) = delete;
    ~source() {
        ::close(read_end_);
        ::close(write_end_);
    }

    void write(std::string_view text) const {
        REQUIRE(::write(write_end_, text.data(), text.size()) == std::ssize(text));
    }
    [[nodiscard]] std::string path() const { return "/dev/fd/" + std::to_string(read_end_); }

private:
    source(int read_end, int write_end) : read_end_(read_end), write_end_(write_end) {}

    int read_end_;
    int write_end_;
};

rows read_all(std::string_view text, const support::column_names& columns = ktv()) {
    const auto file = source::file();
    file.write(text);
    row_reader reader{file.path(), columns};
    rows all;
    for (rows some = reader.read_some(); !some.empty(); some = reader.read_some()) {
        all.insert(all.end(), some.begin(), some.end());
    }
    return all;
}

std::string utf16(std::u16string_view text) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += {static_cast<char>(unit & 0xffU), static_cast<char>(unit >> 8U)};
    }
    return bytes;
}

std::string repeat(std::string_view text, std::size_t times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
}

}  // namespace

TEST_CASE("a file as people save it gives the rows of a clean one", "[row_reader]") {
    const std::string text = GENERATE(values<std::string>({
        "k,t,v\né,1,2.5\nb,,NA\n",
        "k,t,v\né,1,2.5\nb,,NA",
        "\xef\xbb\xbf\"k\",t,v\r\né,1,2.5\r\nb,,NA\r\n",
        "k,t,v\ré,1,2.5\rb,,NA\r",
        "k;t;v;a,b,c,d,e\né;1;2.5;1,5\nb;;NA;\n",
        "k;t;v\né;1,0;2,5\nb;;NA\n",
        "k\tt\tv\né\t1\t2.5\nb\t\tNA\n",
        utf16_mark + utf16(u"k\tt\tv\r\né\t1\t2.5\r\nb\t\tNA\r\n"),
        "\nk,t,v\n\né,1,2.5\n  \n,,\nb,,NA\n,,,,\n\n",
        "\"Best\" sensors; May, 2024\nk,only a key\n\nk,t,v\né,1,2.5\nb,,NA\n",
        "sep=;\nk;t;v\né;1;2.5\nb;;NA\n",
        "V ,\" T\",K\n2.5,1,é\nNA,,b\n",
        "k, t, v\n é , 1, 2.5\n \"b\" , , NA\n",
        "K,k,t,v,,\nx,é,1,2.5,,\ny,b,,NA,,\n",
        "\"a\nnote\",k,t,v\n\"two\nlines\",é,1,2.5\n,b,,NA\n",
    }));
    CAPTURE(text);
    CHECK(read_all(text) == rows{{"é", 1000, 2.5}, {"b", std::nullopt, std::nullopt}});
}

TEST_CASE("column names match in another letter case beyond ASCII", "[row_reader]") {
    CHECK(read_all("GRÖSSE,t,v\na,1,2\n", {"Größe", "t", "v"}) == rows{{"a", 1000, 2}});
}

TEST_CASE("a key keeps its exact text", "[row_reader]") {
    const auto [cell, key] = GENERATE(table<std::string, std::string>({
        {"", ""},
        {"NA", "NA"},
        {"007", "007"},
        {"\" a \"", " a "},
        {R"("a,""b""")", R"(a,"b")"},
        {"\"a\r\n\nb\"", "a\r\n\nb"},
        {"5\" pipe", "5\" pipe"},
        {"e\u0301", "e\u0301"},
        {"a\0b"s, "a\0b"s},
    }));
    CHECK(read_all("k,t,v\n" + cell + ",1,2\n") == rows{{key, 1000, 2}});
}

TEST_CASE("a header alone is a table without rows", "[row_reader]") {
    CHECK(read_all(GENERATE("k,t,v", "k,t,v\n")).empty());
}

TEST_CASE("bad input names the line, the column and the text", "[row_reader]") {
    const auto [text, message] = GENERATE(table<std::string, std::string>({
        {"k,t,v\na,1/2/24,3\n", R"(line 2, column "t": "1/2/24" is ambiguous)"},
        {"Title\r\n\r\nk;t;V\r\na;1;1.002,5\r\n",
         R"(line 4, column "V": "1.002,5" is not a number)"},
        {"k,t,v\r\"a\nb\",1,2\r\rc,1,x", R"(line 5, column "v": "x" is not a number)"},
        {"k\tt\tv\na\t1\t2,5\n", R"(line 2, column "v": "2,5" is not a number)"},
        {"k,t,v\na,1\n", R"(line 2, column "t": "1" ends the row at column 2, but the header)"},
        {"k,t,v\na,1,2,5\n", R"(line 2, column 4: "5" is beyond the header's 3 columns)"},
        {"k,t,v,note\na,1,2,5,\n", R"(line 2, column 5: "" is beyond the header's 4 columns)"},
        {"k,t,v\ncaf\xe9,1,2\n", R"(line 2, column "k": "caf\xe9" is not valid text)"},
        {utf16_mark + utf16(u"k,t,v\na\xd800,1,2\n"),
         R"(line 2, column "k": "a\xff" is not valid text)"},
        {utf16_mark + utf16(u"k,t,v\na,1,2") + "5",
         R"(line 2, column "v": "2\xff" is not valid text)"},
        {"k,t,v\n\"a,1,2\nb,1,2\n", R"(line 2, column "k": "a,1,2\nb,1,2\n" has no closing quote)"},
        {"k,t,v\n\"a,1,2\n\"b\",1,2\n", R"(line 2, column "k": "a,1,2\n" goes on after its)"},
        {"k,t,v,t\n", R"(line 1: columns 2 and 4 are both named "t")"},
        {"Title\nk;time;v\na;1;2\n", R"(line 2: no column is named "t"; the line has "k", "time")"},
        {"k,t,\"v\na,1,2\n", R"(line 1, column 3: "v\na,1,2\n" has no closing quote)"},
        {"", "the input is empty"},
        {"\n\n", "no header"},
    }));
    CHECK_THROWS_WITH(read_all(text), StartsWith(message));
}

TEST_CASE("with semicolons, points that may all separate thousands are refused", "[row_reader]") {
    CHECK_THROWS_WITH(read_all("k;t;v\na;1;1.500\na;1;7"),
                      StartsWith(R"(column "v" is ambiguous)"));
    CHECK(read_all("k;t;v\na;1;1.500\na;1;7.5") == rows{{"a", 1000, 1.5}, {"a", 1000, 7.5}});
    CHECK(read_all("k,t,v\na,1,1.500") == rows{{"a", 1000, 1.5}});
}

TEST_CASE("invalid text is refused wherever it is in a row", "[row_reader]") {
    for (std::size_t size = 1; size <= 20; ++size) {
        for (std::size_t place = 0; place < size; ++place) {
            std::string key(size, 'a');
            key[place] = '\xe9';
            CHECK_THROWS_WITH(read_all("t,v,k\n1,2," + key), Contains("is not valid text"));
        }
    }
}

TEST_CASE("an input that cannot be read is named", "[row_reader]") {
    CHECK_THROWS_WITH(row_reader("absent.csv", ktv()), StartsWith("cannot read \"absent.csv\""));
    CHECK_THROWS_WITH(row_reader(".", ktv()).read_some(), StartsWith("cannot read \".\""));
}

TEST_CASE("a row may take 1 MiB and no more", "[row_reader]") {
    const std::string key(mebibyte - ",1,2\n"s.size(), 'k');
    CHECK(read_all("k,t,v\n" + key + ",1,2\n") == rows{{key, 1000, 2}});
    CHECK_THROWS_WITH(read_all("k,t,v\nk" + key + ",1,2\n"), Contains("longer than 1 MiB"));
    CHECK_THROWS_WITH(read_all("k,t,v\n\"" + repeat("a,1,2\n", mebibyte / 4)),
                      StartsWith("line 2, column \"k\"") && EndsWith("closing quote missing?"));
}

TEST_CASE("the search for a header is bounded", "[row_reader]") {
    CHECK(read_all(repeat("title\n", 99) + "k,t,v\na,1,2\n").size() == 1);
    CHECK_THROWS_WITH(read_all(repeat("title\n", 100) + "k,t,v\n"), Contains("first 100 lines"));
    CHECK_THROWS_WITH(read_all(std::string(mebibyte, 'x') + "\nk,t,v\n"), Contains("1 MiB"));
}

TEST_CASE("a long file comes in bounded chunks", "[row_reader]") {
    const auto file = source::file();
    file.write("k,t,v\n" + repeat("a,1,2\n", 50'000));
    row_reader reader{file.path(), ktv()};
    std::size_t total = 0;
    while (const std::size_t count = reader.read_some().size()) {
        CHECK(count <= support::input_file::chunk_bytes / 6 + 1);
        total += count;
    }
    CHECK(total == 50'000);
    CHECK(reader.read_some().empty());
}

TEST_CASE("it makes no difference where a chunk ends", "[row_reader]") {
    const bool wide = GENERATE(false, true);
    const std::string table = wide ? utf16(u"\r\nk,t,v\r\n\"🌊\"\"\r\n\",1,2\r\n5\",1,")
                                   : "\r\nk,t,v\r\n\"🌊\"\"\r\n\",1,2\r\n5\",1,";
    const std::size_t chunk = support::input_file::chunk_bytes / (wide ? 2 : 1);
    for (std::size_t padding = chunk - 32; padding <= chunk; ++padding) {
        CAPTURE(wide, padding);
        const std::string text =
            (wide ? utf16_mark + repeat(utf16(u" "), padding) : repeat(" ", padding)) + table;
        CHECK(read_all(text) == rows{{"🌊\"\r\n", 1000, 2}, {"5\"", 1000, std::nullopt}});
        CHECK_THROWS_WITH(read_all(text + (wide ? utf16(u"x") : "x"s)), StartsWith("line 5,"));
    }
}

TEST_CASE("a title with stray quotes is passed over, wherever a chunk ends", "[row_reader]") {
    const std::string title = R"("Sales" of "2024)";
    for (std::size_t cut = 0; cut <= title.size(); ++cut) {
        CAPTURE(cut);
        const std::string padding(support::input_file::chunk_bytes - cut, ' ');
        CHECK(read_all(padding + title + "\nk,t,v\na,1,2\n") == rows{{"a", 1000, 2}});
    }
}

TEST_CASE("a reader that resumes reads the columns as they began", "[row_reader]") {
    const auto file = source::file();
    file.write("k;t;v\na;1700000000;1.234\nb;20240131;5\nc;45352;6\nd;1;7,5\n");
    row_reader first{file.path(), ktv(), support::bookmarks::on};
    REQUIRE(first.read_some({}, 1).size() == 1);

    row_reader resumed{file.path(), ktv(), support::bookmarks::on};
    REQUIRE(resumed.skip_to(first.position()));
    const rows rest = resumed.read_some();
    REQUIRE(rest == rows{{"b", 20'240'131'000, 5}, {"c", 45'352'000, 6}});
    CHECK(rest.back().line == 4);
    CHECK_THROWS_WITH(resumed.read_some(), StartsWith(R"(line 5, column "v": "7,5" is ambiguous)"));
}

TEST_CASE("a position of version 2 keeps its bytes", "[row_reader]") {
    const auto file = source::file();
    file.write(
        "k;t;v\na;20240131;1,5\na;22040131;1\na;20240201;1\na;20240101;1\na;;1\na;20250101;1\n");
    const support::window_rules rules{.window = std::chrono::hours{1}};
    const std::string golden =
        "\x00\x02\x4e\xf5\xb5\xe2\xaa\xa4\xe2\x85\xb6\x41\x06\x00\x01\x00\x00\x06\x01\x01\x80\xe0"
        "\xb8\x9f\xac\x63\xfe\xdf\xb8\x9f\xac\x63\x01\x80\xe0\xb8\x9f\xac\x63\x01\x80\xf0\xcb\xf2"
        "\x83\x65\x07\x00\x01\x01\x03\x80\x80\xa9\xad\xfc\xad\x03\x82\xd6\xf1\xf6\x13\x82\xf6\xe1"
        "\x84\xe4\xca\x02\x80\xa0\xf0\x8d\xd0\xca\x02\x80\x80\xa9\xad\xfc\xad\x03\x00\x00"s;

    row_reader reader{file.path(), ktv(), support::bookmarks::on};
    std::ostringstream notes;
    support::window_assigner assigner{rules, notes};
    for (const support::row& row : reader.read_some()) assigner.admit(row);
    CHECK(support::encode_position({reader.position(), assigner.progress()}) == golden);

    row_reader resumed{file.path(), ktv(), support::bookmarks::on};
    CHECK(support::encode_position(support::go_to_position(golden, resumed, rules)) == golden);
    CHECK_THROWS_WITH(support::go_to_position("\0\3"s, resumed, rules), Contains("newer"));
}

TEST_CASE("a position with a time that no input can lead to is refused", "[row_reader]") {
    const auto file = source::file();
    file.write("k,t,v\n");
    const auto resume = [&](const support::stream_progress& progress) {
        row_reader reader{file.path(), ktv(), support::bookmarks::on};
        (void)support::go_to_position(support::encode_position({{}, progress}), reader, {});
    };
    CHECK_NOTHROW(resume({}));
    for (const std::int64_t wild : {tidegate::start_of_time + 1, tidegate::end_of_time}) {
        const auto check_refused = [&](const std::string& name, const auto& change) {
            support::stream_progress progress;
            change(progress);
            CHECK_THROWS_WITH(resume(progress), Contains(name + " is " + std::to_string(wild)));
        };
        check_refused("closed windows", [&](auto& saved) { saved.closed_before = wild; });
        check_refused("watermark", [&](auto& saved) { saved.generator.watermark = wild; });
        check_refused("newest time", [&](auto& saved) { saved.generator.newest = wild; });
        check_refused("unconfirmed time", [&](auto& saved) { saved.generator.unconfirmed = wild; });
        check_refused("stray time", [&](auto& saved) { saved.named_strays.push_back({2, wild}); });
        check_refused("highest time", [&](auto& saved) { saved.needs.highest_time = wild; });
        check_refused("lateness needed", [&](auto& saved) { saved.needs.with_strays = wild; });
        check_refused("lateness needed", [&](auto& saved) { saved.needs.without_strays = wild; });
    }
}

TEST_CASE("the longest rules at the ends of the calendar give a valid position", "[row_reader]") {
    const support::window_rules rules{support::longest_span, support::longest_span};
    const auto file = source::file();
    file.write("k,t,v\na,0001-01-01,1\na,0001-01-01,1\na,9999-12-31,1\na,0001-01-01,1\n");
    row_reader reader{file.path(), ktv(), support::bookmarks::on};
    std::ostringstream notes;
    support::window_assigner assigner{rules, notes};
    const std::int64_t span = support::longest_span.count();
    for (const std::int64_t closed_before : {tidegate::start_of_time, -2 * span, -span, -span}) {
        assigner.admit(reader.read_some({}, 1).at(0));
        CHECK(assigner.progress().closed_before == closed_before);
        const auto stored = support::encode_position({reader.position(), assigner.progress()});
        row_reader resumed{file.path(), ktv(), support::bookmarks::on};
        CHECK_NOTHROW(support::go_to_position(stored, resumed, rules));
    }
}

TEST_CASE("a quiet input holds back no whole row", "[row_reader]") {
    const auto pipe = source::pipe();
    row_reader reader{pipe.path(), ktv()};
    pipe.write("k,t,v\na,1,2\nb,");
    CHECK(reader.read_some() == rows{{"a", 1000, 2}});
    pipe.write("3,4\r");
    CHECK(reader.read_some() == rows{{"b", 3000, 4}});
}

TEST_CASE("the rows before a bad one come first, then the error, without a wait", "[row_reader]") {
    const auto pipe = source::pipe();
    row_reader reader{pipe.path(), ktv()};
    pipe.write("k,t,v\na,1,2\nb,soon,3\nc,4,5\n");
    CHECK(reader.read_some() == rows{{"a", 1000, 2}});
    CHECK_THROWS_WITH(reader.read_some(), StartsWith("line 3,"));
    CHECK_THROWS_WITH(reader.read_some(), StartsWith("line 3,"));
}

TEST_CASE("a stop request ends the wait for a quiet input", "[row_reader]") {
    const auto pipe = source::pipe();
    row_reader reader{pipe.path(), ktv()};
    std::packaged_task<rows(std::stop_token)> read{
        [&](const std::stop_token& stop) { return reader.read_some(stop); }};
    auto result = read.get_future();
    std::jthread{std::move(read)}.request_stop();
    CHECK_THROWS_MATCHES(result.get(), std::system_error,
                         Predicate<std::system_error>([](const std::system_error& error) {
                             return error.code() == std::errc::operation_canceled;
                         }));
}
