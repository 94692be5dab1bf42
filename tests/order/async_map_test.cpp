// async_map: the order of results, watermarks, limits, time and shutdown.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace {

using namespace std::chrono_literals;
using tidegate::errc;
using tidegate::map_order;
using int_map = tidegate::async_map<int, int>;
using ints = std::vector<int>;

/// A map in front of a service that answers when the test says so. Watermark n shows as -n.
struct map_rig {
    explicit map_rig(int_map::options options) {
        map.emplace(
            place,
            [this](int input, std::stop_token stop) {
                called.push_back(input);
                stops[input] = std::move(stop);
                return (calls[input] = {}).get_future();
            },
            [this](int output) { out.push_back(output); }, std::move(options));
    }

    void submit(const ints& inputs) {
        for (const int input : inputs) {
            if (input < 0) {
                map->on_watermark([this, input] { out.push_back(input); });
            } else {
                map->submit(input);
            }
        }
        place.poll();
    }

    void answer(const ints& inputs) {
        for (const int input : inputs) {
            calls.extract(input).mapped().set_value(input);
            place.poll();
        }
    }

    void fail(int input, errc code = errc::closed) {
        calls.extract(input).mapped().set_exception(tidegate::error(code));
        place.poll();
    }

    void advance(tidegate::duration step) {
        clock.advance(step);
        place.poll();
    }

    /// How drain() ends, which must be now.
    std::error_code drained() {
        auto done = map->drain();
        place.poll();
        REQUIRE(done.is_ready());
        return test::code_of(std::move(done));
    }

    test::unread_failures unread;
    tidegate::manual_clock clock;
    tidegate::manual_executor place{clock};
    ints called;
    ints out;
    std::map<int, std::stop_token> stops;
    std::map<int, tidegate::promise<int>> calls;
    std::optional<int_map> map;
};

std::size_t last_digit(int input) { return static_cast<std::size_t>(input % 10); }

/// The stretches between watermarks, each sorted by `key` and otherwise left in its order.
ints sorted_between_watermarks(ints stream, std::size_t (*key)(int)) {
    for (auto from = stream.begin(); from != stream.end();) {
        const auto to = std::find_if(from, stream.end(), [](int each) { return each < 0; });
        std::stable_sort(from, to, [&](int a, int b) { return key(a) < key(b); });
        from = to == stream.end() ? to : to + 1;
    }
    return stream;
}

}  // namespace

TEST_CASE("results come in the order asked for, and none crosses a watermark", "[async_map]") {
    const auto [order, expected] = GENERATE(std::pair(map_order::ordered, ints{1, 2, -1, 3, 4}),
                                            std::pair(map_order::unordered, ints{2, 1, -1, 4, 3}));
    map_rig rig({.order = order});
    rig.submit({1, 2, -1, 3, 4});
    rig.answer({4, 3});
    CHECK(rig.out.empty());
    rig.answer({2, 1});
    CHECK(rig.out == expected);
    CHECK_FALSE(rig.drained());
}

TEST_CASE("a key has one call at a time, and is free as soon as that ends", "[async_map]") {
    map_rig rig({.order = map_order::by_key, .key_of = last_digit});
    rig.submit({11, -1, 12, 22, 21});
    CHECK(rig.called == ints{11, 12});
    rig.answer({12});  // not emitted yet, as it is behind the watermark
    CHECK(rig.called == ints{11, 12, 22});
    rig.answer({22, 11, 21});
    CHECK(rig.out == ints{11, -1, 12, 22, 21});
}

TEST_CASE("any order of answers gives each result once, in its place", "[async_map]") {
    const auto order = GENERATE(map_order::ordered, map_order::unordered, map_order::by_key);
    for (unsigned seed = 0; seed < 30; ++seed) {
        CAPTURE(order, seed);
        std::mt19937 random(seed);
        map_rig rig({.order = order, .capacity = 1 + seed, .key_of = last_digit});
        ints stream;
        for (int next = 1; next <= 100 || !rig.calls.empty();) {
            if (next <= 100 && random() % 3 != 0 && rig.map->try_submit(next)) {
                stream.push_back(next++);
                if (random() % 8 == 0) rig.submit({stream.emplace_back(-next)});
            } else if (!rig.calls.empty()) {
                const auto pick = static_cast<std::ptrdiff_t>(random() % rig.calls.size());
                rig.answer({std::next(rig.calls.begin(), pick)->first});
            }
            rig.place.poll();
        }
        REQUIRE_FALSE(rig.drained());
        const auto free_to_move = std::map<map_order, std::size_t (*)(int)>{
            {map_order::ordered, [](int) { return std::size_t{0}; }},
            {map_order::unordered, [](int input) { return static_cast<std::size_t>(input); }},
            {map_order::by_key, last_digit}}[order];
        REQUIRE(sorted_between_watermarks(rig.out, free_to_move) ==
                sorted_between_watermarks(stream, free_to_move));
    }
}

TEST_CASE("an input holds its slot until its result has been emitted", "[async_map]") {
    map_rig rig({.capacity = 2});
    rig.submit({1, 2});
    rig.answer({2});
    CHECK(rig.map->unemitted() == ints{1, 2});
    CHECK_FALSE(rig.map->try_submit(3));
    CHECK(test::code_thrown_by([&] { rig.map->submit(3); }) == errc::queue_full);
    auto room = rig.map->ready();
    CHECK_FALSE(room.is_ready());
    rig.answer({1});
    CHECK(room.is_ready());
    CHECK(rig.map->unemitted().empty());
}

