#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/barrier_aligner.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {

using tidegate::barrier_kind;
using tidegate::checkpoint_barrier;
using tidegate::errc;

/// Three channels that write down what is asked of them. A script is a list of words:
///
///     a1@0  u1@0  t1@0   channel 0 gives barrier 1: aligned, unaligned, or with a timeout
///     A1@0  U1@0  T1@0   the same barrier is only announced
///     x1  end@0          a cancel marker; the end of a channel
///     late  timer        the deadline passes; the timer fires
///     close  cancel  ?   the last asks which channels are being saved
struct scripted_channels {
    explicit scripted_channels(tidegate::aligner_options options = {})
        : aligner(*this, 3, options, clock) {}

    void block(std::size_t channel) { note("block", channel); }
    void resume(std::size_t channel) { note("resume", channel); }
    void overtake(std::size_t channel, std::uint64_t /*id*/) { note("overtake", channel); }
    void save_overtaken(std::size_t channel, std::uint64_t /*id*/) { note("save", channel); }
    void complete(std::uint64_t id) { note("complete", id); }

    void snapshot(const checkpoint_barrier& barrier) {
        if (on_snapshot) on_snapshot();
        note(std::string("snapshot-") + "aut"[static_cast<int>(barrier.kind)], barrier.id);
    }

    void abort(std::uint64_t id, const std::exception_ptr& cause) {
        const auto code = tidegate::error_code_of(cause);
        note(code == errc::subsumed ? "subsumed" : code == errc::closed ? "ended" : "abort", id);
    }

    void note(const std::string& what, std::uint64_t number) {
        log += (log.empty() ? "" : " ") + what + std::to_string(number);
    }

    std::string play(const std::string& script) {
        std::istringstream words(script);
        for (std::string word; words >> word;) step(word);
        return std::exchange(log, {});
    }

    void step(const std::string& word) {
        const auto channel = static_cast<std::size_t>(word.back() - '0');
        if (word == "late") return clock.advance(timeout);
        if (word == "timer") return aligner.on_timer();
        if (word == "close") return aligner.close();
        if (word == "cancel") return aligner.cancel();
        if (word.starts_with("end")) return aligner.on_end_of_input(channel);
        if (word == "?") {
            for (std::size_t each = 0; each < 3; ++each) {
                if (aligner.is_saving(each)) note("saving", each);
            }
            return;
        }
        const auto id = static_cast<std::uint64_t>(word[1] - '0');
        if (word[0] == 'x') return aligner.on_cancel_marker(id);
        const std::size_t letter = std::string("autAUT").find(word[0]);
        const checkpoint_barrier barrier{id, static_cast<barrier_kind>(letter % 3), {}, timeout};
        if (letter < 3) return aligner.on_barrier(channel, barrier);
        aligner.on_announcement(channel, barrier);
    }

    static constexpr tidegate::duration timeout = std::chrono::seconds(1);

    std::string log;
    std::function<void()> on_snapshot;
    tidegate::manual_clock clock;
    tidegate::barrier_aligner<scripted_channels, tidegate::manual_clock> aligner;
};

void check_scripts(const std::vector<std::pair<const char*, const char*>>& scripts,
                   tidegate::aligner_options options = {}) {
    for (const auto& [script, expected] : scripts) {
        INFO(script);
        CHECK(scripted_channels(options).play(script) == expected);
    }
}

}  // namespace

TEST_CASE("aligned barriers block each channel until the last, and save nothing", "[barrier]") {
    check_scripts({
        {"a1@0 ? a1@2 a1@1 ?", "block0 block2 snapshot-a1 resume0 resume2 complete1"},
        {"A1@0 A2@0 a1@0 a1@1 a1@2", "block0 block1 snapshot-a1 resume0 resume1 complete1"},
        {"A1@0 A1@1 late timer a1@0 a1@0", "block0"},
    });
}

TEST_CASE("unaligned barriers snapshot at the first, and save until the last", "[barrier]") {
    check_scripts({
        {"u1@1 ? u1@0 ? u1@2 ?", "snapshot-u1 save1 saving0 saving2 save0 saving2 save2 complete1"},
        {"U1@0 ? u1@0 U1@1", "overtake0 snapshot-u1 save0 overtake1"},
    });
}

TEST_CASE("a barrier with a timeout turns unaligned at the checkpoint's deadline", "[barrier]") {
    check_scripts({
        {"t1@0 timer t1@1 t1@2", "block0 block1 snapshot-t1 resume0 resume1 complete1"},
        // Before the first barrier, however recently it was announced.
        {"late t1@0 t1@1 t1@2", "snapshot-u1 save0 save1 save2 complete1"},
        {"late T1@0", "overtake0"},
        {"T1@0 T1@2 late timer ? timer t1@2", "overtake0 overtake2 snapshot-u1 save2"},
        // Between barriers: by the timer, by a barrier, or because one has turned upstream.
        {"T1@0 t1@0 T1@1 late timer ? t1@1 T1@2 t1@2",
         "block0 snapshot-u1 overtake1 saving1 saving2 save1 overtake2 save2 resume0 complete1"},
        {"t1@0 late t1@1 t1@2", "block0 snapshot-u1 save1 save2 resume0 complete1"},
        {"t1@0 T1@2 u1@1", "block0 snapshot-u1 overtake2 save1"},
        {"t1@0 t1@1 u1@2", "block0 block1 snapshot-u1 save2 resume0 resume1 complete1"},
        // The next checkpoint begins aligned again.
        {"u1@0 u1@1 u1@2 t2@0", "snapshot-u1 save0 save1 save2 complete1 block0"},
    });
}

