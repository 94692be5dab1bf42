// Prints eight hours of readings from three sensors, a little out of order, as CSV.
// The stream is the same on every run and every platform.
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <random>
#include <stdexcept>

#include "support/format.hpp"
#include "support/run_main.hpp"

namespace {

using namespace std::chrono_literals;

constexpr std::array sensors{"boiler", "cellar", "roof"};
constexpr std::chrono::sys_seconds first_arrival = std::chrono::sys_days{2024y / 3 / 1} + 20min;
constexpr std::chrono::sys_seconds last_arrival = std::chrono::sys_days{2024y / 3 / 1} + 8h;

void print_stream() {
    std::mt19937 random{2024};  // meant to repeat
    // The standard fixes the engine's output, but not that of its distributions.
    const auto below = [&](std::uint32_t bound) { return random() % bound; };

    std::cout << "sensor,time,reading\n";
    for (auto arrival = first_arrival; arrival < last_arrival; arrival += 1min) {
        // Most readings take a few minutes to arrive. A straggler may miss its window.
        const bool straggler = arrival > first_arrival + 2h && below(40) == 0;
        const std::chrono::seconds delay{below(straggler ? 2 * 3600 : 15 * 60)};
        const std::chrono::milliseconds time = (arrival - delay).time_since_epoch();
        const char* sensor = sensors.at(below(sensors.size()));
        const double reading = static_cast<double>(below(100)) / 4;  // quarters add up exactly
        std::cout << sensor << ',' << support::format_time(time.count()) << ','
                  << support::format_number(reading) << '\n';
    }
    if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
}

}  // namespace

int main() { return support::run_main("sample_stream", print_stream); }
