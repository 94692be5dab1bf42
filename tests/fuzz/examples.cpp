// The targets for what the examples read: users' files and flags, and each other's messages.
#include <array>
#include <chrono>
#include <climits>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/memory_file.hpp"
#include "fuzz/target.hpp"
#include "ledger_server/request.hpp"
#include "shuffle_job/messages.hpp"
#include "support/cells.hpp"
#include "support/duration.hpp"
#include "support/format.hpp"
#include "support/options.hpp"
#include "support/row_reader.hpp"
#include "support/source_position.hpp"

namespace fuzz {
namespace {

// Cells, CSV and flags

void read_time(std::string_view input) {
    // The time is the last part. A part before it is the format.
    const inputs parts = split(input);
    const auto format = parts.size() > 1 ? support::time_format{parts[0]} : support::time_format{};
    const auto time = support::cell_reader{{format}}.read_time(parts.back());
    if (!time) return;
    round_trip(
        [&] { return support::cell_reader{}.read_time(support::format_time(*time)) == time; });
}

void read_number(std::string_view input) {
    // The number is the last part. Each part before it chooses the next decimal mark.
    const inputs parts = split(input);
    const auto mark = static_cast<support::decimal_mark>((parts.size() - 1) % 3);
    const auto number = support::cell_reader{{.decimals = mark}, ';'}.read_number(parts.back());
    if (!number || std::isnan(*number)) return;
    round_trip([&] {
        return support::cell_reader{}.read_number(support::format_number(*number)) == number;
    });
}

std::string as_csv(support::row_reader& reader, std::size_t most = SIZE_MAX) {
    std::string text;
    for (std::vector<support::row> rows; most-- > 0 && !(rows = reader.read_some({}, 1)).empty();) {
        const auto& [key, time, value, line, label] = rows.front();
        text.append(support::format_text(key)).append(",");
        text.append(time ? support::format_time(*time) : "NA").append(",");
        text.append(value ? support::format_number(*value) : "NA").append("\n");
    }
    return text;
}

support::row_reader rows_at(const std::string& path) {
    return {path, {"k", "t", "v"}, support::bookmarks::on};
}

support::row_reader rows_of(std::string_view bytes) { return rows_at(memory_file(bytes).path()); }

void read_csv(std::string_view input) {
    support::row_reader reader = rows_of(input);
    const std::string first = as_csv(reader, 1);
    const support::bookmark place = reader.position();
    const std::string rest = as_csv(reader);
    round_trip([&] {
        support::row_reader resumed = rows_of(input);
        if (!resumed.skip_to(place) || as_csv(resumed) != rest) return false;
        support::row_reader again = rows_of("k,t,v\n" + first + rest);
        return as_csv(again) == first + rest;
    });
}

/// Reads a pipe of packets, which gives one for each read. So a short input crosses many chunks.
support::row_reader rows_in_chunks(std::string_view bytes, std::size_t chunk) {
    constexpr int packets = 64;
    std::array<int, 2> ends{};
    require(::pipe2(ends.data(), O_DIRECT | O_NONBLOCK) == 0, "cannot make a pipe");
    const support::descriptor from(ends[0]);
    const support::descriptor to(ends[1]);
    require(::fcntl(to.get(), F_SETPIPE_SZ, 2 * packets * PIPE_BUF) > 0, "cannot enlarge a pipe");
    for (int sent = 1; sent < packets && bytes.size() > chunk; ++sent, bytes.remove_prefix(chunk)) {
        write_all(to, bytes.substr(0, chunk));
    }
    write_all(to, bytes);
    return rows_at(path_of(from));
}

void read_csv_in_chunks(std::string_view input) {
    const auto outcome = [](support::row_reader reader) {
        std::string text;
        try {
            for (std::string row; !(row = as_csv(reader, 1)).empty();) {
                text += row + tidegate::encode(reader.position());
            }
        } catch (const std::runtime_error& refusal) {
            text += refusal.what();
        }
        return text;
    };
    require(outcome(rows_in_chunks(input, 1 + input.size() % 5)) == outcome(rows_of(input)),
            "the rows, their places and any error must not depend on where chunks end");
}

inputs csv_seeds() {
    const auto utf16 = [](std::string_view text) {
        std::string bytes = "\xFF\xFE";
        for (const char each : text) bytes += {each, '\0'};
        return bytes;
    };
    return {"k,t,v\na,1,2\n\"b,\"\"\n\",2024-01-31T09:30:00Z,NA\n",
            "\xEF\xBB\xBFtitle\r\n\r\nV;K;T\r\n1.5;\xC3\xA9;\r\n2;b;7", utf16("k\tt\tv\ra\t1\t2\r"),
            utf16("k,t,v\n") + "\x3C\xD8\x0A\xDF" + utf16(",1,2").substr(2)};
}

constexpr support::window_rules hourly{std::chrono::hours(1), std::chrono::minutes(1)};

/// Gives the position after at most `most` more rows.
std::string admit_rows(support::row_reader& reader, const support::stream_progress& saved,
                       std::size_t most) {
    std::ostringstream notes;
    support::window_assigner tally(hourly, notes, saved);
    tally.repeat_notes();
    for (const support::row& each : reader.read_some({}, most)) tally.admit(each);
    tally.report_end();
    tally.refuse_if_mostly_late();
    return support::encode_position({reader.position(), tally.progress()});
}

/// As `sessions` reads it.
support::row_reader labelled_rows_of(std::string_view bytes) {
    return {memory_file(bytes).path(), {"k", "t", "v", true}, support::bookmarks::on};
}

/// The parts are a position of `exactly_once` or `sessions`, and the CSV file.
void resume_csv(std::string_view input) {
    const inputs parts = split(input, 2);
    support::row_reader reader = labelled_rows_of(parts[1]);
    const support::source_position at = support::go_to_position(parts[0], reader, hourly);
    const std::string later = admit_rows(reader, at.progress, 3);
    round_trip([&] {
        support::row_reader again = labelled_rows_of(parts[1]);
        return support::encode_position(support::go_to_position(later, again, hourly)) == later;
    });
}

inputs csv_position_seeds() {
    const std::string text =
        "k,t,v\na,1700000000,x\nb,1900000000,y\na,1700000001,z\nc,1700009000,\n";
    inputs seeds;
    for (const std::size_t rows : {1U, 3U}) {
        support::row_reader reader = labelled_rows_of(text);
        seeds.push_back(join({admit_rows(reader, {}, rows), text}));
        const support::bookmark place = reader.position();
        const std::tuple version_1(place.bytes, place.digest, support::row_counts{rows}, 0, false);
        seeds.push_back(join({tidegate::encode(version_1), text}));
    }
    return seeds;
}

bool is_bad_position(const std::exception& refusal) {
    return of_type<std::runtime_error>(refusal) || with_code<tidegate::errc::damaged>(refusal);
}

void read_duration(std::string_view input) {
    constexpr support::duration_range any{{}, std::chrono::milliseconds::max()};
    const std::chrono::milliseconds length = support::parse_duration(input, any);
    round_trip(
        [&] { return support::parse_duration(support::format_duration(length), any) == length; });
}

/// A part for each argument that follows the required ones.
void read_flags(std::string_view input) {
    const inputs parts = split(input);
    std::vector<const char*> arguments{"program", "--input=i", "--key=k", "--time=t", "--value=v"};
    for (const std::string& part : parts) arguments.push_back(part.c_str());
    const auto options =
        support::parse_window_options(static_cast<int>(arguments.size()), arguments.data());
    require(
        options.window.count() > 0 && options.lateness.count() >= 0 && options.max_in_flight > 0,
        "a flag must be within its bounds");
}

// ledger_server

void read_ledger_request(std::string_view input) {
    const auto asked = ledger::parse_request(std::string(input));
    if (!asked) return;
    require(input.find_first_not_of("0123456789+- \t\n\v\f\r") == std::string_view::npos &&
                input.find(std::to_string(asked->account)) != std::string_view::npos,
            "a request must have nothing but the numbers that were read");
}

// shuffle_job

/// A part for each map's split of the text.
void read_words(std::string_view input) {
    const inputs parts = split(input);
    const std::string text = join(parts, "");
    const memory_file stored("BOM" + text);
    inputs words;
    shuffle_job::split range{3, 3, 3, 3 + text.size()};
    for (const std::string& part : parts) {
        range.begin = std::exchange(range.end, range.end + part.size());
        shuffle_job::for_each_word(
            stored.file.get(), range, {}, [&](std::string_view word) { words.emplace_back(word); },
            1 + input.size() % 16);
    }
    std::istringstream whole(text);
    require(words == inputs(std::istream_iterator<std::string>(whole), {}),
            "each word must be found whole, in exactly one split");
}

/// The list of counts in the message is read too. An input that starts with a NUL is, after that,
/// what the socket gives; any other is a body, and gets its size.
template <class Message>
void read_message(std::string_view input) {
    std::array<int, 2> ends{};
    require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "cannot make a socket");
    const support::descriptor ours(ends[0]);
    tidegate::byte_writer size;
    size.put_word(input.size());
    write_all(support::descriptor(ends[1]), input.starts_with('\0')
                                                ? std::string(input.substr(1))
                                                : std::move(size).take().append(input));