TEST_CASE("a timer that fires after its checkpoint has ended changes nothing", "[barrier]") {
    check_scripts({
        {"t1@0 t1@1 late t1@2 timer", "block0 block1 snapshot-t1 resume0 resume1 complete1"},
        {"t1@0 x1 late timer", "block0 resume0 abort1"},
        {"t1@0 cancel late timer t2@0", "block0 resume0 abort1"},
        {"t1@0 a2@1 late timer", "block0 resume0 subsumed1 block1"},
    });
}

TEST_CASE("forced alignment holds for both kinds of barrier that could overtake", "[barrier]") {
    const char* aligned = "block0 block1 snapshot-a1 resume0 resume1 complete1";
    check_scripts({{"U1@0 u1@0 u1@1 u1@2", aligned}, {"T1@2 t1@0 late timer t1@1 t1@2", aligned}},
                  {.force_aligned = true});
}

TEST_CASE("a newer checkpoint or a cancel marker ends the pending one, once", "[barrier]") {
    check_scripts({
        {"a1@0 a2@1 a1@2 a2@0 a2@2",
         "block0 resume0 subsumed1 block1 block0 snapshot-a2 resume0 resume1 complete2"},
        {"a1@0 T2@1 a1@1", "block0 resume0 subsumed1"},
        {"u1@0 u2@1 ? u1@2 ?",
         "snapshot-u1 save0 subsumed1 snapshot-u2 save1 saving0 saving2 saving0 saving2"},
        {"u1@0 x1 x1 ? u1@1", "snapshot-u1 save0 abort1"},
        {"a1@0 x2 a2@0 a3@0", "block0 resume0 subsumed1 abort2 block0"},
        {"x1 a1@0 a1@1 a1@2", "abort1"},
        {"a2@0 x1 a2@1 a2@2 x2", "block0 block1 snapshot-a2 resume0 resume1 complete2"},
        {"a1@0 close a2@1 a1@1 a1@2", "block0 block1 snapshot-a1 resume0 resume1 complete1"},
    });
}

TEST_CASE("the end of a channel counts as its barrier, or aborts if asked to", "[barrier]") {
    check_scripts({
        {"a1@0 end@1 end@1 end@2 a2@0",
         "block0 snapshot-a1 resume0 complete1 snapshot-a2 complete2"},
        {"u1@0 end@0 end@1 ? end@2", "snapshot-u1 save0 saving2 complete1"},
        {"U1@0 end@0 end@1 end@2", "overtake0 snapshot-u1 complete1"},
    });
    check_scripts({{"a1@0 end@1 a2@0 a2@2", "block0 resume0 ended1 ended2"},
                   {"u1@0 end@0 u1@1 u1@2", "snapshot-u1 save0 save1 save2 complete1"}},
                  {.checkpoints_after_end = false});
}

TEST_CASE("an aligner says whom it waits for, and until when", "[barrier]") {
    scripted_channels channels;
    channels.clock.advance(std::chrono::milliseconds(300));
    channels.play("t4@1");
    CHECK(channels.aligner.status().pending == 4);
    CHECK(channels.aligner.status().waiting_for == std::vector<std::size_t>{0, 2});
    CHECK(channels.aligner.deadline() == tidegate::time_point(scripted_channels::timeout));
    channels.play("late timer");
    CHECK((channels.aligner.status().unaligned && !channels.aligner.deadline()));
}

TEST_CASE("a snapshot that throws aborts its checkpoint and frees the channels", "[barrier]") {
    scripted_channels channels;
    channels.on_snapshot = [] { throw std::runtime_error("disk full"); };
    CHECK_THROWS_WITH(channels.play("a1@0 a1@1 a1@2"), "disk full");
    CHECK(channels.play("a2@0") == "block0 block1 resume0 resume1 abort1 block0");
}

TEST_CASE("misuse of an aligner is refused", "[barrier]") {
    scripted_channels channels;
    const auto code = [&](const char* script) {
        return test::code_thrown_by([&] { channels.play(script); });
    };
    CHECK(code("a1@3") == errc::invalid_argument);
    CHECK(code("end@2 a1@2") == errc::protocol_error);
    CHECK(test::on_other_thread([&] { return code("a1@0"); }) == errc::wrong_thread);
    channels.on_snapshot = [&] { channels.aligner.on_timer(); };
    CHECK(code("u1@0") == errc::protocol_error);
}
