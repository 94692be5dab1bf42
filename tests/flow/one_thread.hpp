// Runs a flow on one manual executor, with a clock that only the test moves.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/flow.hpp>

namespace test {

struct one_thread {
    void start(tidegate::dataflow& flow, tidegate::job_options options = {}) {
        const auto here = loop.get_executor();
        outcome = flow.run({here, here, here, files, "job"}, std::move(options));
        loop.poll();
    }

    /// Lets the time pass in small steps.
    void pass(std::chrono::milliseconds time) {
        for (; time.count() > 0; time -= step) {
            clock.advance(step);
            loop.poll();
        }
    }

    /// Throws what has ended the job.
    tidegate::job_summary finish() {
        for (int waits = 0; loop.poll(), !outcome.is_ready(); ++waits) {
            if (waits == 1000) throw std::logic_error("the job hangs");
            pass(step);
        }
        return std::move(outcome).get();
    }

    tidegate::job_summary run(tidegate::dataflow& flow, tidegate::job_options options = {}) {
        start(flow, std::move(options));
        return finish();
    }

    static constexpr std::chrono::milliseconds step{10};

    tidegate::manual_clock clock;
    tidegate::manual_executor loop{clock};
    tidegate::memory_file_system files;
    tidegate::future<tidegate::job_summary> outcome;
};

/// A source that gives what the test has pushed so far. Copies share the items.
template <class T>
struct live_source {
    using record = T;

    void push(T item) const { shared->items.push_back(std::move(item)); }
    void end() const { shared->has_ended = true; }

    bool read(tidegate::source_input<T>& input, const std::stop_token& /*stop*/) {
        for (; next < shared->items.size(); ++next) input.add(shared->items[next]);
        if (shared->is_behind) input.mark_behind();
        return !shared->has_ended;
    }
    [[nodiscard]] std::string position() const { return tidegate::encode(next); }
    void resume(std::string_view at) { next = tidegate::decode<std::size_t>(at); }
    static bool endless() { return true; }

    struct contents {
        std::vector<T> items;
        bool has_ended = false;
        bool is_behind = false;
    };

    std::shared_ptr<contents> shared = std::make_shared<contents>();
    std::size_t next = 0;
};

template <class T>
auto read_all(tidegate::dataflow& flow, std::vector<T> items, const std::string& name = "items") {
    return flow.read(name, tidegate::range_source{std::move(items)});
}

template <class Stream>
auto collect(Stream&& stream, const std::string& name = "rows") {
    tidegate::memory_sink<typename std::remove_cvref_t<Stream>::value_type> sink;
    std::forward<Stream>(stream).write(name, sink);
    return sink;
}

}  // namespace test
