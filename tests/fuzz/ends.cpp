// The targets for sources and sinks: what they read, and what they store to go on from.
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/flow/lines_of.hpp>
#include <tidegate/flow/range_source.hpp>
#include <tidegate/flow/rolling_files.hpp>

#include "fuzz/framing.hpp"
#include "fuzz/memory_file.hpp"
#include "nexmark/events.hpp"

namespace fuzz {
namespace {

using namespace tidegate;

/// What at most `reads` reads give.
template <flow_source Source, class Record = typename Source::record>
std::vector<Record> records_of(Source& source, std::size_t reads = SIZE_MAX) {
    detail::column given(detail::unsaved_type<Record>);
    detail::read_buffer buffer{&given, {}, 2};
    source_input<Record> input(buffer);
    while (reads-- > 0 && source.read(input, {})) {
    }
    return {given.values<Record>(), given.values<Record>() + given.size()};
}

constexpr lines_options short_lines{.max_line_bytes = 64, .checked_bytes = 16};

void read_lines(std::string_view input) {
    const memory_file file(input);
    line_source source = lines_of(file.path(), short_lines);
    inputs found = records_of(source, 1);
    const std::string position = source.position();
    const inputs rest = records_of(source);
    round_trip([&] {
        line_source resumed = lines_of(file.path(), short_lines);
        resumed.resume(position);
        return resumed.position() == position && records_of(resumed) == rest;
    });

    found.insert(found.end(), rest.begin(), rest.end());
    inputs expected = split(input.substr(input.starts_with("\xEF\xBB\xBF") ? 3 : 0), 1, "\n");
    if (expected.back().empty()) expected.pop_back();
    for (std::string& each : expected) {
        if (each.ends_with('\r')) each.pop_back();
    }
    require(found == expected, "the lines must be those of the file");
}

/// The parts are a position and a file.
void resume_lines(std::string_view input) {
    const inputs parts = split(input, 2);
    const memory_file file(parts[1]);
    line_source source = lines_of(file.path(), short_lines);
    source.resume(parts[0]);
    for (const std::string& each : records_of(source)) {
        require(parts[1].find(each) != std::string::npos, "a line must be in the file");
    }
}

inputs line_position_seeds() {
    const std::string text = "one\ntwo\r\nthree, which is longer\nfour";
    const memory_file file(text);
    line_source source = lines_of(file.path(), short_lines);
    inputs seeds;
    for (int reads = 0; reads < 4; ++reads, records_of(source, 1)) {
        seeds.push_back(join({source.position(), text}));
    }
    return seeds;
}

/// The position of the sources that only count.
void resume_counting(std::string_view input) {
    generator_source numbers(5, [](std::uint64_t number) { return number; });
    numbers.resume(input);
    nexmark::event_split events{1, 5, 1, 0};
    events.resume(input);
    require(records_of(events, 3).size() <= 5, "a split must keep to its events");
    range_source items{std::vector<std::uint64_t>{0, 1, 2, 3, 4}};
    items.resume(input);
    require(records_of(items) == records_of(numbers), "both must go on from the same place");
}

// rolling_files

constexpr file_format entry_format{"TGROLLED", 1, "an entry of rolling_files"};

/// Goes on with the job of the golden files, in a directory that has the input's files.
void resume_rolling(std::string_view input) {
    set_unread_failure_hook([](const std::exception_ptr&) {});  // is told of surplus bytes
    const memory_file_system files = directory_of(entry_format, input);
    const auto shown = [&] {
        std::map<std::string, std::string> all;
        for (const file_info& each : files.list("")) {
            if (!each.path.starts_with("d/.tidegate/"))
                all[each.path] = read_file(files, each.path);
        }
        return all;
    };
    const auto before = shown();
    const rolling_files output(files, "d", {.part_bytes = 6});
    output.commit({"golden", 0, "a,b,", detail::digest_of_nothing});
    const pending_output next = output.prepare("c,d,");
    output.commit(next);
    output.flush();

    auto after = shown();
    round_trip([&] {
        rolling_files(files, "d").commit(next);
        return shown() == after;
    });
    for (const auto& [path, bytes] : before) {
        require(after.contains(path) && after.extract(path).mapped() == bytes, "a file must stay");
    }
    for (const auto& each : after) {
        require(each.first.starts_with("d/part-") && each.first.rfind('/') == 1,
                "a new file must be a part");
    }
}

inputs rolling_seeds() {
    inputs seeds;
    inputs parts;
    for (const char* number : {"1", "2", "3", "4"}) {
        const std::string name = std::string("00000000000") + number + ".entry";
        parts.insert(parts.end(), {".tidegate/" + name,
                                   unframed(entry_format, golden("flow_ends/golden/" + name))});
        seeds.push_back(join(parts));
    }
    seeds.back() += join({"", ".tidegate/000000000003.5475688a74adf369.token", ""});
    return seeds;
}

}  // namespace

std::vector<target> end_targets() {
    return {
        {"lines", read_lines,
         [] {
             return inputs{"a\nb\r\n\nc",
                           "\xEF\xBB\xBF"
                           "a\r\nb\nc\n"};
         },
         with_code<errc::invalid_argument>},
        {"line_position", resume_lines, line_position_seeds,
         with_code<errc::damaged, errc::newer_format, errc::source_changed,
                   errc::invalid_argument>},
        {"count_position", resume_counting, [] { return inputs{encode(3U)}; },
         with_code<errc::damaged, errc::source_changed>},
        // A file or a directory may be in the way of a name.
        {"rolling_entries", resume_rolling, rolling_seeds,
         with_code<errc::damaged, errc::newer_format, errc::incompatible, errc::not_found,
                   errc::already_exists, errc::invalid_argument>},
    };
}

}  // namespace fuzz
