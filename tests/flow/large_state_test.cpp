// State that is larger than the memory budget, collections, and a time to live.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/keyed_job.hpp>

#include "flow/ledger_model.hpp"
#include "flow/one_thread.hpp"
#include "flow/seeded_life.hpp"
#include "flow/watched_backend.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {
namespace large_state {

using namespace std::chrono_literals;

struct event {
    int key = 0;
    tidegate::event_time time = 0;

    TIDEGATE_FIELDS(key, time);
};

/// Counts the states that are in memory.
struct counted {
    counted() noexcept { most = std::max(most, ++alive); }
    counted(const counted& /*other*/) noexcept : counted() {}
    counted& operator=(const counted&) = default;
    ~counted() { --alive; }

    static inline std::size_t alive = 0;
    static inline std::size_t most = 0;
    int number = 0;
    TIDEGATE_FIELDS(number);
};

struct holding {
    counted count;
    std::string text;
    tidegate::state_list<int> list;
    tidegate::state_map<int, int> map;

    TIDEGATE_FIELDS(count, text, list, map);
};

using context = tidegate::keyed_context<int, holding, int>;

enum class backend { memory, without_scan, with_scan };

/// A job that runs for as long as the test gives it events.
struct live_job {
    live_job() = default;
    live_job(const live_job&) = delete;
    live_job& operator=(const live_job&) = delete;
    ~live_job() {
        if (!site.outcome.valid()) return;
        flow->cancel();
        (void)tidegate::result<void>::of([&] { site.finish(); }).failure();
    }

    void start(backend kind = backend::without_scan) {
        auto keyed = flow.emplace()
                         .read("events", events)
                         .event_time(&event::time, 0, tidegate::drop_late)
                         .key_by(&event::key);
        (time_to_live == 0 ? keyed : keyed.expire_after(time_to_live))
            .process<holding, int>("stage", on_record, on_timer)
            .write("rows", rows);
        const auto here = site.loop.get_executor();
        tidegate::job_environment places{here, here, here, site.files, "job"};
        if (kind == backend::without_scan) {
            places.make_backend = [=, this] { return test::watched_backend(here, traffic); };
        } else if (kind == backend::with_scan) {
            places.make_backend = [=, this] { return test::scannable_backend(here, traffic); };
        }
        site.outcome = flow->run(places, options);
    }

    void stop() {
        flow->close();
        site.finish();
    }

    /// Gives each key in the range an event, lets a checkpoint pass, and returns the traffic.
    test::backend_traffic give(int first, int end, tidegate::event_time time = 0) {
        traffic.reads = traffic.writes = traffic.bytes_written = 0;
        for (int key = first; key < end; ++key) events.push({key, time});
        site.pass(2s);
        return traffic;
    }

    [[nodiscard]] std::size_t stored_bytes() const {
        std::size_t total = 0;
        for (const auto& [name, size] : traffic.sizes) total += size;
        return total;
    }

