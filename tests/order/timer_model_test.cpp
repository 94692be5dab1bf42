// Holds event timers against running the same stream one task at a time.
//
// A seed gives the stream, the limits, the order of completions, a failure and the restarts.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace timer_model {
namespace {

using tidegate::epoch_id;
using tidegate::event_time;
using runner = tidegate::keyed_runner<int, tidegate::with_event_timers<>>;
using timer_set = std::set<std::pair<event_time, int>>;

constexpr int key_count = 6;
constexpr event_time not_a_timer = -1000;
constexpr epoch_id no_epoch = std::numeric_limits<epoch_id>::max();

enum class kind { record, watermark, barrier };

struct input {
    kind what = kind::record;
    int key = 0;
    event_time time = 0;
    tidegate::epoch_mode mode = serial;
};

/// A task as its key saw it.
struct event {
    event_time timer = not_a_timer;
    event_time watermark = 0;
    epoch_id epoch = 0;
    unsigned answers = 0;  // of set_timer and delete_timer

    friend bool operator==(const event&, const event&) = default;
};

using histories = std::array<std::vector<event>, key_count>;

struct effects {
    std::function<bool(event_time)> set;
    std::function<bool(event_time)> erase;
    std::function<void()> derive;
};

/// What a task does depends on all that its key has seen, so any change of order shows.
void act(std::vector<event>& history, event now, unsigned salt, const effects& does) {
    std::minstd_rand random(salt * 1000 + static_cast<unsigned>(history.size()) + 1);
    random.discard(3);
    const event_time base = std::clamp<event_time>(now.watermark, 0, 200);
    for (auto left = history.size() < 40 ? random() % 4 : 0; left > 0; --left) {
        const event_time time = base - 4 + static_cast<event_time>(random() % 20);
        const auto choice = random() % 10;
        if (choice == 0) {
            does.derive();
        } else {
            now.answers = now.answers * 2 + ((choice < 6 ? does.set : does.erase)(time) ? 1 : 0);
        }
    }
    history.push_back(now);
}

std::vector<input> make_stream(std::mt19937& random) {
    std::vector<input> stream;
    const auto keys = 1 + random() % key_count;
    const auto serial_in_four = random() % 5;
    event_time time = 0;
    for (auto left = 10 + random() % 40; left > 0; --left) {
        const auto choice = random() % 12;
        if (choice < 8) {
            stream.push_back({kind::record, static_cast<int>(random() % keys)});
        } else if (choice < 11) {
            time += static_cast<event_time>(random() % 12) - 2;
            stream.push_back(
                {kind::watermark, 0, time, random() % 4 < serial_in_four ? serial : parallel});
        } else {
            stream.push_back({kind::barrier});
        }
    }
    stream.push_back({kind::watermark, 0, tidegate::end_of_time, parallel});
    stream.push_back({kind::record, 0});  // whose timers no watermark will come for
    return stream;
}

/// The synchronous model.
class one_at_a_time {
public:
    one_at_a_time(const std::vector<input>& stream, unsigned seed) : seed_(seed) {
        for (const input& next : stream) {
            if (next.what == kind::record) {
                run(next.key, not_a_timer);
                continue;
            }
            if (next.what == kind::watermark) watermark_ = std::max(watermark_, next.time);
            while (!timers_.empty() && timers_.begin()->first <= watermark_) {
                const auto [time, key] = timers_.extract(timers_.begin()).value();
                run(key, time);
            }
            passed_ = watermark_;
            at_action.emplace_back(watermark_, timers_);
        }
    }

    histories seen;
    std::vector<std::pair<event_time, timer_set>> at_action;

private:
    /// A task, then the timers that it set too late, then what they all derived.
    // NOLINTNEXTLINE(misc-no-recursion)
    void run(int key, event_time timer, int siblings = 1) {
        for (; siblings > 0; --siblings) {
            int derived = 0;
            const effects does{[&](event_time time) { return timers_.emplace(time, key).second; },
                               [&](event_time time) {
                                   return timers_.erase({time, key}) != 0;
                               },
                               [&] { ++derived; }};
            for (std::optional<event_time> next = timer; next; next = take_late(key)) {
                act(seen.at(static_cast<std::size_t>(key)), {*next, watermark_, at_action.size()},
                    seed_ * key_count + static_cast<unsigned>(key), does);
            }
            run(key, not_a_timer, derived);
        }
    }

