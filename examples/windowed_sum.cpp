// Sums a column for each key and tumbling window of an out-of-order stream, with the state in a
// store on another thread. Rows of different windows overlap their trips to the store; rows of one
// window keep their order; and a window is printed only when every row before its watermark is in.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "support/options.hpp"
#include "support/row_reader.hpp"
#include "support/window.hpp"
#include "support/window_assigner.hpp"
#include "support/window_writer.hpp"

namespace {

using support::window_id;
using support::window_state;
using windows = std::map<window_id, window_state>;

/// Stands in for a remote store: its data lives on a thread of its own, and it is served in
/// batches.
class window_store {
public:
    window_store(tidegate::mailbox& main, std::chrono::milliseconds latency)
        : latency_(latency),
          reads_(main, std::bind_front(&window_store::read_batch, this), one_at_a_time),
          writes_(main, std::bind_front(&window_store::write_batch, this), one_at_a_time) {}

    /// The caller sees to it that nothing comes between this read and its write.
    tidegate::lazy<void> add(const window_id& id, std::optional<double> value) {
        entry updated{id, {}};
        updated.second = co_await reads_.call(id);
        updated.second.add(value);
        co_await writes_.call(std::move(updated));
    }

    /// Removes and returns the windows that start before `end`.
    tidegate::future<windows> take_before(std::int64_t end) {
        return trip([this, end] {
            windows taken;
            while (!data_.empty() && data_.begin()->first.start < end) {
                taken.insert(taken.end(), data_.extract(data_.begin()));
            }
            return taken;
        });
    }

private:
    using entry = std::pair<window_id, window_state>;

    // While the store is busy, requests gather into the next batch.
    static constexpr tidegate::batcher_options one_at_a_time{.max_batches_in_flight = 1};

    tidegate::future<void> read_batch(tidegate::batch<window_id, window_state> batch) {
        return trip([this, batch] {
            for (auto& call : batch) call.reply(data_[call.request]);
        });
    }

    tidegate::future<void> write_batch(tidegate::batch<entry, void> batch) {
        return trip([this, batch] {
            for (auto& call : batch) {
                data_[call.request.first] = call.request.second;
                call.reply();
            }
        });
    }

    template <std::invocable Work>
    tidegate::future<std::invoke_result_t<Work>> trip(Work work) {
        return tidegate::async(thread_.get_executor(), [this, work] {
            std::this_thread::sleep_for(latency_);
            return work();
        });
    }

    std::chrono::milliseconds latency_;
    windows data_;
    tidegate::thread_pool thread_{1};
    tidegate::batcher<window_id, window_state> reads_;
    tidegate::batcher<entry, void> writes_;
};

struct job_policy : tidegate::default_runner_policy {
    template <std::same_as<window_id> Id>
    struct hash {
        std::size_t operator()(const Id& id) const {
            return std::hash<std::string>{}(id.key) ^ std::hash<std::int64_t>{}(id.start);
        }
    };

    /// Ends the wait for a quiet input when the job has failed.
    struct observer : tidegate::no_epoch_observer {
        void on_failed(tidegate::epoch_id, const std::exception_ptr&) const noexcept {
            std::stop_source(stop).request_stop();
        }

        std::stop_source stop;
    };
};

using runner = tidegate::keyed_runner<window_id, job_policy>;

class windowed_sum {
public:
    explicit windowed_sum(support::window_options options) : options_(std::move(options)) {}

    void run() {
        // After a bad row, the windows that had closed before it are still printed.
        const auto fed = tidegate::result<void>::of([this] { feed(); });
        main_.run_until(runner_.drain());
        fed.value();
        assigner_.report_end();
        output_.finish(assigner_.progress().counts);
        assigner_.refuse_if_mostly_late();
    }

private:
    void feed() {
        const auto read = [this, stop = runner_.observer().stop.get_token()] {
            return input_.read_some(stop);
        };
        while (true) {
            // The mailbox runs during the wait, so a quiet input holds nothing back.
            auto rows = main_.run_until(tidegate::async(io_.get_executor(), read));
            if (rows.empty()) break;
            for (support::row& row : rows) on_row(std::move(row));
        }
        on_watermark(std::numeric_limits<std::int64_t>::max());
    }

    void on_row(support::row row) {
        if (const auto start = assigner_.admit(row)) add({*start, std::move(row.key)}, row.value);
        on_watermark(assigner_.progress().closed_before);
    }

    /// The window is the key, so its rows take turns.
    void add(window_id id, std::optional<double> value) {
        runner_.submit(std::move(id), [this, value](runner::context& task) {
            return store_.add(task.key(), value);
        });
    }

    /// The action runs after every earlier row, and the next one waits for the future it returns.
    void on_watermark(std::int64_t closed_before) {
        if (closed_before <= closed_before_) return;
        closed_before_ = closed_before;
        const auto mode = options_.parallel_epochs ? tidegate::epoch_mode::parallel
                                                   : tidegate::epoch_mode::serial;
        runner_.on_non_record(mode, [this, closed_before] {
            return store_.take_before(closed_before)
                .then(io_.get_executor(), [this](const windows& closed) { print(closed); });
        });
    }

    void print(const windows& closed) {
        for (const auto& [id, state] : closed) {
            output_.write(id.start, id.key, state.count, state.sum, state.last);
        }
        output_.flush();
    }

    support::window_options options_;
    support::row_reader input_{options_.input, options_.columns, support::bookmarks::off,
                               options_.formats};
    support::window_writer output_{stdout, stderr, options_.keys()};
    support::window_assigner assigner_{options_, std::cerr};
    std::int64_t closed_before_ = std::numeric_limits<std::int64_t>::min();

    tidegate::mailbox main_;
    tidegate::thread_pool io_{2, tidegate::sleep_at_once{}};  // one may wait on a quiet input
    window_store store_{main_, options_.state_latency};
    runner runner_{main_, {.max_in_flight = options_.max_in_flight}};
};

}  // namespace

int main(int argc, char** argv) {
    return support::run_main(
        "windowed_sum", [&] { windowed_sum(support::parse_window_options(argc, argv)).run(); });
}
