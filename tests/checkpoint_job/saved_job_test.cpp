// A job's entries that are wrong under a right checksum.
#include <cstdint>
#include <string>

#include <tidegate/checkpoint/job/saved_job.hpp>
#include <tidegate/files/memory_file_system.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

TEST_CASE("a checkpoint with no subtask, or with a record that was never read, is damaged",
          "[keyed_job]") {
    namespace detail = tidegate::detail;
    tidegate::byte_writer second;
    detail::stream_element{2, false, "key", "record"}.put(second);
    const tidegate::channel_handle handle{.bytes = {second.bytes().begin(), second.bytes().end()}};
    const detail::subtask_snapshot subtask{
        .state = {},
        .timers = tidegate::encode(tidegate::start_of_time),
        .channel = tidegate::channel_state({.inputs = {handle}})};

    const auto code_with = [&](std::uint64_t subtasks, detail::stream_position read) {
        return test::code_thrown_by([&] {
            const detail::saved_job saved(
                {.sources = {{}},
                 .states = detail::save_job({subtasks, {.position = read}}, "", {subtask}),
                 .outputs = {{}}});
            return saved.deal({1, 8}, 1, tidegate::memory_file_system(), {});
        });
    };
    CHECK_FALSE(code_with(1, 2));
    CHECK(code_with(1, 1) == tidegate::errc::damaged);
    CHECK(code_with(0, 2) == tidegate::errc::damaged);
}