    std::optional<event_time> take_late(int key) {
        const auto first = std::ranges::find(timers_, key, &timer_set::value_type::second);
        if (first == timers_.end() || first->first > passed_) return std::nullopt;
        return timers_.extract(first).value().first;
    }

    unsigned seed_;
    timer_set timers_;
    event_time watermark_ = tidegate::start_of_time;
    event_time passed_ = tidegate::start_of_time;
};

/// Feeds the stream to a runner, and completes its work in random order.
class trial {
public:
    explicit trial(unsigned seed) : seed_(seed), random_(seed) { start_runner(); }

    /// Returns the rules that were broken.
    names run() && {
        while (fed_ < stream_.size() && failed_ == no_epoch) take_turn();
        const bool drained_well = drain();
        expect(drained_well == (failed_ == no_epoch), "drain fails if a task did");
        expect(actions_ == std::min<epoch_id>(failed_, sealed_), "earlier actions all run");
        if (drained_well) expect(set_by_.empty(), "no timer is lost");
        for (std::size_t key = 0; key < key_count && !races_; ++key) {
            std::vector<event> expected = model_.seen.at(key);
            if (!drained_well) expected.resize(seen_.at(key).size());
            expect(seen_.at(key) == expected, "a key sees what it would one task at a time");
        }
        return broken_;
    }

private:
    struct slow_task {
        std::function<void()> rest;
        tidegate::promise<void> done;
    };

    void expect(bool holds, const char* rule) {
        if (!holds) broken_.emplace_back(rule);
    }

    bool one_in(unsigned odds) { return random_() % odds == 0; }

    void start_runner() {
        runner_.emplace(main_, limits_);
        first_epoch_ = sealed_;
        runner_->on_timer([this](runner::context& own, event_time time) {
            expect(set_by_.erase({time, own.key()}) == 1, "only a timer that is set fires");
            return start(own, time);
        });
        if (one_in(2)) return;
        runner_->on_timer_progress(1 + random_() % 3, [this](event_time time) {
            expect(time > reached_ && time < model_.at_action[actions_].first, "progress is news");
            check_reached(time);
            return later([] {});
        });
    }

    void take_turn() {
        const auto choice = random_() % 8;
        if (choice < 4) {
            feed(stream_[fed_]);
        } else if (choice < 6) {
            complete_one();
        } else {
            (void)main_.run_one();
        }
        const auto now = runner_->status();
        expect(now.in_flight <= limits_.max_in_flight + 1, "timers overdraw by one slot at most");
        if (failed_ != no_epoch) return;
        expect(now.timers.pending <= set_by_.size() &&
                   now.timers.pending + now.timers.firing >= set_by_.size(),
               "status counts the timers");
    }

    void feed(const input& next) {
        if (next.what == kind::record) {
            if (runner_->try_submit(next.key, task_)) ++fed_;
            return;
        }
        ++fed_;
        ++sealed_;
        const std::function<tidegate::future<void>(runner::context&)> action =
            [this, &next](runner::context& own) { return on_action(next, own); };
        if (next.what == kind::watermark)
            return runner_->on_watermark(next.mode, next.time, action);
        runner_->on_non_record(serial, action);
        if (one_in(3) && drain()) restart();
    }

    void restart() {
        start_runner();
        for (const auto& [time, key] : saved_) runner_->restore_timer(key, time);
        runner_->restore_watermark(reached_);
    }

    tidegate::future<void> start(runner::context& own, event_time timer) {
        const auto key = static_cast<std::size_t>(own.key());
        const epoch_id epoch = first_epoch_ + own.epoch();
        expect(epoch >= actions_, "nothing starts after its epoch's action");
        expect(!std::exchange(busy_.at(key), true), "a key runs one task at a time");
        ++running_[epoch];
        return later([this, &own, key, epoch, timer] {
            act(seen_.at(key), {timer, own.watermark(), epoch},
                seed_ * key_count + static_cast<unsigned>(key), effects_of(own, epoch));
            busy_.at(key) = false;
            --running_[epoch];
            if (--tasks_until_failure_ != 0) return;
            failed_ = epoch;
            throw std::runtime_error("planned");
        });
    }

