// Each part at a usual size and at ten times that. A round makes the part, fills it with all its
// items at once, empties it and destroys it, on one thread.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel.hpp>
#include <tidegate/files.hpp>
#include <tidegate/order.hpp>
#include <tidegate/shuffle.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

using item_count = std::uint32_t;

/// Every record is admitted before the first is answered.
void hold_records(item_count records, item_count keys) {
    tidegate::mailbox loop;
    tidegate::keyed_runner<item_count> runner{loop, {.max_in_flight = records}};
    std::vector<tidegate::promise<>> answers(records);
    item_count started = 0;
    for (item_count i = 0; i < records; ++i) {
        runner.submit(i % keys, [&started, &answer = answers[i]] {
            ++started;
            return answer.get_future();
        });
    }
    check(started == keys);
    for (auto& answer : answers) answer.set_value();
    loop.run_until(runner.drain());
    check(started == records);
}

void busy_keys(item_count keys) { hold_records(keys, keys); }
void records_in_flight(item_count records) { hold_records(records, 1'000); }

/// The oldest epoch's record is the last to finish.
void pending_epochs(item_count pending) {
    tidegate::epoch_manager<> epochs;
    std::vector<tidegate::epoch_manager<>::ticket> tickets(pending);
    item_count finished = 0;
    for (auto& ticket : tickets) {
        ticket = epochs.on_record();
        epochs.on_non_record(tidegate::epoch_mode::parallel, [&finished] { ++finished; });
    }
    for (; !tickets.empty(); tickets.pop_back()) tickets.back().complete();
    check(finished == pending);
}

/// A key has one timer, at a random time.
void event_timers(item_count timers) {
    using runner_type = tidegate::keyed_runner<item_count, tidegate::with_event_timers<>>;
    tidegate::mailbox loop;
    runner_type runner{loop};
    item_count fired = 0;
    runner.on_timer([&fired](runner_type::context&, tidegate::event_time) { ++fired; });
    for (item_count key = 0; key < timers; ++key) {
        runner.submit(key, [](runner_type::context& task) {
            task.set_timer(static_cast<tidegate::event_time>(splitmix64(task.key()) >> 32U));
        });
    }
    runner.on_watermark(tidegate::epoch_mode::parallel, tidegate::end_of_time, [] {});
    loop.run_until(runner.drain());
    check(fired == timers);
}

void clock_timers(item_count timers) {
    tidegate::manual_clock clock;
    tidegate::mailbox loop{clock};
    const tidegate::mailbox_executor place = loop.get_executor();
    std::vector<tidegate::timer> pending;
    pending.reserve(timers);
    item_count fired = 0;
    for (item_count i = 0; i < timers; ++i) {
        const std::chrono::microseconds delay(splitmix64(i) % 1'000'000 + 1);
        pending.push_back(place.execute_at(place.now() + delay, [&fired] { ++fired; }));
    }
    clock.advance(std::chrono::seconds(1));
    loop.poll();
    check(fired == timers);
}

/// Each subtask joins, sends 100 requests and leaves.
void queue_subtasks(item_count subtasks) {
    constexpr item_count requests = 100;
    tidegate::request_queue<item_count> queue;
    std::vector<tidegate::queue_subtask<item_count>> members;
    while (members.size() < subtasks) members.push_back(queue.join());
    for (item_count i = 0; i < requests; ++i) {
        for (auto& member : members) member.push(1);
    }
    members.clear();
    queue.close();
    item_count received = 0;
    queue.run([&received](tidegate::subtask_id, item_count request) { received += request; });
    check(received == subtasks * requests);
}

/// Each subtask saves 8 KiB in one checkpoint, and has it restored.
void save_channels(item_count subtasks, item_count per_file) {
    static const std::vector<std::byte> data(8 << 10);
    tidegate::manual_executor io;
    tidegate::channel_state_factory factory{
        io.get_executor(), tidegate::memory_file_system{}, "dir", {.subtasks_per_file = per_file}};
    std::vector<tidegate::channel_state_writer> writers;
    while (writers.size() < subtasks) writers.push_back(factory.join("subtask"));
    std::vector<tidegate::future<tidegate::channel_state>> saved;
    for (auto& writer : writers) {
        saved.push_back(writer.start(1));
        writer.add_output(1, {}, tidegate::buffer::borrowed(data));
        writer.finish_input(1);
        writer.finish_output(1);
        io.poll();
    }
    std::size_t restored = 0;
    const auto on_data = [&restored](tidegate::const_bytes bytes) { restored += bytes.size(); };
    tidegate::channel_state_reader reader;
    for (auto& state : saved) {
        reader.add(std::move(state).get(), {{tidegate::channel_side::output, {}, on_data}});
    }
    reader.restore();
    check(restored == subtasks * data.size());
}

void channel_subtasks(item_count subtasks) { save_channels(subtasks, 5); }
void subtasks_in_one_file(item_count subtasks) { save_channels(subtasks, subtasks); }

/// One file of 64 bytes is copied to that many names.
void copied_files(item_count copies) {
    const tidegate::memory_file_system files;
    tidegate::write_file(files, "source", std::string(64, 'x'));
    std::vector<tidegate::copy_request> requests;
    requests.reserve(copies);
    for (item_count i = 0; i < copies; ++i)
        requests.push_back({"source", "to/" + std::to_string(i)});
    tidegate::mailbox io;
    io.run_until(tidegate::copy_files(io.get_executor(), files, std::move(requests)));
    check(files.list("to").size() == copies);
}

/// Each producer of one reducer makes a partition, 100 on a worker, and then the job ends.
void tracked_partitions(item_count partitions) {
    constexpr tidegate::job_id job = 1;
    const auto acknowledge = [](tidegate::worker_id, const tidegate::worker_request&,
                                const std::stop_token&) { return tidegate::make_ready_future(); };
    tidegate::mailbox loop;
    tidegate::partition_tracker<> tracker{loop, tidegate::local_shuffle(acknowledge)};
    tidegate::task_connection to_reducer{std::vector<item_count>(partitions), {partitions}};
    std::iota(to_reducer.producers.begin(), to_reducer.producers.end(), 0);
    tracker.add_job(job);
    tracker.connect(job, to_reducer);
    for (const item_count task : to_reducer.producers) {
        tidegate::started_task started = tracker.start({job, task}, task / 100, {{}});
        loop.run_until(std::move(started.outputs));
        tracker.finish(started.attempt);
    }
    check(tracker.status().finished == partitions);
    loop.run_until(tracker.abort_job(job));
}

struct part {
    const char* name;
    void (*round)(item_count items);
    item_count usual;
};

void measure_part(benchmark::State& state, void (*round)(item_count), item_count items) {
    measure(state, items, [=] { round(items); });
    state.counters["items"] = items;
}

[[maybe_unused]] const bool parts_registered = [] {
    for (const auto& [name, round, usual] : {
             part{"keys", busy_keys, 6'000},
             part{"records", records_in_flight, 6'000},
             part{"epochs", pending_epochs, 10'000},
             part{"event_timers", event_timers, 10'000},
             part{"clock_timers", clock_timers, 10'000},
             part{"queue_subtasks", queue_subtasks, 100},
             part{"channel_subtasks", channel_subtasks, 100},
             part{"subtasks_in_a_file", subtasks_in_one_file, 100},
             part{"files", copied_files, 2'000},
             part{"partitions", tracked_partitions, 10'000},
         }) {
        for (const item_count times : {1U, 10U}) {
            const std::string id = std::string("scale/") + name + "/" + std::to_string(times);
            benchmark::RegisterBenchmark(id.c_str(), measure_part, round, usual * times)
                ->UseRealTime();
        }
    }
    return true;
}();

}  // namespace
}  // namespace bench
