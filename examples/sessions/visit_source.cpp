#include "sessions/visit_source.hpp"

#include <chrono>
#include <iostream>
#include <utility>

#include "support/job_display.hpp"
#include "support/source_position.hpp"
#include "support/window_writer.hpp"

namespace sessions {

// With windows of one millisecond, the tally finds the same rows late as the flow does.
csv_input::csv_input(const support::window_options& options)
    : rules_{std::chrono::milliseconds{1}, options.lateness, options.max_jump},
      reader_(options.input, options.columns, support::bookmarks::on, options.formats),
      tally_(rules_, std::cerr) {
    reader_.read_header();
}

void csv_input::report_start(const tidegate::recovery_point& from) const {
    support::report_start(from);
    tally_.repeat_notes();
}

void csv_input::report_end(std::uint64_t windows) const {
    tally_.report_end();
    support::print_summary(tally_.progress().counts, windows);
    tally_.refuse_if_mostly_late("; for either, use a new --checkpoint-dir and a new --output");
}

bool visit_source::read(tidegate::source_input<visit>& input, const std::stop_token& stop) {
    auto rows = csv.reader_.read_some(stop, input.room());
    for (support::row& row : rows) {
        csv.tally_.admit(row);
        if (!row.time_ms) continue;
        input.add({std::move(row.key), std::move(row.label), *row.time_ms, row.line});
    }
    csv.ended_ = rows.empty();
    return !csv.ended_;
}

std::string visit_source::position() const {
    return support::encode_position(
        {.place = csv.reader_.position(), .progress = csv.tally_.progress(), .ended = csv.ended_});
}

void visit_source::resume(std::string_view position) {
    const support::source_position at = support::go_to_position(position, csv.reader_, csv.rules_);
    csv.tally_ = {csv.rules_, std::cerr, at.progress};
    csv.ended_ = at.ended;
}

}  // namespace sessions
