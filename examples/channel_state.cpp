// Saves the data in flight of many subtasks into a few shared files, restores it, and compares.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/channel.hpp>
#include <tidegate/files.hpp>

#include "support/command_line.hpp"
#include "support/run_main.hpp"

namespace {

namespace fs = std::filesystem;
using steady = std::chrono::steady_clock;
using tidegate::channel_side;
using tidegate::checkpoint_id;
using tidegate::const_bytes;

constexpr std::uint32_t channels = 4;  // of a subtask: the even ones are inputs
constexpr std::size_t channel_size = std::size_t{128} << 10U;
constexpr std::size_t most_subtasks = 1000;  // each is a thread
constexpr std::size_t most_states = 20'000;  // about 10 GiB
constexpr std::string_view line_start = "tidegate's channel_state example, line ";

struct arguments {
    std::string dir;
    std::size_t subtasks = 20;
    std::size_t per_file = 5;
    std::size_t checkpoints = 3;
};

arguments parse(int argc, const char* const* argv) {
    arguments given;
    support::command_line flags("Saves and restores channel state, 512 KiB for each subtask.");
    flags.add_text({"--dir", "DIR", "Where the files go; an earlier run's are replaced", true},
                   given.dir);
    flags.add_count({"--subtasks", "N", "How many subtasks (default: 20)"}, given.subtasks);
    flags.add_count({"--per-file", "N", "How many share a file (default: 5)"}, given.per_file);
    flags.add_count({"--checkpoints", "N", "How many checkpoints (default: 3)"}, given.checkpoints);
    flags.parse(argc, argv);
    if (given.dir.empty() || !tidegate::is_local_path(given.dir)) {
        throw std::invalid_argument("--dir must name a local directory");
    }
    if (given.subtasks > most_subtasks) {
        throw std::invalid_argument("--subtasks can be at most " + std::to_string(most_subtasks));
    }
    if (given.checkpoints > most_states / given.subtasks) {
        throw std::invalid_argument("--subtasks times --checkpoints can be at most " +
                                    std::to_string(most_states));
    }
    given.per_file = std::min(given.per_file, given.subtasks);
    return given;
}

channel_side side_of(std::uint32_t channel) {
    return channel % 2 == 0 ? channel_side::input : channel_side::output;
}

/// What is in flight: for each channel at each checkpoint, another slice of one long text.
class traffic {
public:
    explicit traffic(const arguments& given) : subtasks_(given.subtasks) {
        const std::size_t size = channel_size + given.checkpoints * subtasks_ * channels;
        for (int line = 0; text_.size() < size; ++line) {
            text_.append(line_start).append(std::to_string(line)) += '\n';
        }
    }

