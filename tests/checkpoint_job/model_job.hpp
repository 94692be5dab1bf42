// A job that any reordering, loss or repetition shows in, and what it gives one record at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint.hpp>

#include "support/distant_backend.hpp"

namespace model {

using tidegate::event_time;

struct reading {
    event_time time = 0;
    std::uint64_t value = 0;
    std::string padding{};  // makes channel state large enough for a file

    static auto fields(auto& self) { return std::tie(self.time, self.value, self.padding); }
};

/// Without a key it is a watermark.
struct event {
    std::optional<int> key;
    reading record;
};

/// The same on every platform. Some records are late, and keys do not sort as their bytes do.
inline std::vector<event> make_stream(unsigned seed, int length, std::size_t padding = 0) {
    std::mt19937 random(seed);
    const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
    std::vector<event> events;
    for (int now = 0; now < length; ++now) {
        event& next = events.emplace_back();
        next.record.time = now - below(12);
        if (below(6) == 0) continue;
        next.key = below(11) - 5;
        next.record.value = random();
        next.record.padding.resize(padding);
    }
    return events;
}

// The rules, for the job and the model alike. Each returns the key's new state.

std::uint64_t apply_record(auto& task, std::optional<std::uint64_t> state, const reading& record) {
    const std::uint64_t next = (state.value_or(0) * 31 + record.value) % 1'000'003;
    if (next % 3 == 0) {
        task.emit("r " + std::to_string(task.key()) + ' ' + std::to_string(next) + ' ' +
                  std::to_string(task.watermark()) + '\n');
    }
    task.set_timer(record.time / 4 * 4 + 4);
    if (next % 5 == 0) task.delete_timer(record.time / 4 * 4 + 8);
    return next;
}

std::optional<std::uint64_t> apply_timer(auto& task, std::optional<std::uint64_t> state,
                                         event_time time) {
    const std::uint64_t seen = state.value_or(0);
    task.emit("t " + std::to_string(task.key()) + ' ' + std::to_string(time) + ' ' +
              std::to_string(seen) + '\n');
    if (time % 4 == 0 && seen % 2 == 0) task.set_timer(seen % 4 == 0 ? time - 1 : time + 5);
    if (seen % 7 == 0) return std::nullopt;
    return seen + 1;
}

class one_at_a_time {
public:
    static std::string output_of(const std::vector<event>& events, bool ends = true) {
        one_at_a_time run;
        for (const event& each : events) {
            if (each.key) {
                auto& state = run.states_[run.key_ = *each.key];
                state = apply_record(run, state, each.record);
            }
            run.fire(each.key ? run.watermark_ : each.record.time);
        }
        if (ends) run.fire(tidegate::end_of_time);
        return run.output_;
    }

    [[nodiscard]] int key() const { return key_; }
    [[nodiscard]] event_time watermark() const { return watermark_; }
    void emit(const std::string& line) { output_ += line; }
    void set_timer(event_time time) { timers_.emplace(time, key_); }
    void delete_timer(event_time time) { timers_.erase({time, key_}); }

private:
    void fire(event_time until) {
        watermark_ = std::max(watermark_, until);
        while (!timers_.empty() && timers_.begin()->first <= watermark_) {
            const auto [time, key] = timers_.extract(timers_.begin()).value();
            auto& state = states_[key_ = key];
            state = apply_timer(*this, state, time);
        }
    }

    std::map<int, std::optional<std::uint64_t>> states_;
    std::set<std::pair<event_time, int>> timers_;
    event_time watermark_ = tidegate::start_of_time;
    int key_ = 0;
    std::string output_;
};

/// Called at each step of one kind. It may throw or block.
using probe = std::function<void()>;

/// What the logic threw, if `failure` is a `stage_error`. Otherwise null.
inline std::exception_ptr cause_in(const std::exception_ptr& failure) {
    try {
        if (failure) std::rethrow_exception(failure);
    } catch (const tidegate::stage_error& in_stage) {
        return in_stage.nested_ptr();
    } catch (const std::exception&) {
        return nullptr;
    }
    return nullptr;
}

struct logic {
    using key = int;
    using record = reading;
    using state = std::uint64_t;
    using task = tidegate::job_task<key, state>;

    tidegate::lazy<void> on_record(task& at, const reading& given) const {
        const std::optional<state> before = co_await at.read();
        co_await trip();
        if (on_step) on_step();
        co_await at.write(apply_record(at, before, given));
        co_await trip();
    }

    tidegate::lazy<void> on_timer(task& at, event_time time) const {
        const std::optional<state> before = co_await at.read();
        co_await trip();
        if (on_step) on_step();
        const std::optional<state> after = apply_timer(at, before, time);
        tidegate::future<void> changed = after ? at.write(*after) : at.erase();
        co_await std::move(changed);
    }

    [[nodiscard]] tidegate::future<void> trip() const {
        return trips ? tidegate::async(*trips, [] {}) : tidegate::make_ready_future();
    }

    probe on_step{};
    /// Each call waits for this executor, so records stay in flight and channels fill.
    std::optional<tidegate::any_executor> trips{};
};

/// The same rules as functions that never wait.
struct plain_logic {
    using key = int;
    using record = reading;
    using state = std::uint64_t;
    using task = tidegate::job_task<key, state>;

    void on_record(task& at, const reading& given) const {
        if (on_step) on_step();
        at.state() = apply_record(at, at.state(), given);
    }

    void on_timer(task& at, event_time time) const {
        if (on_step) on_step();
        const state* before = at.find_state();
        const std::optional<state> after = apply_timer(at, before != nullptr ? *before : 0, time);
        if (!after) return at.clear_state();
        at.state() = *after;
    }

    probe on_step{};
};

struct source {
    bool read(tidegate::job_input<int, reading>& input, const std::stop_token& stop) {
        if (on_read) on_read(next, stop);
        const std::size_t wanted = chunk == 0 ? input.room() : chunk;
        for (const std::size_t end = std::min(next + wanted, events->size()); next < end; ++next) {
            const auto& [key, record] = (*events)[next];
            if (key) {
                input.add(*key, record);
            } else {
                input.add_watermark(record.time);
            }
        }
        return next < events->size();
    }

    [[nodiscard]] std::string position() const { return std::to_string(next); }

    void resume(std::string_view position) {
        if (on_resume) on_resume();
        next = std::stoul(std::string(position));
    }

    const std::vector<event>* events;
    std::size_t chunk = 7;  // 0 for as many as the job asks for
    std::function<void(std::size_t next, const std::stop_token&)> on_read{};
    probe on_resume{};
    std::size_t next = 0;
};

/// A commit takes two steps, so a crash can leave half of it.
struct torn_output {
    void check(const tidegate::pending_output& first, const tidegate::recovery_point& from) const {
        file.check(first, from);
    }

    [[nodiscard]] tidegate::pending_output prepare(std::string bytes) const {
        if (on_step) on_step();
        return file.prepare(std::move(bytes));
    }

    void commit(const tidegate::pending_output& pending) const {
        for (const std::size_t size : {(pending.bytes.size() + 1) / 2, pending.bytes.size()}) {
            if (on_step) on_step();
            file.commit({{}, pending.offset, pending.bytes.substr(0, size), pending.digest});
        }
    }

    tidegate::memory_output file;
    probe on_step{};
};

}  // namespace model
