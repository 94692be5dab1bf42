// What a group's file holds, when it is written, and what becomes of the buffers.
#include <random>
#include <set>
#include <string>
#include <vector>

#include "channel_format/fixture.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

std::string noise(std::mt19937& random, std::size_t size) {
    std::string text(size, static_cast<char>(random()));
    for (std::size_t i = 0; i < size; i += 61) text[i] = static_cast<char>(random());
    return text;
}

TEST_CASE_METHOD(channel_rig, "a group with no data makes no file", "[channel_file]") {
    channel_file file = open(2);
    add(file, 0, input, 0, "");
    file.flush();
    const auto states = file.seal();
    REQUIRE(states.size() == 2);
    CHECK((states[0].empty() && states[1].empty() && !states[0].file()));
    CHECK(states[1].checkpoint() == 7);
    CHECK(steps.empty());
    CHECK(lent == 0);
}

TEST_CASE_METHOD(channel_rig, "state under the threshold stays inline, each handle with its own",
                 "[channel_file]") {
    const std::size_t threshold = GENERATE(20U << 10U, 1U << 20U);
    const std::size_t short_by = GENERATE(0U, 1U);
    channel_file file = open(2, {.inline_below = threshold});
    add(file, 0, input, 0, std::string(threshold - 3 - short_by, 'a'));
    file.flush();
    CHECK(lent == 0);
    add(file, 1, input, 0, "xyz");
    const auto states = file.seal();
    CHECK(file_count() == 1 - short_by);
    CHECK(states[1].size() == 3);
    CHECK(states[1].inputs().at(0).bytes.size() == 3 * short_by);
    CHECK((restore(states) == written));
}

TEST_CASE_METHOD(channel_rig, "a handle reports its own bytes, and has one extent for a run",
                 "[channel_file]") {
    channel_file file = open(2);
    for (std::uint32_t i = 0; i < 12; ++i) add(file, 0, input, i % 3, "12345");
    file.flush();
    for (int i = 0; i < 40; ++i) add(file, 1, output, 0, std::string(32768, 'x'));
    const auto states = file.seal();
    REQUIRE(states[0].inputs().size() == 3);
    for (const auto& handle : states[0].inputs()) {
        CHECK((handle.size == 20 && handle.extents.size() == 1));
    }
    CHECK(states[1].outputs().at(0).extents.size() == 1);
    CHECK(states[1].size() == std::size_t{40} * 32768);
    CHECK(states[0].file() == states[1].file());
    CHECK(states[0].file()->size == files.list("").at(0).size);
    CHECK(steps[file_step::write] <= 6);
}

TEST_CASE_METHOD(channel_rig, "buffers go back as the file grows, and all of them at a flush",
                 "[channel_file]") {
    channel_file file = open(1);
    int most = 0;
    for (std::uint32_t i = 0; i < 301; ++i) {
        add(file, 0, input, i, std::string(8192, 'x'));
        most = std::max(most, lent);
    }
    CHECK(most < static_cast<int>(channel_file::batch_size / 8192));
    CHECK(lent > 0);
    file.flush();
    CHECK(lent == 0);
    add(file, 0, input, 0, "small");
    CHECK(lent == 0);
}

TEST_CASE_METHOD(channel_rig, "any mix of buffers comes back in order", "[channel_file]") {
    const unsigned seed = GENERATE(range(0U, 12U));
    CAPTURE(seed);
    std::mt19937 random(seed);
    channel_file file = open(4, {.inline_below = random() % 2 * 400'000});
    for (auto left = random() % 400; left > 0; --left) {
        add(file, random() % 4, random() % 2 == 0 ? input : output,
            static_cast<std::uint32_t>(random() % (1 + seed)),
            noise(random, random() % (2U << random() % 16)));
        if (random() % 50 == 0) file.flush();
    }
    if (seed % 4 == 0) add(file, 0, input, 0, noise(random, 2'500'000));
    const auto states = file.seal();
    CHECK(lent == 0);
    tidegate::channel_state_registry registry(files);
    std::vector<channel_state> loaded;
    loaded.reserve(states.size());
    for (const auto& each : states) loaded.push_back(registry.load(store_channel_state(each)));
    CHECK((restore(loaded, {.buffer_size = 100 + random() % 100'000}) == written));
}

TEST_CASE_METHOD(channel_rig, "a file that fails or is abandoned leaves nothing behind",
                 "[channel_file]") {
    const auto failing = GENERATE(file_step::create, file_step::write, file_step::commit);
    const bool abandoned = GENERATE(false, true);
    if (!abandoned) fail_at(failing);
    const std::error_code code = code_from([&] {
        channel_file file = open(1);
        for (int i = 0; i < 5; ++i) add(file, 0, input, 0, std::string(100'000, 'x'));
        if (!abandoned) (void)file.seal();
    });
    CHECK((abandoned ? !code : code == errc::io_error));
    CHECK(lent == 0);
    CHECK(file_count() == 0);
}

TEST_CASE_METHOD(channel_rig, "a failed commit removes its own file and never another",
                 "[channel_file]") {
    SECTION("the file appeared, and then its sync failed") {
        files.set_fault([&](file_step step, const std::string& path) {
            if (step != file_step::commit) return;
            files.set_fault({});
            replace(path, "ours");
            throw tidegate::error(errc::io_error);
        });
        CHECK(code_from([&] { write_small(); }) == errc::io_error);
        CHECK(file_count() == 0);
    }
    SECTION("the name was taken") {
        const auto states = write_small({.inline_below = 0, .label = 1});
        CHECK(code_from([&] { write_small({.inline_below = 0, .label = 1}); }) ==
              errc::already_exists);
        CHECK(restore(states) == written);
    }
}

TEST_CASE_METHOD(channel_rig, "files of one checkpoint have different names", "[channel_file]") {
    for (int i = 0; i < 50; ++i) write_small();
    CHECK(file_count() == 50);
}

TEST_CASE_METHOD(channel_rig, "a dropped member has no state and no share", "[channel_file]") {
    channel_file file = open(2);
    add(file, 0, input, 0, "stays");
    add(file, 1, input, 0, std::string(300'000, 'x'));
    add(file, 1, input, 0, std::string(3'000, 'y'));
    file.drop(1);
    SECTION("the others keep theirs") {
        const auto states = file.seal();
        CHECK(states[1].empty());
        CHECK(restore(states) == channel_contents{{{0, input, 0}, "stays"}});

        const std::string path = states[0].file()->path;
        replace(path, tidegate::read_file(files, path).replace(1000, 1, "!"));
        CHECK(code_from([&] { restore(states); }) == errc::damaged);
        states[0].discard();
    }
    SECTION("nobody is left") {
        file.drop(0);
        CHECK(file.seal()[0].empty());
    }
    CHECK(lent == 0);
    CHECK(file_count() == 0);
}

}  // namespace
}  // namespace test
