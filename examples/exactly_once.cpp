// The windowed sum as a job that can be killed at any moment. Started again, it goes on from its
// last checkpoint, and its output file ends with nothing missing and nothing twice.
#include <cstdint>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <tidegate/checkpoint.hpp>
#include <tidegate/future.hpp>

#include "exactly_once/arguments.hpp"
#include "support/row_reader.hpp"
#include "support/storage.hpp"
#include "support/window.hpp"
#include "support/window_writer.hpp"

namespace {

/// What rows and timers do. A window is a key, with a timer at its end.
struct windowed_sum {
    using key = support::window_id;
    using record = std::optional<double>;
    using state = support::window_state;
    using task = tidegate::job_task<key, state>;

    tidegate::lazy<void> on_record(task& window, record value) const {
        const std::optional<state> before = co_await window.read();
        if (!before) window.set_timer(window.key().start + length);
        state sums = before.value_or(state{});
        sums.add(value);
        co_await window.write(sums);
    }

    tidegate::lazy<void> on_timer(task& window, tidegate::event_time /*end*/) {
        const state sums = (co_await window.read()).value();
        window.emit(line_of(window.key().start, window.key().key, sums.count, sums.sum, sums.last));
        co_await window.erase();
    }

    std::int64_t length;
    support::window_lines line_of{};
};

/// What a checkpoint keeps of the source.
struct csv_position {
    support::bookmark place;
    support::stream_progress progress;
    bool ended = false;

    static auto fields(auto& self) { return std::tie(self.place, self.progress, self.ended); }
};

class csv_source {
public:
    /// A wrong file or column is refused here, before the output or the checkpoints are touched.
    explicit csv_source(const support::window_options& options)
        : options_(options), reader_(options.input, options.columns, support::bookmarks::on) {
        reader_.read_header();
    }

    bool read(tidegate::job_input<windowed_sum::key, windowed_sum::record>& input,
              const std::stop_token& stop) {
        auto rows = reader_.read_some(stop, input.room());
        for (support::row& row : rows) {
            const auto start = at_.progress.admit(row.time_ms, options_.window, options_.lateness);
            if (!start) continue;
            input.add({*start, std::move(row.key)}, row.value);
            input.add_watermark(at_.progress.closed_before);
        }
        at_.place = reader_.position();
        at_.ended = rows.empty();
        return !at_.ended;
    }

    [[nodiscard]] std::string position() const { return tidegate::encode(at_); }

    void resume(std::string_view position) {
        at_ = tidegate::decode<csv_position>(position);
        if (!reader_.skip_to(at_.place) || (at_.ended && !reader_.read_some().empty())) {
            throw std::runtime_error(
                "the checkpoint is of a different input; to start over, use a new "
                "--checkpoint-dir");
        }
    }

private:
    const support::window_options& options_;
    support::row_reader reader_;
    csv_position at_;
};

void report_start(const tidegate::recovery_point& from) {
    for (const auto& damaged : from.damaged) std::cerr << "passed over: " << damaged.cause << '\n';
    if (from.checkpoint) std::cerr << "resuming from checkpoint " << from.checkpoint->id << '\n';
}

void run(const exactly_once::arguments& given) {
    csv_source source{given};
    const tidegate::any_file_system files = support::file_system_for(given.checkpoint_dir);
    tidegate::mailbox main;
    tidegate::thread_pool workers{2};
    tidegate::thread_pool io{8, tidegate::sleep_at_once{}};

    tidegate::keyed_job job{
        std::move(source),
        windowed_sum{given.window.count()},
        tidegate::output_file{given.output},
        {.home = main.get_executor(),
         .workers = workers.get_executor(),
         .io = io.get_executor(),
         .files = files,
         .directory = given.checkpoint_dir,
         .make_backend = [&] { return given.backend(io.get_executor(), main.get_executor()); }},
        {.settings = given.settings(),
         .header = std::string(support::window_header),
         .subtasks = given.subtasks,
         .checkpoint_every = given.checkpoint_every,
         .barriers =
             given.unaligned ? tidegate::barrier_kind::unaligned : tidegate::barrier_kind::aligned,
         .watermarks =
             given.parallel_epochs ? tidegate::epoch_mode::parallel : tidegate::epoch_mode::serial,
         .max_in_flight = given.max_in_flight,
         .on_start = report_start}};

    const tidegate::job_summary done = main.run_until(job.run());
    const auto end = tidegate::decode<csv_position>(done.source_position);
    support::print_summary(end.progress.counts, done.results);
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("exactly_once", [&] { run(exactly_once::arguments(argc, argv)); });
}
