// How long a shared file lives, and handles that are stored and read back.
#include <string>
#include <thread>
#include <vector>

#include <tidegate/files/local_file_system.hpp>

#include "channel_format/fixture.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using tidegate::channel_state_registry;

std::string golden(const std::string& name) {
    return read_file(tidegate::local_file_system{}, TIDEGATE_TEST_DIR "/channel_format/" + name);
}

TEST_CASE_METHOD(channel_rig, "a shared file lives until its last handle is discarded",
                 "[channel_state]") {
    std::vector<channel_state> states = write_small();
    if (GENERATE(false, true)) {
        channel_state_registry registry(files);
        for (channel_state& each : states) {
            const std::string stored = store_channel_state(each);
            (void)registry.load(stored);  // a second reading is no second share
            each = registry.load(stored);
        }
    }
    for (int i = 0; i < 3; ++i) channel_state(states[0]).discard();
    states[1].discard();
    CHECK(restore({states[2]}).begin()->second == "third");

    fail_at(file_step::remove);
    CHECK(code_from([&] { states[2].discard(); }) == errc::io_error);
    fail_at({});
    states[2].discard();
    CHECK(file_count() == 0);
}

TEST_CASE_METHOD(channel_rig, "handles may be discarded on different threads", "[channel_state]") {
    {
        std::vector<std::jthread> threads;
        for (const channel_state& each : write_small()) {
            threads.emplace_back([each] { each.discard(); });
        }
    }
    CHECK(steps[file_step::remove] == 1);
}

TEST_CASE_METHOD(channel_rig, "handles that go out of scope delete nothing", "[channel_state]") {
    write_small();
    CHECK(file_count() == 1);
}

TEST_CASE_METHOD(channel_rig, "a share counts until it is discarded, read back or not",
                 "[channel_state]") {
    const auto states = write_small();
    states[0].discard();
    CHECK(code_from([&] { store_channel_state(states[0]); }) == errc::no_state);
    channel_state_registry registry(files);
    registry.load(store_channel_state(states[1])).discard();
    CHECK(file_count() == 1);
    registry.load(store_channel_state(states[2])).discard();
    CHECK(file_count() == 0);
}

TEST_CASE_METHOD(channel_rig, "a registry forgets the files that are removed, and only those",
                 "[channel_state]") {
    channel_state_registry registry(files);
    const auto discard = [&](const channel_state& state) {
        registry.load(store_channel_state(state)).discard();
    };
    const auto removed = write_small();
    const auto shared = write_small();
    for (const channel_state& each : removed) discard(each);
    discard(shared[0]);
    for (int i = 0; i < 10; ++i) {
        for (const channel_state& each : write_small()) discard(each);
    }
    // A registry that remembered the file would know that this share has been given up.
    CHECK_NOTHROW(store_channel_state(registry.load(store_channel_state(removed[0]))));
    discard(shared[1]);
    discard(shared[2]);
    CHECK(file_count() == 0);
}

TEST_CASE_METHOD(channel_rig, "a split state can be joined to its file in another place",
                 "[channel_state]") {
    const bool stays_inline = GENERATE(false, true);
    std::vector<channel_state> states = write_small({.inline_below = stays_inline ? 100U : 0U});
    const tidegate::memory_file_system elsewhere;
    channel_state_registry registry(elsewhere);
    for (channel_state& each : states) {
        auto parts = split_channel_state(each);
        CHECK_THAT(parts.description, !Contains("dir/"));
        REQUIRE(parts.handles.size() == (stays_inline ? 0 : 1));

        const std::vector<tidegate::state_handle> wrong{tidegate::whole_file{"moved", 99}};
        CHECK(code_from([&] { registry.join(parts.description, wrong); }) == errc::incompatible);
        if (!stays_inline) {
            CHECK(code_from([&] { registry.load(parts.description); }) == errc::incompatible);
            std::string& path = std::get<tidegate::whole_file>(parts.handles[0]).path;
            write_file(elsewhere, "moved", read_file(files, path), {.overwrite = true});
            path = "moved";
        }
        each = registry.join(parts.description, parts.handles);
    }
    CHECK(restore(states) == written);
}

TEST_CASE_METHOD(channel_rig, "stored handles that are cut or altered are refused",
                 "[channel_state]") {
    const std::string stored = store_channel_state(write_small()[1]);
    channel_state_registry registry(files);
    for (std::size_t at = 0; at < stored.size(); ++at) {
        std::string altered = stored;
        altered[at] ^= 0x10;
        for (const std::string& bad : {altered, stored.substr(0, at)}) {
            CAPTURE(at, bad.size());
            CHECK_THAT(tidegate::describe(failure_of([&] { registry.load(bad, "meta"); })),
                       Contains("'meta'") && Contains("at offset"));
        }
    }
}

TEST_CASE_METHOD(channel_rig, "handles that are wrong under a right checksum give no wrong data",
                 "[channel_state]") {
    const std::string stored = store_channel_state(write_small()[1]);
    const std::string fields = stored.substr(32, stored.size() - 48);
    int refused = 0;
    for (std::size_t at = 0; at < fields.size(); ++at) {
        for (const char value : {'\0', '\3', '\x7f', '\xff'}) {
            std::string altered = fields;
            altered[at] = value;
            const auto framed = tidegate::detail::frame(tidegate::detail::channel_handles_format,
                                                        tidegate::detail::text_as_bytes(altered));
            std::string found;
            const std::error_code code = code_from([&] {
                const auto text = tidegate::detail::bytes_as_text(framed);
                for (const auto& each : restore({channel_state_registry(files).load(text)})) {
                    found += each.second;
                }
            });
            refused += code ? 1 : 0;
            CAPTURE(at, code, found);
            CHECK((code == errc::damaged || code == errc::not_found || found == "inout again"));
        }
    }
    CHECK(refused > 100);
}

TEST_CASE_METHOD(channel_rig, "a stored handle with no data is refused", "[channel_state]") {
    const tidegate::detail::channel_state_parts parts{.checkpoint = 7, .inputs = {{}}};
    const std::string stored = store_channel_state(channel_state(parts));
    CHECK(code_from([&] { channel_state_registry(files).load(stored); }) == errc::damaged);
}

TEST_CASE_METHOD(channel_rig, "the golden files are read, and are what is written today",
                 "[channel_state]") {
    const auto states = write_small({.inline_below = 0, .label = 0x0123456789abcdef});
    const std::string path = "dir/channels-7-0123456789abcdef";
    CHECK(read_file(files, path) == golden("golden_v1.channels"));
    CHECK(store_channel_state(states[1]) == golden("golden_v1.handles"));
    CHECK(store_channel_state(write_small({})[1]) == golden("golden_v1_inline.handles"));

    replace(path, golden("golden_v1.channels"));
    for (const char* name : {"golden_v1.handles", "golden_v1_inline.handles"}) {
        const channel_state state = channel_state_registry(files).load(golden(name));
        CHECK(state.checkpoint() == 7);
        CHECK(restore({state}) ==
              channel_contents{{{0, input, 2}, "in"}, {{0, output, 2}, "out again"}});
    }
}

}  // namespace
}  // namespace test