    const auto message = shuffle_job::receive_message<Message>(ours.get());
    const auto sorted = [](std::string_view list) {
        shuffle_job::word_counts counts;
        shuffle_job::add_list(counts, tidegate::detail::text_as_bytes(list));
        return shuffle_job::sorted_list(counts);
    };
    const std::string list = sorted(message.list);
    round_trip([&] {
        const std::string body = tidegate::encode(message);
        return tidegate::encode(tidegate::decode<Message>(body)) == body && sorted(list) == list;
    });
}

inputs request_seeds() {
    return {tidegate::encode(shuffle_job::request{.wanted = shuffle_job::action::gather,
                                                  .partitions = {{{7, 3, 2, 1}, 4, "p"}},
                                                  .list = "\1a\2\2bc\1\1a\3",
                                                  .notice = {{{7, 3, 2, 1}}, 5}})};
}

inputs reply_seeds() {
    const shuffle_job::reply lost{"\1a\2", "why", tidegate::partition_id{7, 3, 2, 1}};
    return {tidegate::encode(lost), std::string{'\0', '\3'} + std::string(10, '\0')};
}

bool is_bad_message(const std::exception& refusal) {
    return of_type<shuffle_job::peer_gone>(refusal) || with_code<tidegate::errc::damaged>(refusal);
}

}  // namespace

