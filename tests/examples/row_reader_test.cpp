// Reading rows: the forms of a file, its errors and limits, and input that arrives in pieces.
#include "support/row_reader.hpp"

#include <array>
#include <cstddef>
#include <future>
#include <optional>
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
        {"k,t,v\na,1/2/24,3\n", R"(line 2, column "t": "1/2/24" is not a time)"},
        {"Title\r\n\r\nk;t;V\r\na;1;2,5\r\n", R"(line 4, column "V": "2,5" is not a number)"},
        {"k,t,v\r\"a\nb\",1,2\r\rc,1,x", R"(line 5, column "v": "x" is not a number)"},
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
