// Finds the sessions of each key and group in a CSV file, and counts them by group in tumbling
// windows. It is a flow of two stages, so it can be killed at any moment and gives the same file.
#include <compare>
#include <cstdint>
#include <string>

#include <tidegate/flow.hpp>

#include "sessions/arguments.hpp"
#include "sessions/visit_source.hpp"
#include "support/format.hpp"
#include "support/job_display.hpp"
#include "support/run_main.hpp"
#include "support/window_writer.hpp"

namespace {

using sessions::visit;

struct visitor {
    std::string key;
    std::string group;

    TIDEGATE_FIELDS(key, group);
    auto operator<=>(const visitor&) const = default;
};

struct totals {
    std::uint64_t sessions = 0;
    std::uint64_t rows = 0;

    TIDEGATE_FIELDS(sessions, rows);
};

using session = tidegate::windowed<visitor, std::uint64_t>;  // with its number of rows
using group_window = tidegate::windowed<std::string, totals>;

/// A session's time is that of its last row plus the gap, which decides its window.
tidegate::stream<group_window> count_sessions(const tidegate::timed_stream<visit>& visits,
                                              const sessions::arguments& given) {
    const auto add_row = [](std::uint64_t& rows, const visit&) { ++rows; };
    const auto join = [](std::uint64_t& rows, std::uint64_t more) { rows += more; };
    const auto add_session = [](totals& sum, const session& one) {
        ++sum.sessions;
        sum.rows += one.value;
    };
    const auto visitor_of = [](const visit& row) { return visitor{row.key, row.group}; };
    return visits.key_by(visitor_of)
        .window("sessions", tidegate::sessions{given.gap}, std::uint64_t{0}, add_row, join)
        .key_by([](const session& one) { return one.key.group; })
        .window("totals", tidegate::tumbling{given.window}, totals{}, add_session);
}

void run(const sessions::arguments& given) {
    sessions::csv_input input{given};
    const auto window_line = [keys = given.keys()](const group_window& each) {
        return support::format_time(each.start) + ',' + format_key(each.key, keys) + ',' +
               std::to_string(each.value.sessions) + ',' + std::to_string(each.value.rows) + '\n';
    };
    const auto late_line = [keys = given.keys()](const visit& row) {
        return std::to_string(row.line) + ',' + format_key(row.key, keys) + ',' +
               support::format_time(row.time) + ',' + format_key(row.group, keys) + '\n';
    };

    tidegate::dataflow flow;
    tidegate::stream<visit> late;
    const tidegate::watermark_options<> watermarks{given.lateness, given.max_jump};
    const auto visits =
        flow.read("rows", sessions::visit_source{input}).event_time(&visit::time, watermarks, late);
    count_sessions(visits, given)
        .map(window_line)
        .write("output", given.open(given.output), {"window_start,group,sessions,rows\n"});
    if (given.late) {
        late.map(late_line).write("late", given.open(*given.late), {"line,key,time,group\n"});
    } else {
        late.discard();
    }

    const tidegate::job_summary done = tidegate::run(
        flow, given.checkpoint_dir,
        support::with_display(
            {.settings = given.settings(),
             .subtasks = given.subtasks,
             .checkpoint_every = given.checkpoint_every,
             .on_start = [&](const tidegate::recovery_point& from) { input.report_start(from); }},
            given.checkpoint_dir, given.metrics_file));
    if (support::report_if_stopped(done)) return;
    input.report_end(done.results - (given.late ? done.late : 0));
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("sessions", [&] { run(sessions::arguments(argc, argv)); });
}