std::vector<target> example_targets() {
    return {
        {"time", read_time,
         [] {
             return inputs{"2024-01-31T09:30:00.25+01:00",
                           "20240229 0930Z",
                           "-1706693400.5",
                           "NA",
                           "20240131093000",
                           "serial<P>45352.5",
                           "%d/%b/%Y %I:%M:%S %p %z<P>31/Jan/2024 9:30:00.5 PM +0100"};
         },
         of_type<std::invalid_argument>},
        {"number", read_number,
         [] {
             return inputs{"-1234.5", "1,234", "<P><P>-1.234,5", "<P>12,345.6", " +1e-400",
                           "inf",     "nan"};
         },
         of_type<std::invalid_argument>},
        {"csv", read_csv, csv_seeds, of_type<std::runtime_error>},
        {"csv_chunks", read_csv_in_chunks, csv_seeds, of_type<>},
        {"csv_position", resume_csv, csv_position_seeds, is_bad_position},
        {"duration", read_duration,
         [] {
             return inputs{"0", "30m", "106751991167d"};
         },
         of_type<std::invalid_argument>},
        {"ledger_request", read_ledger_request, [] { return inputs{"7 -20\r\n"}; }, of_type<>},
        {"flags", read_flags,
         [] {
             return inputs{
                 "--window=30m<P>--lateness<P>0<P>--max-in-flight=9<P>--epochs=parallel",
                 "--window=1000000000d<P>--state-latency=5ms<P>--time-format=%F<P>--raw-keys"};
         },
         of_type<std::invalid_argument, support::help_requested>},
        {"words", read_words, [] { return inputs{"one tw<P>o\r\n<P><P>three\t<P> 4"}; }, of_type<>},
        {"worker_request", read_message<shuffle_job::request>, request_seeds, is_bad_message},
        {"worker_reply", read_message<shuffle_job::reply>, reply_seeds, is_bad_message},
    };
}

}  // namespace fuzz
