// nexmark_floor QUERY EVENTS: a query on one thread, with no shuffle and no checkpoints, which is
// the cost of the work itself. It prints the line that README.md describes.
#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "nexmark/floor/events.hpp"
#include "nexmark/floor/queries.hpp"

namespace {

using namespace bench::nexmark;

template <class Query>
digest run(std::uint64_t events) {
    Query query;
    digest out;
    std::array<event, 250> buffer;  // fits the first-level cache
    static_assert(block_events % buffer.size() == 0);
    number newest = 0;
    for (std::uint64_t next = 0; next < events;) {
        const std::span part(buffer.data(), std::min<std::uint64_t>(buffer.size(), events - next));
        newest = std::max(newest, make_block(next, part));
        for (const event& each : part) query.on_event(each, out);
        next += part.size();
        if (next % block_events == 0) query.on_watermark(newest - lag_ms, out);
    }
    query.on_watermark(end_of_time, out);
    return out;
}

bool parse(std::string_view text, std::uint64_t& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc{} && end == text.data() + text.size();
}

/// getrusage would start from the peak of the parent, which is larger than most queries need.
long peak_mib() {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with("VmHWM:")) return std::stol(line.substr(6)) / 1024;
    }
    return -1;
}

}  // namespace

int main(int argc, char** argv) {
    const std::map<std::string_view, digest (*)(std::uint64_t)> queries{
        {"sum", run<sum_query>}, {"q3", run<q3>}, {"q4", run<q4>},  {"q5", run<q5>},
        {"q7", run<q7>},         {"q8", run<q8>}, {"q11", run<q11>}};
    std::uint64_t events = 0;
    if (argc != 3 || !queries.contains(argv[1]) || !parse(argv[2], events)) {
        std::fputs("usage: nexmark_floor sum|q3|q4|q5|q7|q8|q11 EVENTS\n", stderr);
        return 2;
    }

    const auto began = std::chrono::steady_clock::now();
    const digest out = queries.at(argv[1])(events);
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - began;
    const double cpu = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    std::printf("%s\t%" PRIu64 "\t%" PRIu64 "\t%016" PRIx64 "\t%.3f\t%.3f\t%ld\tfloor\t0\n",
                argv[1], events, out.rows, out.checksum, wall.count(), cpu, peak_mib());
}
