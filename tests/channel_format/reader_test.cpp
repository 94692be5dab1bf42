// Restoring: what channels are given and told, and what a bad file does.
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "channel_format/fixture.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using tidegate::channel_state_reader;

struct counting_reader : tidegate::detail::bytes_reader {
    [[nodiscard]] std::size_t read(std::uint64_t offset, std::span<std::byte> into) const {
        *fetched += into.size();
        return bytes_reader::read(offset, into);
    }

    std::size_t* fetched;
};

/// Logs what the channels of `write_small`'s second member see, and one that has no state.
struct listening_rig : channel_rig {
    std::vector<tidegate::channel_sink> sinks() {
        return {sink(output, 2, "out"), sink(input, 9, "idle"), sink(input, 2, "in")};
    }

    tidegate::channel_sink sink(channel_side side, std::uint32_t index, const std::string& name) {
        return {side,
                {0, index},
                [this, name](const_bytes data) {
                    log += name + '<' + std::string(tidegate::detail::bytes_as_text(data)) + "> ";
                },
                [this, name](const std::exception_ptr& failure) {
                    log += name + (failure ? "! " : ". ");
                }};
    }

    std::string log;
};

TEST_CASE_METHOD(listening_rig, "data comes in buffers of the reader's size, and then the end",
                 "[channel_reader]") {
    channel_state_reader reader({.buffer_size = 4});
    reader.add(write_small()[1], sinks());
    reader.restore();
    reader.restore();
    CHECK(log == "out<out > out<agai> out<n> in<in> in. idle. out. ");

    log.clear();
    reader.add(write_small({})[1], sinks());
    reader.add({}, {sink(input, 0, "new")});
    reader.restore();
    CHECK(log == "in<in> out<out > out<agai> out<n> in. idle. out. new. ");
}

TEST_CASE_METHOD(listening_rig, "every channel is told of a failure", "[channel_reader]") {
    std::stop_source stop;
    channel_state_reader reader({.stop = stop.get_token()});
    const channel_state state = write_small()[1];
    auto all = sinks();
    errc expected = errc::io_error;
    SECTION("of a read") { fail_at(file_step::read); }
    SECTION("of a sink") {
        all[0].on_data = [](const_bytes) { throw tidegate::error(errc::io_error); };
    }
    SECTION("a missing file") {
        files.remove(state.file()->path);
        expected = errc::not_found;
    }
    SECTION("a stop") {
        stop.request_stop();
        expected = errc::cancelled;
    }
    reader.add(state, all);
    CHECK(code_from([&] { reader.restore(); }) == expected);
    CHECK(log == "in! idle! out! ");
}

TEST_CASE_METHOD(listening_rig, "a sink that throws at the end does not keep it from the others",
                 "[channel_reader]") {
    auto all = sinks();
    all[2].on_end = [](const std::exception_ptr&) { throw tidegate::error(errc::closed); };
    channel_state_reader reader;
    reader.add({}, all);
    CHECK(code_from([&] { reader.restore(); }) == errc::closed);
    CHECK(log == "idle. out. ");
}

TEST_CASE_METHOD(listening_rig, "data is passed over only on request", "[channel_reader]") {
    const channel_state state = write_small()[1];
    channel_state_reader reader;
    CHECK_THAT(tidegate::describe(failure_of([&] { reader.add(state, {sink(input, 2, "in")}); })),
               Contains("output channel 0/2 has 9 bytes in checkpoint 7"));
    CHECK(code_from([&] { reader.add({}, {{input}, {input}}); }) == errc::invalid_argument);
    CHECK(code_from([] { channel_state_reader({.buffer_size = 0}); }) == errc::invalid_argument);
    reader.add(state, {sink(input, 2, "in"), {output, {0, 2}}});
    reader.restore();
    CHECK(log == "in<in> in. ");
}

TEST_CASE_METHOD(channel_rig, "each file is opened once, and adjacent frames share a read",
                 "[channel_reader]") {
    const auto first = write_small();
    const auto second = write_small();
    const auto loaded = tidegate::channel_state_registry(files).load(store_channel_state(first[2]));
    CHECK(restore({first[0], second[1], loaded, second[0], first[1], second[2]}).size() == 8);
    CHECK(steps[file_step::open] == 2);
    CHECK(steps[file_step::read] == 2);
}

TEST_CASE_METHOD(channel_rig, "no byte is fetched twice, however frames and reads line up",
                 "[channel_reader]") {
    channel_file file = open(1);
    std::string text;
    for (int i = 0; text.size() < 700'000; ++i) text += std::to_string(i);
    for (const std::string& each : {text, text + text, text}) add(file, 0, input, 0, each);
    const std::string stored = read_file(files, file.seal()[0].file()->path);

    std::size_t fetched = 0;
    tidegate::detail::frame_reader frames(
        tidegate::any_file_reader(counting_reader{{std::as_bytes(std::span(stored))}, &fetched}),
        "file", tidegate::detail::channel_file_format);
    std::size_t payload = 0;
    while (const auto frame = frames.next()) payload += frame->payload.size();
    CHECK(payload == tidegate::detail::label_size + 4 * text.size());
    CHECK(fetched == stored.size());
}

TEST_CASE_METHOD(channel_rig, "every cut and every altered byte is reported with its place",
                 "[channel_reader]") {
    const auto states = write_small();
    const std::string path = states[0].file()->path;
    const std::string good = read_file(files, path);
    const auto check = [&](const std::string& bytes, errc code, std::size_t at) {
        replace(path, bytes);
        const std::exception_ptr failure = failure_of([&] { restore(states); });
        const std::string text = tidegate::describe(failure);
        CAPTURE(at, text);
        REQUIRE((tidegate::error_code_of(failure) == code && text.find(path) != std::string::npos));
        const std::size_t offset = std::stoul(text.substr(text.find("at offset ") + 10));
        CHECK((offset <= at && at < offset + 25));  // the longest frame here
    };
    for (std::size_t at = 0; at < good.size(); ++at) {
        check(good.substr(0, at), errc::damaged, at);
        for (const int bits : {0x02, 0xFF}) {  // the second makes a length of gigabytes
            std::string altered = good;
            altered[at] = static_cast<char>(altered[at] ^ bits);
            check(altered, at == 8 || at == 9 ? errc::newer_format : errc::damaged, at);
        }
    }
    check(good + '\0', errc::damaged, good.size());
    check(read_file(files, write_small()[0].file()->path), errc::damaged, 16);
}

struct sum_checksum {
    static constexpr std::uint16_t id = 256;

    static std::uint64_t of(std::span<const const_bytes> pieces, std::uint64_t sum) {
        for (const const_bytes piece : pieces) {
            for (const std::byte each : piece) sum = sum * 31 + std::to_integer<unsigned>(each);
        }
        return sum;
    }
};

TEST_CASE_METHOD(channel_rig, "a file is read with the checksum it was written with",
                 "[channel_reader]") {
    const auto states = write_small({.inline_below = 0, .checksum = sum_checksum{}});
    CHECK(restore(states, {.checksum = sum_checksum{}}) == written);
    CHECK(code_from([&] { restore(states); }) == errc::incompatible);
}

}  // namespace
}  // namespace test
