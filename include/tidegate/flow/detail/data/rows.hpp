// Values that stay on one thread: what a source has read, or what a stage has emitted.
#pragma once

#include <cstddef>
#include <cstdint>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/flow/detail/data/column.hpp>
#include <tidegate/flow/detail/data/plain_vector.hpp>
#include <tidegate/flow/detail/data/stamp.hpp>

namespace tidegate::detail {

/// The values from `begin` up to `end`. Each has a `cause` that is `step` above the one before.
struct row_run {
    stamp first;
    std::size_t begin = 0;
    std::size_t end = 0;
    std::uint64_t step = 0;
};

/// A value that is in no run is left out.
template <class = on_use>
struct basic_rows {
    explicit basic_rows(const element_type& type) : values(type) {}

    /// Says that the value at `index` has the stamp `at`. Only a source's records have an `order`
    /// of 0, so each run of a stage's results has one stamp.
    [[gnu::always_inline]] void add_to_runs(const stamp& at, std::size_t index) {
        if (!runs.empty()) {
            row_run& run = runs.back();
            const std::uint64_t count = run.end - run.begin;
            if (run.end == index && at.time == run.first.time && at.order == run.first.order) {
                if (count == 1 && at.cause == run.first.cause + stamp::one_turn) {
                    run.step = stamp::one_turn;
                }
                if (at.cause == run.first.cause + count * run.step) {
                    ++run.end;
                    return;
                }
            }
        }
        runs.push_back({at, index, index + 1, 0});
    }

    template <class T, std::invocable Make>
    [[gnu::always_inline]] void append(const stamp& at, event_time time, Make&& make) {
        values.append<T>(make);
        times.push_back(time);
        add_to_runs(at, values.size() - 1);
    }

    void append_moved(const stamp& at, event_time time, void* value) {
        values.append_moved(value);
        times.push_back(time);
        add_to_runs(at, values.size() - 1);
    }

    /// Leaves out the values that have the stamp `at`.
    void drop(const stamp& at) {
        for (row_run& run : runs) {
            if (run.first == at) run.end = run.begin;
        }
    }

    /// Keeps the memory.
    void clear() noexcept {
        runs.clear();
        times.clear();
        values.clear();
    }

    plain_vector<row_run> runs;
    column values;
    plain_vector<event_time> times;  // of the values; empty for what a source has just read
};

using rows = basic_rows<>;

}  // namespace tidegate::detail
