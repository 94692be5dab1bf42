// C1: five subtask threads save one checkpoint into one shared file, a buffer for each request.
// The file is in memory, so that the disk does not decide. ChannelStateBench.java is Flink's side.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <tidegate/channel.hpp>
#include <tidegate/files.hpp>

#include "support/harness.hpp"
#include "support/temporary_folder.hpp"

namespace bench {
namespace {

constexpr std::size_t subtasks = 5;

/// Every buffer of a subtask is a view of the same bytes.
struct c1_workload {
    c1_workload(std::size_t buffer_size, std::size_t buffers) : size(buffer_size), count(buffers) {
        for (std::size_t i = 0; i < subtasks; ++i) bytes[i].assign(size, static_cast<std::byte>(i));
    }

    [[nodiscard]] std::int64_t requests() const {
        return static_cast<std::int64_t>(subtasks * count);
    }

    std::size_t size;
    std::size_t count;  // for each subtask
    temporary_folder folder{"/dev/shm"};
    std::array<std::vector<std::byte>, subtasks> bytes;
};

/// Buffers have a hook that does nothing, as Flink's have.
void recycle(void* /*pool*/, tidegate::const_bytes /*bytes*/) noexcept {}

tidegate::channel_state save_subtask(tidegate::channel_state_writer& writer,
                                     tidegate::const_bytes bytes, std::size_t count) {
    auto saved = writer.start(1);
    for (std::size_t i = 0; i < count; ++i) {
        writer.add_output(1, {}, tidegate::buffer(bytes, &recycle, nullptr));
    }
    writer.finish_input(1);
    writer.finish_output(1);
    return std::move(saved).get();
}

void check_and_discard(const c1_workload& work, std::span<const tidegate::channel_state> states) {
    tidegate::channel_state_reader reader({.buffer_size = work.size});
    std::size_t restored = 0;
    for (std::size_t i = 0; i < subtasks; ++i) {
        check(states[i].file() == states[0].file(), "expected one shared file");
        const auto compare = [&, i](tidegate::const_bytes data) {
            check(std::memcmp(data.data(), work.bytes[i].data(), data.size()) == 0);
            restored += data.size();
        };
        reader.add(states[i], {{tidegate::channel_side::output, {}, compare}});
    }
    reader.restore();
    check(restored == subtasks * work.count * work.size, "bytes were lost");
    for (const tidegate::channel_state& state : states) state.discard();
}

void save_with_tidegate(benchmark::State& state, std::size_t size, std::size_t count) {
    const c1_workload work(size, count);
    const tidegate::thread_pool io{1};
    std::array<tidegate::channel_state, subtasks> states;
    const auto round = [&] {
        tidegate::channel_state_factory factory{
            io.get_executor(), tidegate::local_file_system{}, work.folder.path(), {.sync = true}};
        std::vector<tidegate::channel_state_writer> writers;
        writers.reserve(subtasks);
        for (std::size_t i = 0; i < subtasks; ++i) writers.push_back(factory.join("subtask"));
        std::array<std::jthread, subtasks> threads;
        for (std::size_t i = 0; i < subtasks; ++i) {
            threads[i] = std::jthread(
                [&, i] { states[i] = save_subtask(writers[i], work.bytes[i], count); });
        }
    };
    measure(state, work.requests(), round, [&] { check_and_discard(work, states); });
}

/// The same bytes from one thread, with no queue, framing or checksum.
void save_with_writev(benchmark::State& state, std::size_t size, std::size_t count) {
    c1_workload work(size, count);
    const std::string path = work.folder.path() + "/bytes";
    std::array<iovec, 1000> pieces{};
    for (std::size_t i = 0; i < pieces.size(); ++i) {
        pieces[i] = {work.bytes[i % subtasks].data(), size};
    }
    const auto round = [&] {
        const int file = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600);
        for (std::size_t done = 0; done < subtasks * count; done += pieces.size()) {
            check(::writev(file, pieces.data(), pieces.size()) > 0, "writev failed");
        }
        check(::fsync(file) == 0 && ::close(file) == 0, "fsync failed");
    };
    measure(state, work.requests(), round, [&] {
        check(std::filesystem::file_size(path) == subtasks * count * size, "bytes were lost");
        std::filesystem::remove(path);
    });
}

BENCHMARK_CAPTURE(save_with_tidegate, small, 64, 200'000)->Name("C1/64/tidegate")->UseRealTime();
BENCHMARK_CAPTURE(save_with_writev, small, 64, 200'000)->Name("C1/64/writev")->UseRealTime();
BENCHMARK_CAPTURE(save_with_tidegate, large, 32768, 2'000)
    ->Name("C1/32768/tidegate")
    ->UseRealTime();
BENCHMARK_CAPTURE(save_with_writev, large, 32768, 2'000)->Name("C1/32768/writev")->UseRealTime();

}  // namespace
}  // namespace bench