    std::function<void(context&, const event&)> on_record;
    std::function<void(context&, tidegate::event_time)> on_timer = [](context& at, auto) {
        at.emit(at.key());
        at.erase();
    };
    tidegate::event_time time_to_live = 0;
    tidegate::job_options options{.subtasks = 1, .channel_capacity = 64, .memory_budget = 40'000};

    test::backend_traffic traffic;
    test::live_source<event> events;
    tidegate::memory_sink<int> rows;
    test::one_thread site;
    std::optional<tidegate::dataflow> flow;
};

void count_records(context& at, const event& /*given*/) { at.emit(++at.state().count.number); }

void build_ledger(tidegate::dataflow& flow, const std::vector<ledger::order>& orders,
                  tidegate::seeded_scheduler& scheduler, bool waits,
                  const tidegate::memory_sink<std::string>& rows) {
    const seeded::uneven_split<ledger::order> source{&orders, &scheduler,
                                                     [](auto& input, const ledger::order& each) {
                                                         input.add(each);
                                                         input.add_watermark(each.watermark);
                                                     }};
    const auto timed =
        flow.read("orders", source)
            .event_time(&ledger::order::time, tidegate::source_watermarks, tidegate::drop_late);
    const auto on_timer = [](auto& at, tidegate::event_time, tidegate::timer_tag tag) {
        ledger::on_timer(at, tag);
    };
    const auto slowly = [](auto& at, ledger::order given) -> tidegate::lazy<void> {
        const std::chrono::milliseconds pause(given.number % 3);
        if (pause.count() != 0) co_await tidegate::sleep_for(at.get_executor(), pause);
        ledger::on_order(at, given);
    };
    const auto at_once = [](auto& at, const ledger::order& given) { ledger::on_order(at, given); };
    // The bytes of such a key are not in its order.
    const auto as_pair = [](const ledger::order& given) { return std::pair(given.key - 9, 0); };
    if (waits) {
        timed.key_by(&ledger::order::key)
            .expire_after(ledger::time_to_live)
            .process<ledger::book, std::string>("books", slowly, on_timer)
            .write("rows", rows);
    } else {
        timed.key_by(as_pair)
            .expire_after(ledger::time_to_live)
            .process<ledger::book, std::string>("books", at_once, on_timer)
            .write("rows", rows);
    }
}

TEST_CASE("lists, maps, timers and a time to live hold through any crash", "[state]") {
    const auto run = [](tidegate::seeded_scheduler& scheduler) {
        const std::vector<ledger::order> orders = ledger::random_orders(scheduler.random());
        const bool waits = scheduler.random().chance(0.5);
        const tidegate::memory_sink<std::string> rows;
        seeded::lives(scheduler, [&](tidegate::dataflow& flow) {
            build_ledger(flow, orders, scheduler, waits, rows);
        }).run();
        seeded::insist(rows.rows() == ledger::model::run(orders), "the output is the model's");
    };
    REQUIRE_NOTHROW(tidegate::for_each_seed(test::affordable(60U, 4U), run));
}

TEST_CASE("a list and a map behave as the standard ones do", "[state]") {
    tidegate::seeded_random random(7);
    tidegate::state_list<int> list;
    std::deque<int> plain_list;
    tidegate::state_map<int, int> map;
    std::map<int, int> plain_map;
    for (int step = 0; step < 500; ++step) {
        const auto key = static_cast<int>(random.below(20));
        if (plain_list.empty() || key < 10) {
            list.push_back(step);
            plain_list.push_back(step);
            REQUIRE((map[key] += step) == (plain_map[key] += step));
        } else {
            key < 17 ? list.pop_front() : list.pop_back();
            key < 17 ? plain_list.pop_front() : plain_list.pop_back();
            REQUIRE(map.erase(key - 10) == (plain_map.erase(key - 10) == 1));
        }
        REQUIRE(tidegate::encode(list) ==
                tidegate::encode(std::vector(plain_list.begin(), plain_list.end())));
        REQUIRE(tidegate::encode(map) == tidegate::encode(plain_map));
    }
    CHECK(tidegate::shape_of<decltype(list)>() == tidegate::shape_of<std::vector<int>>());
    CHECK(tidegate::shape_of<decltype(map)>() == tidegate::shape_of<decltype(plain_map)>());
    list.clear();
    CHECK(test::code_thrown_by([&] { list.pop_front(); }) == tidegate::errc::invalid_argument);
}

TEST_CASE("a change to a large list, map or set of timers writes that change", "[state]") {
    live_job job;
    job.options.memory_budget = 100'000'000;
    job.on_record = [](context& at, const event& given) {
        holding& kept = at.state();
        for (int more = kept.list.empty() ? 2000 : 1; more > 0; --more) {
            const auto size = static_cast<int>(kept.list.size());
            kept.list.push_back(size);
            kept.map[size] = size;
            at.set_timer(1000 + size);
        }
        kept.list.change(5) += 1;
        kept.map.erase(static_cast<int>(given.time));
        at.emit(kept.list[5]);
    };
    job.start();
    CHECK(job.give(0, 1).writes > 5900);
    CHECK(job.give(0, 1, 1).writes <= 6);
    job.stop();
    job.start();
    const test::backend_traffic resumed = job.give(0, 1, 2);
    CHECK((resumed.writes <= 6 && resumed.bytes_written < 100));
    CHECK(job.rows.rows() == std::vector{6, 7, 8});
}

TEST_CASE("timers fire in the order of their keys, with few of the keys in memory", "[state]") {
    const unsigned subtasks = GENERATE(range(test::affordable(2U, 3U), 4U));  // after the restart
    live_job job;
    job.options.subtasks = 2;
    job.on_record = [](context& at, const event& /*given*/) {
        ++at.state().count.number;
        at.set_timer(1000);
    };
    counted::most = 0;
    job.start();
    std::vector<int> expected;
    for (int hundred = 0; hundred < 30; ++hundred) {
        for (int key = hundred; key < 3000; key += 30) job.events.push({key, 0});
        job.site.pass(100ms);
        while (expected.size() < 100 * static_cast<std::size_t>(hundred + 1)) {
            expected.push_back(static_cast<int>(expected.size()));
        }
    }
    job.stop();
    job.options.subtasks = subtasks;
    job.start();
    job.events.end();
    job.site.finish();
    CHECK(job.rows.rows() == expected);
    CHECK(counted::most < 400);
    CHECK(job.traffic.sizes.empty());
}

TEST_CASE("timers that were deleted leave the back end long before their time", "[state]") {
    live_job job;
    job.on_record = [](context& at, const event& given) {
        at.delete_timer(1'000'000 + given.time - 1);
        at.set_timer(1'000'000 + given.time);
    };
    job.start();
    job.give(0, 200);
    const std::size_t at_first = job.stored_bytes();
    for (int time = 1; time < 20; ++time) job.give(0, 200, time);
    CHECK(job.stored_bytes() < 4 * at_first);
}

TEST_CASE("a key that comes often stays in the cache while others pass through", "[state]") {
    live_job job;
    job.on_record = count_records;
    job.start();
    job.give(0, 500);
    for (int key = 500; key < test::affordable(1000, 700); key += 10) {
        job.events.push({0, 0});
        CHECK(job.give(key, key + 10).reads <= (key == 500 ? 11 : 10));
    }
}

TEST_CASE("states that grow leave the cache, with no new key and no checkpoint", "[state]") {
    live_job job;
    job.options.checkpoint_every = tidegate::duration::max();
    job.on_record = [](context& at, const event& given) {
        at.state().text.append(static_cast<std::size_t>(given.time), 'x');
    };
    job.start();
    CHECK(job.give(0, 10).writes == 0);
    CHECK(job.give(0, 10, 10'000).writes >= 5);
}

TEST_CASE("a state expires after its key's latest record, and leaves the back end", "[state]") {
    live_job job;
    job.time_to_live = 100;
    job.on_record = count_records;
    job.start();
    job.give(0, 300, 0);
    job.give(0, 1, 100);
    job.give(1, 2, 101);  // brings the watermark to 100, and so is the last to find its state
    job.give(0, 3, 101);
    const std::vector<int> rows = job.rows.rows();
    CHECK(std::vector(rows.begin() + 300, rows.end()) == std::vector{2, 2, 3, 3, 1});
    job.give(1000, 1001, 1000);
    CHECK(job.traffic.sizes.size() == 2);  // that key, and the page with its timer
}

/// A `keyed_job`'s source and logic. Each event also moves the watermark to its own time.
struct forgetful_job {
    using key = int;
    using record = tidegate::event_time;
    using state = int;

    bool read(tidegate::job_input<key, record>& input, const std::stop_token& /*stop*/) const {
        for (const event& each : events) {
            input.add_watermark(each.time);
            input.add(each.key, each.time);
        }
        return false;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}

    static int expire_after() { return 10; }
    static tidegate::event_time time_of(record time) { return time; }
    static void on_record(tidegate::job_task<key, state>& at, record /*time*/) {
        at.emit(std::to_string(++at.state()));
    }

    std::vector<event> events{{1, 0}, {1, 9}, {2, 18}, {1, 18}, {1, 28}, {2, 28}};
};

TEST_CASE("a keyed_job's state expires too", "[state]") {
    test::one_thread site;
    const auto here = site.loop.get_executor();
    const tidegate::memory_output output;
    tidegate::keyed_job job{
        forgetful_job{}, forgetful_job{}, output, {here, here, here, site.files, "job"}};
    site.outcome = job.run();
    site.finish();
    CHECK(output.contents() == "121311");
}

TEST_CASE("a time to live can be added, changed and removed", "[state]") {
    const auto [before, after, count] = GENERATE(table<int, int, int>(
        {{0, 100, 1}, {0, 900, 2}, {100, 900, 2}, {900, 100, 1}, {100, 0, 2}}));
    const backend kind = GENERATE(backend::memory, backend::with_scan);
    live_job job;
    job.on_record = count_records;
    job.time_to_live = before;
    job.start(kind);
    job.give(0, 200, 10);
    job.stop();
    job.time_to_live = after;
    job.start(kind);
    job.give(-1, 0, 500);
    job.give(0, 200, 500);
    const std::vector<int> rows = job.rows.rows();
    CHECK(std::vector(rows.begin() + 201, rows.end()) == std::vector(200, count));
}

TEST_CASE("what needs a scan is refused by name, if the back end has none", "[state]") {
    live_job job;
    job.on_record = count_records;
    job.start();
    job.give(0, 1, 10);
    job.stop();
    job.time_to_live = 100;
    job.start();
    CHECK_THROWS_WITH(job.site.finish(), Contains("changing the time to live of stage \"stage\"") &&
                                             Contains("has scan()"));
    job.time_to_live = 0;
    job.start();
    job.give(0, 1, 10);
    CHECK(job.rows.rows() == std::vector{1, 2});
}

TEST_CASE("a job whose state files are lost while it runs writes them again", "[state]") {
    live_job job;
    job.on_record = [](context& at, const event& given) {
        at.state().text.assign(2000, 'x');
        count_records(at, given);
    };
    const test::unread_failures unread;
    job.start(backend::memory);
    job.give(0, 100);
    for (const tidegate::file_info& file : job.site.files.list("job")) {
        if (file.path.find("/state-") != std::string::npos) job.site.files.remove(file.path);
    }
    for (int again = 0; again < 4; ++again) job.give(0, 50);
    job.stop();
    job.start(backend::memory);
    job.give(99, 100);
    CHECK(job.rows.rows().size() == 301);
    CHECK(job.rows.rows().back() == 2);
}

}  // namespace large_state
}  // namespace
