// The windowed sum as a job that can be killed at any moment. Started again, it goes on from its
// last checkpoint, and its output file ends with nothing missing and nothing twice.
#include <cstdint>
#include <functional>
#include <iostream>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint.hpp>

#include "exactly_once/arguments.hpp"
#include "exactly_once/savepoints.hpp"
#include "support/duration.hpp"
#include "support/input_file.hpp"
#include "support/job_display.hpp"
#include "support/row_reader.hpp"
#include "support/source_position.hpp"
#include "support/storage.hpp"
#include "support/window.hpp"
#include "support/window_assigner.hpp"
#include "support/window_writer.hpp"

namespace {

/// What rows and timers do. A window is a key, with a timer at its end.
struct windowed_sum {
    using key = support::window_id;
    using record = std::optional<double>;
    using state = support::window_state;
    using task = tidegate::job_task<key, state>;

    void on_record(task& window, record value) const {
        if (window.find_state() == nullptr) window.set_timer(window.key().start + length);
        window.state().add(value);
    }

    void on_timer(task& window, tidegate::event_time /*end*/) {
        const state& sums = window.state();
        window.emit(
            line_of(window.key().start, window.key().key, sums.count, sums.sum, sums.last, *keys));
        window.clear_state();
    }

    std::int64_t length;
    const support::key_style* keys;  // settled before the first timer, when the source resumes
    support::window_lines line_of{};
};

/// The input, and all that reading it has decided. It outlives the job, for the summary.
struct csv_input {
    /// A wrong file or column is refused here, before the output or the checkpoints are touched.
    explicit csv_input(const exactly_once::arguments& options)
        : rules(options),
          reader(options.input, options.columns, support::bookmarks::on, options.formats),
          assigner(rules, std::cerr),
          keys(options.keys()),
          follows(options.follow) {
        reader.follow(follows);
        reader.read_header();
        reader.follow(false);  // or a resume would wait for rows that a shorter input does not have
    }

    const support::window_rules& rules;
    support::row_reader reader;
    support::window_assigner assigner;
    support::key_style keys;
    bool follows;
    bool ended = false;
    std::function<void()> close_job{};
};

struct csv_source {
    bool read(tidegate::job_input<windowed_sum::key, windowed_sum::record>& input,
              const std::stop_token& stop) try {
        csv.reader.follow(csv.follows);
        auto rows = csv.reader.read_some(stop, input.room());
        for (support::row& row : rows) {
            const auto start = csv.assigner.admit(row);
            if (start) input.add({*start, std::move(row.key)}, row.value);
            input.add_watermark(csv.assigner.progress().closed_before);
        }
        csv.ended = rows.empty();
        return !csv.ended;
    } catch (const support::input_closed&) {
        csv.close_job();
        return true;
    }

    [[nodiscard]] std::string position() const {
        return support::encode_position(
            {csv.reader.position(), csv.assigner.progress(), csv.keys, csv.ended});
    }

    void resume(std::string_view position) {
        const support::source_position at =
            support::go_to_position(position, csv.reader, csv.rules);
        csv.assigner = {csv.rules, std::cerr, at.progress};
        csv.keys = at.keys;
        csv.ended = at.ended;
    }

    csv_input& csv;
};

/// A flag at its default is left out, so that a checkpoint from before the flag existed matches.
std::vector<tidegate::job_setting> settings_of(const exactly_once::arguments& given) {
    const support::window_options usual;
    const auto& [times, decimals] = given.formats;
    std::vector<tidegate::job_setting> settings = given.settings();
    if (times != usual.formats.times) settings.push_back({"--time-format", times.name()});
    if (decimals != usual.formats.decimals) {
        settings.push_back(
            {"--decimal-mark", decimals == support::decimal_mark::point ? "point" : "comma"});
    }
    if (given.max_jump != usual.max_jump) {
        settings.push_back({"--max-jump", support::format_duration(given.max_jump)});
    }
    if (given.raw_keys) settings.push_back({"--raw-keys", "given"});
    return settings;
}

void report_failure(const tidegate::checkpoint_failure& failed) {
    std::cerr << "checkpoint " << failed.id
              << " failed, and will be tried again: " << tidegate::describe(failed.cause) << '\n';
}

tidegate::job_options options_of(const exactly_once::arguments& given, const csv_input& input) {
    tidegate::job_options options{
        .settings = settings_of(given),
        .header = std::string(support::window_header),
        .subtasks = given.subtasks,
        .checkpoint_every = given.checkpoint_every,
        .barriers =
            given.unaligned ? tidegate::barrier_kind::unaligned : tidegate::barrier_kind::aligned,
        .channel_capacity = given.max_in_flight,
        .max_pending_output = std::size_t{4} << 20U,  // a checkpoint holds several copies of it
        .on_start =
            [&](const tidegate::recovery_point& from) {
                support::report_start(from);
                input.assigner.repeat_notes();
            },
        .on_checkpoint_failure = report_failure};
    // The cache would hide the latency that --state-latency is there to show.
    if (given.state_latency.count() != 0) options.memory_budget = 0;
    return support::with_display(std::move(options), given.checkpoint_dir, given.metrics_file);
}

void run(const exactly_once::arguments& given) {
    csv_input input{given};
    const tidegate::any_file_system files = support::file_system_for(given.checkpoint_dir);
    tidegate::mailbox main;
    tidegate::thread_pool workers{2};
    tidegate::thread_pool io{8, tidegate::sleep_at_once{}};

    tidegate::keyed_job job{
        csv_source{input},
        windowed_sum{given.window.count(), &input.keys},
        given.open_output(),
        {.home = main.get_executor(),
         .workers = workers.get_executor(),
         .io = io.get_executor(),
         .files = files,
         .directory = given.checkpoint_dir,
         .make_backend = [&] { return given.backend(io.get_executor(), main.get_executor()); }},
        with_savepoints(options_of(given, input), given, io.get_executor())};

    input.close_job = [&] { job.close(); };
    const tidegate::job_summary done = main.run_until(job.run());
    if (support::report_if_stopped(done)) return;
    // A job that had finished has resumed its source too, so running it again ends the same way.
    input.assigner.report_end();
    support::print_summary(input.assigner.progress().counts, done.results);
    input.assigner.refuse_if_mostly_late(
        "; for either, use a new --checkpoint-dir and a new --output");
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("exactly_once", [&] { run(exactly_once::arguments(argc, argv)); });
}
