// A job whose keys are floating-point numbers.
#include <cmath>
#include <cstddef>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint.hpp>
#include <tidegate/files.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {
namespace job_keys {

/// Gives its keys in one read. The next read ends the stream, or fails and leaves it unfinished.
struct key_source {
    bool read(tidegate::job_input<double, int>& input, const std::stop_token& /*stop*/) {
        if (keys.empty() && !ends) throw std::runtime_error("paused");
        if (keys.empty()) return false;
        for (const double key : std::exchange(keys, {})) input.add(key, 1);
        return true;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}

    std::vector<double> keys;
    bool ends = true;
};

struct count_by_key {
    using key = double;
    using record = int;
    using state = int;
    using task = tidegate::job_task<key, state>;

    static tidegate::lazy<void> on_record(task& at, record amount) {
        const auto count = co_await at.read();
        at.set_timer(tidegate::end_of_time);
        co_await at.write(count.value_or(0) + amount);
    }

    static tidegate::lazy<void> on_timer(task& at, tidegate::event_time /*time*/) {
        const auto count = co_await at.read();
        at.emit(std::to_string(at.key()) + '=' + std::to_string(count.value_or(0)) + ' ');
    }
};

struct job_site {
    void run(key_source source, std::size_t subtasks) {
        const auto here = loop.get_executor();
        tidegate::keyed_job job{
            std::move(source),
            count_by_key{},
            output,
            {.home = here, .workers = here, .io = here, .files = files, .directory = "job"},
            {.subtasks = subtasks}};
        loop.run_until(job.run());
    }

    tidegate::memory_file_system files;
    tidegate::memory_output output;
    tidegate::mailbox loop;
};

TEST_CASE("a job counts 0.0 and -0.0 as one key, across a restart too", "[keyed_job]") {
    job_site site;
    CHECK_THROWS_WITH(site.run({{0.0, -0.0, 1.0}, false}, 1), "paused");
    site.run({{-0.0}}, 8);
    CHECK(site.output.contents() == "0.000000=3 1.000000=1 ");
}

TEST_CASE("a NaN key fails a job, which can go on without it", "[keyed_job]") {
    job_site site;
    CHECK(test::code_thrown_by([&] {
              site.run({{1.0, std::nan("")}}, 2);
          }) == tidegate::errc::invalid_argument);
    site.run({{1.0}}, 2);
    CHECK(site.output.contents() == "1.000000=1 ");
}

// The release had counted 0.0 once and -0.0 twice, as two keys, and set a timer for each.
TEST_CASE("what release 0.1.0 kept under a key of -0.0 is not lost", "[golden]") {
    const tidegate::local_file_system disk;
    const std::string folder = TIDEGATE_TEST_DIR "/checkpoint_job/negative-zero";
    job_site site;
    for (const tidegate::file_info& file : disk.list(folder)) {
        write_file(site.files, file.path.substr(folder.size() + 1), read_file(disk, file.path));
    }
    site.run({}, GENERATE(1U, 8U));
    CHECK(site.output.contents() == "0.000000=1 -0.000000=2 ");
}

}  // namespace job_keys
}  // namespace