    [[nodiscard]] const_bytes of(checkpoint_id id, std::size_t subtask, std::size_t channel) const {
        const std::size_t start = ((id - 1) * subtasks_ + subtask) * channels + channel;
        return std::as_bytes(std::span(text_)).subspan(start, channel_size);
    }

private:
    std::size_t subtasks_;
    std::string text_;
};

/// Only a file with this program's own text in it, so that a real job's channel state is safe.
bool is_from_earlier_run(const fs::directory_entry& entry) {
    if (!entry.path().filename().string().starts_with("channels-")) return false;
    if (entry.is_symlink() || !entry.is_regular_file()) return false;
    std::array<char, 256> start{};
    std::ifstream(entry.path(), std::ios::binary).read(start.data(), start.size());
    const std::string_view text(start.data(), start.size());
    return text.starts_with("TGCHANNL") && text.find(line_start) != std::string_view::npos;
}

/// Makes the directory if it is missing, and returns the files that an earlier run left in it.
std::vector<fs::path> prepare(const std::string& dir) {
    std::error_code failure;
    fs::create_directories(dir, failure);
    if (failure) throw std::system_error(failure, "cannot use '" + dir + "' as a directory");
    std::vector<fs::path> earlier;
    std::size_t others = 0;
    for (const fs::directory_entry& entry : fs::directory_iterator(dir)) {
        if (is_from_earlier_run(entry)) {
            earlier.push_back(entry.path());
        } else {
            ++others;
        }
    }
    if (others > 0) {
        std::fprintf(stderr, "channel_state: leaving alone what else is in '%s' (entries: %zu)\n",
                     dir.c_str(), others);
    }
    return earlier;
}

/// One subtask's handles for each checkpoint, as a job would keep them in its metadata.
using stored_states = std::vector<std::string>;

stored_states run_subtask(tidegate::channel_state_writer writer, std::size_t subtask,
                          const arguments& given, const traffic& data) {
    constexpr std::size_t buffer_size = std::size_t{32} << 10U;
    stored_states stored;
    for (checkpoint_id id = 1; id <= given.checkpoints; ++id) {
        tidegate::future<tidegate::channel_state> saved = writer.start(id);
        for (std::size_t at = 0; at < channel_size; at += buffer_size) {
            for (std::uint32_t channel = 0; channel < channels; ++channel) {
                const const_bytes bytes = data.of(id, subtask, channel).subspan(at, buffer_size);
                if (side_of(channel) == channel_side::input) {
                    writer.add_input(id, {0, channel}, tidegate::buffer::borrowed(bytes));
                } else {
                    writer.add_output(id, {0, channel}, tidegate::buffer::borrowed(bytes));
                }
            }
        }
        writer.finish_input(id);
        writer.finish_output(id);
        stored.push_back(tidegate::store_channel_state(std::move(saved).get()));
    }
    return stored;
}

std::vector<stored_states> save(const arguments& given, const traffic& data) {
    const tidegate::thread_pool io{2};
    tidegate::channel_state_factory factory{io.get_executor(),
                                            tidegate::local_file_system{},
                                            given.dir,
                                            {.subtasks_per_file = given.per_file}};
    // Declared first: if a thread cannot start, the others end once the unused writers have left.
    std::vector<std::future<stored_states>> threads;
    threads.reserve(given.subtasks);
    std::vector<tidegate::channel_state_writer> writers;
    writers.reserve(given.subtasks);
    // A group takes nobody in after its first checkpoint has started, so all of them join first.
    for (std::size_t i = 0; i < given.subtasks; ++i) {
        writers.push_back(factory.join("subtask " + std::to_string(i)));
    }
    for (std::size_t i = 0; i < given.subtasks; ++i) {
        threads.push_back(std::async(std::launch::async, run_subtask, std::move(writers[i]), i,
                                     std::cref(given), std::cref(data)));
    }
    std::vector<stored_states> stored;
    stored.reserve(threads.size());
    for (auto& thread : threads) stored.push_back(thread.get());
    return stored;
}

/// A channel that takes `rest` and nothing else, and shortens it as the bytes arrive.
tidegate::channel_sink expect(std::uint32_t channel, const_bytes& rest) {
    return {.side = side_of(channel),
            .channel = {0, channel},
            .on_data =
                [&rest](const_bytes bytes) {
                    if (bytes.size() > rest.size() ||
                        std::memcmp(bytes.data(), rest.data(), bytes.size()) != 0) {
                        throw std::runtime_error("a channel got back other bytes than it saved");
                    }
                    rest = rest.subspan(bytes.size());
                },
            .on_end =
                [&rest](const std::exception_ptr& failure) {
                    if (failure || rest.empty()) return;
                    throw std::runtime_error("a channel got back fewer bytes than it saved");
                }};
}

/// Returns how many files the checkpoint has.
std::size_t restore(checkpoint_id id, const std::vector<stored_states>& stored,
                    const traffic& data) {
    tidegate::channel_state_registry registry{tidegate::local_file_system{}};
    tidegate::channel_state_reader reader{{.buffer_size = 10'000}};  // not the size that was saved
    std::vector<std::array<const_bytes, channels>> expected(stored.size());
    std::set<std::string> files;
    for (std::size_t subtask = 0; subtask < stored.size(); ++subtask) {
        std::vector<tidegate::channel_sink> sinks;
        for (std::uint32_t channel = 0; channel < channels; ++channel) {
            expected[subtask][channel] = data.of(id, subtask, channel);
            sinks.push_back(expect(channel, expected[subtask][channel]));
        }
        tidegate::channel_state state = registry.load(stored[subtask][id - 1]);
        files.insert(state.file().value().path);
        reader.add(std::move(state), std::move(sinks));
    }
    reader.restore();
    return files.size();
}

void print_speed(const char* verb, double mebibytes, std::chrono::duration<double> elapsed) {
    std::printf("%s %.1f MiB in %.3f s, %.0f MiB/s\n", verb, mebibytes, elapsed.count(),
                mebibytes / elapsed.count());
}

void run(const arguments& given) {
    const std::vector<fs::path> earlier = prepare(given.dir);
    const traffic data(given);

    const auto start = steady::now();
    const std::vector<stored_states> stored = save(given, data);
    const auto saved = steady::now();
    std::size_t files = 0;
    for (checkpoint_id id = 1; id <= given.checkpoints; ++id) files += restore(id, stored, data);
    const auto restored = steady::now();

    for (const fs::path& path : earlier) fs::remove(path);

    const std::size_t bytes = given.checkpoints * given.subtasks * channels * channel_size;
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    std::printf("%zu files for %zu checkpoints of %zu subtasks\n", files, given.checkpoints,
                given.subtasks);
    print_speed("wrote", mebibytes, saved - start);
    print_speed("restored", mebibytes, restored - saved);
    std::printf("all %zu bytes match\n", bytes);
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("channel_state", [&] { run(parse(argc, argv)); });
}