    effects effects_of(runner::context& own, epoch_id epoch) {
        return {[this, &own, epoch](event_time time) {
                    set_by_.try_emplace({time, own.key()}, epoch);
                    return own.set_timer(time);
                },
                [this, &own](event_time time) {
                    set_by_.erase({time, own.key()});
                    return own.delete_timer(time);
                },
                [this, &own] {
                    if (own.epoch() >= runner_->status().epochs.failed.value_or(no_epoch)) return;
                    own.derive(races_ ? static_cast<int>(random_() % key_count) : own.key(), task_);
                }};
    }

    /// Does `rest` now, or when the returned future is about to be ready.
    tidegate::future<void> later(std::function<void()> rest) {
        if (!one_in(3)) return slow_.emplace_back(slow_task{std::move(rest), {}}).done.get_future();
        rest();
        return tidegate::make_ready_future();
    }

    void check_reached(event_time time) {
        reached_ = time;
        expect(runner_->watermark() == time, "the runner knows its watermark");
        expect(running_[actions_] == 0, "a watermark waits for its timers to finish");
        for (const auto& [timer, epoch] : set_by_) {
            expect(timer.first > time || epoch > actions_, "a watermark leaves no timer behind");
        }
    }

    tidegate::future<void> on_action(const input& source, runner::context& own) {
        const auto& expected = model_.at_action[actions_];
        expect(own.watermark() == expected.first, "an action sees its own watermark");
        check_reached(expected.first);
        ++actions_;
        return later([this, &source, &expected] {
            if (source.mode != serial) return;
            saved_.clear();
            runner_->for_each_timer([&](int key, event_time time) { saved_.emplace(time, key); });
            expect(races_ || saved_ == expected.second, "a checkpoint has the pending timers");
        });
    }

    void complete_one() {
        if (slow_.empty()) return;
        std::swap(slow_[random_() % slow_.size()], slow_.back());
        slow_task chosen = std::move(slow_.back());
        slow_.pop_back();
        const auto outcome = tidegate::result<void>::of(chosen.rest);
        outcome ? chosen.done.set_value() : chosen.done.set_exception(outcome.failure());
    }

    bool drain() {
        auto drained = runner_->drain();
        while (main_.poll() != 0 || !slow_.empty()) complete_one();
        expect(drained.is_ready(), "nothing deadlocks");
        const auto now = runner_->status();
        expect(now.in_flight + now.derived + now.keys + now.timers.firing == 0, "all is let go");
        return drained.is_ready() &&
               static_cast<bool>(tidegate::result<void>::of([&] { std::move(drained).get(); }));
    }

    unsigned seed_;
    std::mt19937 random_;
    std::vector<input> stream_ = make_stream(random_);
    one_at_a_time model_{stream_, seed_};
    bool races_ = one_in(4);  // tasks derive for other keys, so no one order is right
    std::uint64_t tasks_until_failure_ = one_in(4) ? 1 + random_() % 60 : 0;
    tidegate::runner_options limits_{.max_in_flight = one_in(3) ? 1 : 1 + random_() % 12,
                                     .max_per_key = 1 + random_() % 6};
    std::function<tidegate::future<void>(runner::context&)> task_ = [this](runner::context& own) {
        return start(own, not_a_timer);
    };
    tidegate::manual_executor main_;
    std::optional<runner> runner_;
    std::vector<slow_task> slow_;
    std::size_t fed_ = 0;
    epoch_id first_epoch_ = 0;  // of this runner
    epoch_id sealed_ = 0;
    epoch_id actions_ = 0;
    epoch_id failed_ = no_epoch;
    event_time reached_ = tidegate::start_of_time;
    histories seen_;
    std::array<bool, key_count> busy_{};
    std::map<epoch_id, int> running_;
    std::map<timer_set::value_type, epoch_id> set_by_;
    timer_set saved_;
    names broken_;
};

TEST_CASE("event timers agree with one task at a time, in both modes and across restarts",
          "[timers]") {
    for (unsigned seed = 1; seed <= 200; ++seed) {
        CAPTURE(seed);
        REQUIRE(trial(seed).run() == names{});
    }
}

}  // namespace
}  // namespace timer_model