TEST_CASE("a timeout stops the map, unless a fallback gives a result", "[async_map]") {
    const bool has_fallback = GENERATE(false, true);
    int_map::options options{.timeout = 10ms};
    if (has_fallback) options.fallback = [](int input, const auto&) { return input + 100; };
    map_rig rig(options);
    rig.submit({1});
    rig.advance(5ms);
    rig.submit({2});
    rig.advance(6ms);
    rig.answer({2});
    CHECK(rig.stops[1].stop_requested());
    CHECK_FALSE(rig.stops[2].stop_requested());
    rig.answer({1});  // too late to count
    CHECK(rig.out == (has_fallback ? ints{101, 2} : ints{}));
    CHECK(rig.drained() == (has_fallback ? std::error_code{} : errc::timed_out));
    CHECK(rig.place.pending_timers() == 0);
    CHECK(rig.unread.texts().empty());
}

TEST_CASE("a call is retried after its pause, even once the map is closed", "[async_map]") {
    map_rig rig({.timeout = 1s, .retry = {.initial_delay = 10ms, .jitter = 0}});
    rig.submit({1, 2});
    rig.map->close();
    CHECK(test::code_thrown_by([&] { rig.map->submit(3); }) == errc::closed);
    rig.fail(1);
    rig.answer({2});
    rig.advance(9ms);
    CHECK(rig.called == ints{1, 2});
    rig.advance(1ms);
    rig.answer({1});
    CHECK(rig.out == ints{1, 2});
    CHECK(rig.place.pending_timers() == 0);
}

TEST_CASE("what is before a failure comes out, and what is after it is stopped", "[async_map]") {
    map_rig rig({});
    rig.submit({1, -1, 2, 3, 4, -2});
    rig.fail(2, errc::no_state);
    rig.fail(3);
    rig.answer({1});
    CHECK(rig.stops[4].stop_requested());
    auto done = rig.map->drain();
    rig.place.poll();
    CHECK_FALSE(done.is_ready());
    rig.fail(4, errc::cancelled);
    CHECK(test::code_of(test::take(done)) == errc::no_state);
    CHECK(rig.out == ints{1, -1});
    CHECK(rig.map->unemitted() == ints{2, 3, 4});
    CHECK(rig.unread.texts() == std::vector<std::string>{tidegate::error(errc::closed).what()});
}

TEST_CASE("a watermark that throws stops the map", "[async_map]") {
    map_rig rig({});
    rig.submit({1});
    rig.map->on_watermark([] { throw tidegate::error(errc::no_state); });
    rig.submit({2});
    rig.answer({2, 1});
    CHECK(rig.out == ints{1});
    CHECK(rig.drained() == errc::no_state);
}

TEST_CASE("an input submitted by a watermark's action goes to the back", "[async_map]") {
    map_rig rig({});
    rig.submit({1});
    rig.map->on_watermark([&] { rig.map->submit(4); });
    rig.submit({2, -2, 3});
    rig.answer({1, 4, 3, 2});
    CHECK(rig.out == ints{1, 2, -2, 3, 4});
}

TEST_CASE("however a map is shut down, nothing more is emitted and drain settles", "[async_map]") {
    const auto order = GENERATE(map_order::ordered, map_order::by_key);
    const std::string how = GENERATE("cancel", "destroy", "close the executor");
    CAPTURE(order, how);
    map_rig rig({.order = order, .key_of = last_digit});
    rig.submit({11, 21, -1, 12});
    rig.answer({12});
    auto done = rig.map->drain();
    rig.place.poll();
    if (how == "cancel") rig.map->cancel();
    if (how == "destroy") rig.map.reset();
    if (how == "close the executor") rig.place.close();
    while (!rig.calls.empty()) rig.answer({rig.calls.begin()->first});
    REQUIRE(done.is_ready());
    CHECK(test::code_of(test::take(done)) ==
          (how == "close the executor" ? errc::executor_closed : errc::cancelled));
    CHECK(rig.out.empty());
}

TEST_CASE("options that cannot work are refused", "[async_map]") {
    const auto refusal = [](const int_map::options& options) {
        return test::code_thrown_by([&] { const map_rig rig(options); });
    };
    CHECK(refusal({.capacity = 0}) == errc::invalid_argument);
    CHECK(refusal({.order = map_order::by_key}) == errc::invalid_argument);
    CHECK(refusal({.retry = {.max_attempts = 0}}) == errc::invalid_argument);
}

TEST_CASE("coroutines map move-only inputs through a pool, more than fit at once", "[async_map]") {
    using box = std::unique_ptr<int>;
    tidegate::mailbox main;
    const tidegate::thread_pool pool{2};
    ints out;
    tidegate::async_map<box, box> map{
        main,
        [&](const box& input, const std::stop_token&) -> tidegate::lazy<box> {
            auto copy = tidegate::async(pool.get_executor(), [&] { return *input; });
            co_return std::make_unique<int>(co_await std::move(copy));
        },
        [&](box output) { out.push_back(*output); },
        {.capacity = 3}};
    ints expected;
    for (int i = 0; i < 200; ++i) {
        auto input = std::make_unique<int>(expected.emplace_back(i));
        // NOLINTNEXTLINE(bugprone-use-after-move): a refusal leaves it as it was
        if (!map.try_submit(std::move(input))) map.submit(std::move(input));
    }
    main.run_until(map.drain());
    CHECK(out == expected);
}
