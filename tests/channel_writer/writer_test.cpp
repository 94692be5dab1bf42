#include <array>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "files/spied_files.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/inline_limit.hpp"
#include "workshop.hpp"

namespace {

using namespace tidegate;
using test::finish;
using test::saved;
using writer = channel_state_writer;
using late_buffers = std::vector<buffer>;

std::string text_of(errc code) { return '[' + make_error_code(code).message() + ']'; }

std::string text_of(const std::exception_ptr& failure) {
    const std::error_code code = error_code_of(failure);
    return code ? text_of(static_cast<errc>(code.value())) : describe(failure);
}

/// What `work` throws.
std::string thrown_by(const std::function<void()>& work) {
    return text_of(result<void>::of(work).failure());
}

/// The result's contents, its failure, or "pending".
std::string now(saved& pending) {
    if (!pending.is_ready()) return "pending";
    const auto outcome = result<channel_state>::of([&] { return std::move(pending).get(); });
    return outcome ? test::contents(outcome.value()) : text_of(outcome.failure());
}

std::exception_ptr cause(const char* text = "the cause") {
    return std::make_exception_ptr(std::runtime_error(text));
}

/// Large enough to be written from where it is, and to need a file.
std::string large(char letter) {
    return std::string(30'000, letter);
}  // NOLINT(*-braced-init-list)

/// Three writers of one group. Every test ends by checking its buffers and its failures.
struct workshop {
    explicit workshop(const channel_state_options& options = {})
        : factory(io.get_executor(), files, "dir", options) {}
    workshop(const workshop&) = delete;
    workshop& operator=(const workshop&) = delete;

    ~workshop() {
        for (writer* each : {&a, &b, &c}) *each = {};
        io.poll();
        CHECK(pool.out() == 0);
        CHECK(unread.texts().empty());
    }

    /// Starts, and adds `text` as input.
    saved begin(writer& by, checkpoint_id id, const std::string& text = "x") {
        saved result = by.start(id);
        by.add_input(id, {}, pool.lend(text));
        return result;
    }

    saved save(writer& by, checkpoint_id id, const std::string& text = "x") {
        saved result = begin(by, id, text);
        finish(by, id);
        return result;
    }

    std::string later(saved& pending) {
        io.poll();
        return now(pending);
    }

    void fail_at(file_step failing) const {
        files.set_fault([failing](file_step step, const std::string& /*path*/) {
            if (step == failing) throw error(errc::io_error, "the disk is full");
        });
    }

    [[nodiscard]] std::size_t file_count() const { return files.list("").size(); }

    /// The group is none the worse for what happened before `id`.
    void check_goes_on(checkpoint_id id) {
        files.set_fault({});
        std::vector<saved> results;
        for (writer* each : {&a, &b, &c}) {
            if (!each->status().closed) results.push_back(save(*each, id, "next"));
        }
        for (saved& each : results) CHECK(later(each) == "in0:next");
    }

    test::unread_failures unread;
    test::counting_pool pool;
    memory_file_system files;
    manual_executor io;
    channel_state_factory factory;
    writer a = factory.join("a"), b = factory.join("b"), c = factory.join("c");
};

const std::string subsumed = text_of(errc::subsumed);
const std::string peer_failed = text_of(errc::peer_failed);
const std::string protocol_error = text_of(errc::protocol_error);
const std::string cancelled = text_of(errc::cancelled);

TEST_CASE("a channel-state file is synced by default", "[channel_writer]") {
    const test::spied_files files;
    manual_executor io;
    channel_state_factory factory{io.get_executor(), files, "dir", {.inline_below = 0}};
    writer only = factory.join();
    saved saving = only.start(1);
    only.add_input(1, {}, buffer(std::string("in flight")));
    finish(only, 1);
    io.poll();
    const channel_state state = std::move(saving).get();
    CHECK(test::contents(state) == "in0:in flight");
    CHECK(*files.synced == std::vector{files.memory.list("dir").at(0).path});
}

TEST_CASE("a buffer's hook runs once, however the buffer is moved", "[buffer]") {
    struct {
        void release(const_bytes bytes) { back += detail::bytes_as_text(bytes); }
        std::string back;
    } pool;
    {
        buffer first(detail::text_as_bytes("1"), pool);
        buffer second(detail::text_as_bytes("2"), pool);
        const buffer third(detail::text_as_bytes("3"), pool);
        second = buffer(std::move(first));
        CHECK(pool.back == "2");
        second.reset();
        CHECK((pool.back == "21" && second.empty()));
    }
    CHECK(pool.back == "213");
    CHECK(detail::bytes_as_text(buffer(std::string("short")).bytes()) == "short");
    CHECK(buffer(std::vector<std::byte>(7)).size() == 7);
}

TEST_CASE("a group shares one file, which lives until its last handle is discarded", "[writer]") {
    workshop w;
    saved a = w.save(w.a, 1, large('a'));
    saved b = w.b.start(1);
    w.b.finish_input(1);
    for (const char* text : {"one ", "", "two ", "three"}) {
        w.b.add_output(1, {0, 2}, w.pool.lend(text));
    }
    w.b.add_output(1, {0, 1}, w.pool.lend("other"));
    w.b.finish_output(1);
    CHECK(w.later(a) == "pending");
    CHECK(w.pool.out() == 0);  // an idle dispatcher holds none

    saved c = w.c.start(1);
    finish(w.c, 1);
    CHECK(w.later(c).empty());
    const channel_state first = std::move(a).get();
    const channel_state second = std::move(b).get();
    CHECK(test::contents(first) == "in0:" + large('a'));
    CHECK(first.file() == second.file());
    first.discard();
    CHECK(test::contents(second) == "out1:other out2:one two three");
    CHECK((w.file_count() == 1 && second.size() == 18));
    second.discard();
    CHECK(w.file_count() == 0);
}

TEST_CASE("state under the inline threshold needs no file", "[writer]") {
    workshop w({.inline_below = 13});
    w.check_goes_on(0);
    CHECK(w.file_count() == 0);
    workshop smaller({.inline_below = 12});
    smaller.check_goes_on(0);
    CHECK(smaller.file_count() == 1);
}

TEST_CASE("a new group begins at exactly every k-th join", "[writer]") {
    for (const std::size_t k : {1U, 2U, 3U, 5U, 10U}) {
        channel_state_factory factory(inline_executor{}, memory_file_system{}, "dir",
                                      {.subtasks_per_file = k, .ring_size = 1});
        std::vector<writer> writers;
        std::size_t misplaced = 0;
        for (std::size_t i = 0; i < 100; ++i) {
            if (writers.emplace_back(factory.join()).status().group != i / k) ++misplaced;
        }
        CHECK(misplaced == 0);
    }
}

TEST_CASE("who joins after a start or a departure gets a new group", "[writer]") {
    workshop w;
    saved a = w.save(w.a, 1);  // the dispatcher has not seen it
    writer late = w.factory.join();
    saved own = w.save(late, 1);
    CHECK(w.later(own) == "in0:x");
    w.a.abort(1);
    CHECK(now(a) == cancelled);

    writer leaver = w.factory.join();
    leaver.close();
    CHECK(w.factory.join().status().group == 3);
}

TEST_CASE("a pending future delays only its own subtask, and keeps its place", "[writer]") {
    workshop w;
    promise<late_buffers> late;
    saved a = w.a.start(1);
    for (const char* text : {"0", "1"}) w.a.add_output(1, {}, w.pool.lend(text));
    w.a.add_output(1, {}, late.get_future());
    w.a.add_output(1, {}, make_ready_future(w.pool.lend_all({"4"})));
    w.a.add_output(1, {}, w.pool.lend("5"));
    finish(w.a, 1);
    saved b = w.save(w.b, 1, large('b'));
    w.c.close();
    CHECK(w.later(b) == "pending");
    CHECK(w.b.status().queued_bytes == 0);
    CHECK(w.b.status().waiting_for == std::vector<std::string>{"\"a\" has a pending future"});

    late.set_value(w.pool.lend_all({"2", "3"}));
    CHECK(w.later(a) == "out0:012345");
    CHECK(now(b) == "in0:" + large('b'));
    CHECK(w.a.status().queued_bytes == 0);
}

TEST_CASE("a ready future counts as arrived, even in deep inline work", "[writer]") {
    workshop w;
    saved a = w.a.start(1);
    test::at_inline_limit([&] {
        w.a.add_output(1, {}, make_ready_future(w.pool.lend_all({"0"})));
        finish(w.a, 1);
        w.a.close();
    });
    w.b.close();
    w.c.close();
    CHECK(w.later(a) == "out0:0");
}

TEST_CASE("a failed future is its subtask's failure, and its peers hear of it", "[writer]") {
    workshop w;
    saved a = w.begin(w.a, 1);
    saved b = w.save(w.b, 1);
    w.a.add_output(1, {}, make_failed_future<late_buffers>(cause()));
    CHECK(now(a) == "the cause");
    CHECK_THROWS_WITH(std::move(b).get(), "tidegate: \"a\" ended checkpoint 1: the cause");
    w.check_goes_on(2);
}

TEST_CASE("nothing waits for the future of a checkpoint that has ended", "[writer]") {
    using ending = std::pair<std::function<void(workshop&)>, std::string>;
    for (const auto& [end, failure] : {
             ending{[](workshop& w) { w.b.abort(1); }, peer_failed},
             ending{[](workshop& w) { w.b.abort(2); }, subsumed},
             ending{[](workshop& w) { w.a.close(); }, cancelled},
             ending{[](workshop& w) { w.a.cancel(); }, cancelled},
         }) {
        workshop w;
        promise<late_buffers> late;
        promise<late_buffers> broken;
        saved a = w.a.start(1);
        w.a.add_output(1, {}, late.get_future());
        w.a.add_output(1, {}, broken.get_future());
        w.a.add_output(1, {}, w.pool.lend("behind"));
        finish(w.a, 1);
        w.io.poll();
        end(w);
        CHECK(now(a) == failure);
        w.check_goes_on(3);
        CHECK(w.pool.out() == 0);
        late.set_value(w.pool.lend_all({"too late"}));
        CHECK(w.pool.out() == 0);
    }
}

TEST_CASE("a call in a wrong order throws, and fails that subtask alone", "[writer]") {
    const std::vector<std::function<void(workshop&)>> mistakes{
        [](workshop& w) { (void)w.a.start(1); },
        [](workshop& w) { w.a.finish_input(1); },
        [](workshop& w) { w.a.add_input(1, {}, w.pool.lend("late")); },
        [](workshop& w) {
            w.a.finish_output(1);
            w.a.add_output(1, {}, make_ready_future(w.pool.lend_all({"late"})));
        },
    };
    for (const auto& mistake : mistakes) {
        workshop w;
        saved a = w.begin(w.a, 1, large('a'));
        saved b = w.save(w.b, 1);
        w.a.finish_input(1);
        CHECK(thrown_by([&] { mistake(w); }) == protocol_error);
        CHECK(now(a) == protocol_error);
        w.a.add_output(1, {}, w.pool.lend("no error now"));
        saved c = w.c.start(1);
        finish(w.c, 1);
        CHECK(w.later(c).empty());

        const channel_state kept = std::move(b).get();
        CHECK(test::contents(kept) == "in0:x");
        kept.discard();
        CHECK(w.file_count() == 0);  // the failed subtask has no share
        w.check_goes_on(2);
    }
}

TEST_CASE("a call before the start or after the result throws, and changes nothing", "[writer]") {
    workshop w;
    saved b = w.save(w.b, 1);
    for (const checkpoint_id id : {1U, 9U}) {
        CHECK(thrown_by([&] { w.a.add_input(id, {}, w.pool.lend("early")); }) == protocol_error);
        CHECK_THROWS_WITH(w.a.finish_output(id), Contains("\"a\" has not started it"));
    }
    saved a = w.save(w.a, 1);
    w.c.close();
    CHECK((w.later(a) == "in0:x" && now(b) == "in0:x"));
    CHECK(thrown_by([&] { w.a.add_input(1, {}, w.pool.lend("late")); }) == protocol_error);
    CHECK(thrown_by([&] { (void)w.a.start(1); }) == protocol_error);
    w.check_goes_on(2);
}

TEST_CASE("a newer start or abort, by any subtask, ends an unfinished checkpoint", "[writer]") {
    for (const bool same : {true, false}) {
        workshop w;
        writer& other = same ? w.a : w.b;
        saved first = w.begin(w.a, 1, large('a'));
        w.io.poll();
        saved second = other.start(2);
        CHECK(now(first) == subsumed);
        other.abort(4);
        CHECK(now(second) == subsumed);
        saved third = w.save(w.a, 3);
        CHECK(now(third) == subsumed);
        w.check_goes_on(5);
        CHECK(w.file_count() == 0);
    }
}

TEST_CASE("no data of an ended checkpoint gets into the next one", "[writer]") {
    workshop w;
    saved first = w.begin(w.a, 1, "old");
    w.a.add_input(1, {}, w.pool.lend("older"));
    w.check_goes_on(2);
    CHECK(now(first) == subsumed);
}

TEST_CASE("a finished checkpoint is not ended by a newer one, however slow the disk", "[writer]") {
    workshop w({.max_pending_checkpoints = 3, .sync = true});
    w.c.close();
    std::vector<saved> results;
    for (const checkpoint_id id : {1U, 2U, 3U}) {
        results.push_back(w.save(w.a, id, large('a') + std::to_string(id)));
        results.push_back(w.save(w.b, id, large('b') + std::to_string(id)));
    }
    CHECK(thrown_by([&] { (void)w.a.start(4); }) == text_of(errc::queue_full));
    w.b.abort(9);
    for (std::size_t i = 0; i < results.size(); ++i) {
        CHECK(w.later(results[i]) == "in0:" + large("ab"[i % 2]) + std::to_string(i / 2 + 1));
    }
    CHECK(w.file_count() == 3);
    w.check_goes_on(10);
}

TEST_CASE("an abort gives its subtask the cause, also where the starts come later", "[writer]") {
    for (const bool started : {true, false}) {
        workshop w;
        if (!started) w.a.abort(42, cause());
        saved a = w.begin(w.a, 42, large('a'));
        saved b = w.begin(w.b, 42);
        w.io.poll();
        w.a.abort(42, cause());
        w.b.abort(42, cause("the second abort"));
        saved c = w.save(w.c, 42);
        CHECK(now(a) == "the cause");
        CHECK((now(b) == peer_failed && now(c) == peer_failed));
        w.check_goes_on(43);
        CHECK(w.file_count() == 0);
    }
}

TEST_CASE("an abort stops queued work, and leaves delivered results alone", "[writer]") {
    workshop w({.subtasks_per_file = 1});
    saved first = w.save(w.a, 1, large('a'));
    w.io.poll();
    w.a.abort(1);
    CHECK(now(first) == "in0:" + large('a'));

    int steps = 0;
    w.files.set_fault([&](file_step, const std::string&) { ++steps; });
    saved second = w.save(w.a, 2, large('a'));
    w.a.abort(2);
    CHECK((w.later(second) == cancelled && steps == 0));
    w.files.set_fault({});
}

TEST_CASE("a result that fails during the commit leaves no file behind", "[writer]") {
    for (const bool aborts : {true, false}) {
        workshop w({.subtasks_per_file = 1});
        w.files.set_fault([&](file_step step, const std::string&) {
            if (step == file_step::commit) aborts ? w.a.abort(1) : w.a.cancel();
        });
        saved a = w.save(w.a, 1, large('a'));
        CHECK((w.later(a) == cancelled && w.file_count() == 0));
    }
}

TEST_CASE("a storage failure reaches every subtask, and the group goes on", "[writer]") {
    for (const file_step step : {file_step::create, file_step::write, file_step::commit}) {
        workshop w;
        w.fail_at(step);
        saved a = w.begin(w.a, 1, large('a'));
        saved b = w.save(w.b, 1);
        w.io.poll();
        w.a.add_input(1, {}, w.pool.lend("more"));
        finish(w.a, 1);
        saved slow = w.save(w.c, 1);
        CHECK((w.later(a) == text_of(errc::io_error) && now(b) == text_of(errc::io_error)));
        CHECK_THROWS_WITH(std::move(slow).get(), "tidegate: the disk is full");
        CHECK(w.file_count() == 0);
        w.check_goes_on(2);
    }
}

TEST_CASE("the directory may depend on the checkpoint, and may fail", "[writer]") {
    workshop w;
    const auto directory_of = [](checkpoint_id id) {
        return id == 1 ? throw std::runtime_error("no directory") : "chk-" + std::to_string(id);
    };
    writer own = channel_state_factory(w.io.get_executor(), w.files, directory_of).join();
    saved first = w.save(own, 1);
    saved second = w.save(own, 2, large('a'));
    CHECK(w.later(first) == "no directory");
    CHECK((now(second) == "in0:" + large('a') && w.files.list("chk-2").size() == 1));
}

TEST_CASE("a subtask that leaves, at any point, does not hold up the others", "[writer]") {
    for (const int done : {0, 1, 2}) {
        workshop w;
        saved a = w.save(w.a, 1);
        saved b = w.save(w.b, 1);
        saved c = done == 0 ? saved() : w.begin(w.c, 1, large('c'));
        if (done == 1) w.c.finish_input(1);
        CHECK(w.later(a) == "pending");
        CHECK(w.a.status().open_checkpoint == 1);
        if (done == 2) finish(w.c, 1);
        w.c.close();
        w.c.close();
        if (done > 0) CHECK(w.later(c) == (done == 1 ? cancelled : "in0:" + large('c')));
        CHECK((w.later(a) == "in0:x" && now(b) == "in0:x"));
        w.check_goes_on(2);
    }
}

TEST_CASE("a cancelled writer drops its queued work and refuses more", "[writer]") {
    workshop w({.subtasks_per_file = 1});
    saved queued = w.save(w.a, 1, large('a'));
    w.a.cancel();
    w.a.cancel();
    w.a.abort(1);
    CHECK(now(queued) == cancelled);
    CHECK(thrown_by([&] { (void)w.a.start(2); }) == text_of(errc::closed));
    CHECK(thrown_by([&] { w.a.add_input(1, {}, w.pool.lend("x")); }) == text_of(errc::closed));
    CHECK(thrown_by([] { writer().finish_input(1); }) == text_of(errc::no_state));
    w.io.poll();
    CHECK(w.file_count() == 0);
}

TEST_CASE("a closed executor fails the results and releases the buffers", "[writer]") {
    workshop w;
    auto io = std::make_unique<manual_executor>();
    writer own = channel_state_factory(io->get_executor(), w.files, "dir").join();
    saved queued = w.save(own, 1, large('a'));
    io.reset();
    saved refused = w.save(own, 2, large('a'));
    CHECK(now(queued) == text_of(errc::executor_closed));
    CHECK((now(refused) == text_of(errc::executor_closed) && w.pool.out() == 0));
}

TEST_CASE("on an inline executor a continuation may use the writer, or destroy it", "[writer]") {
    workshop w;
    writer own = channel_state_factory(inline_executor{}, w.files, "dir").join();
    saved second = w.begin(own, 1).then(inline_executor{}, [&](const channel_state&) {
        writer last = std::move(own);
        return w.save(last, 2, large('a'));
    });
    finish(own, 1);
    CHECK(now(second) == "in0:" + large('a'));
}

TEST_CASE("data over the budget fails the checkpoint where the caller may not wait", "[writer]") {
    for (const bool as_future : {false, true}) {
        workshop w({.max_queued_bytes = 1000});
        saved a = w.begin(w.a, 1, large('a'));  // alone, it may be larger
        saved b = w.begin(w.b, 1);
        CHECK((!w.a.has_room(1) && w.b.has_room(871) && !w.b.has_room(872)));
        if (as_future) w.a.add_output(1, {}, make_ready_future(w.pool.lend_all({"more"})));
        if (!as_future) w.a.add_output(1, {}, w.pool.lend("more"));
        CHECK_THROWS_WITH(std::move(a).get(), Contains("raise max_queued_bytes from 1000"));
        CHECK(w.later(b) == peer_failed);
        w.check_goes_on(2);
    }
}

TEST_CASE("a caller that asks for room never overflows", "[writer]") {
    workshop w({.subtasks_per_file = 1, .max_queued_bytes = 1000});
    saved a = w.a.start(1);
    std::string all;
    int waits = 0;
    for (std::size_t size = 1; size < 1200; size += 23) {
        if (!w.a.has_room(size)) {
            const future<void> room = w.a.ready(size);
            waits += room.is_ready() ? 0 : 1;
            w.io.poll();
            REQUIRE(room.is_ready());
        }
        all += std::string(size, static_cast<char>('a' + size % 26));
        w.a.add_input(1, {}, w.pool.lend(all.substr(all.size() - size)));
    }
    finish(w.a, 1);
    CHECK((w.later(a) == "in0:" + all && waits > 20));
}

TEST_CASE("a full ring refuses neither data within the budget nor a finish", "[writer]") {
    workshop w({.subtasks_per_file = 1, .ring_size = 2});
    saved a = w.a.start(1);
    std::array<std::string, 2> all;
    for (std::uint32_t i = 0; i < 900; ++i) {  // more small buffers than the writer can pack
        const std::string text(i % 50 == 0 ? 3000 : 1000 + i, static_cast<char>('a' + i % 26));
        all.at(i / 7 % 2) += text;
        w.a.add_output(1, {0, i / 7 % 2}, w.pool.lend(text));
    }
    finish(w.a, 1);
    CHECK((w.later(a) == "out0:" + all[0] + " out1:" + all[1]));
}

TEST_CASE("a busy group lets the others on its executor have a turn", "[writer]") {
    workshop w({.subtasks_per_file = 1});
    const std::string data(10'000, 'a');
    saved busy = w.a.start(1);
    for (int i = 0; i < 1100; ++i) {
        w.a.add_input(1, {}, buffer::borrowed(detail::text_as_bytes(data)));
    }
    saved small = w.save(w.b, 1);
    w.io.run_one();
    w.io.run_one();
    CHECK((now(small) == "in0:x" && w.a.status().queued_bytes > 0));
    w.a.close();
    CHECK(now(busy) == cancelled);
}

TEST_CASE("an option that is out of range is refused by name", "[writer]") {
    using options = channel_state_options;
    for (const auto& [field, name] : {
             std::pair{&options::subtasks_per_file, "subtasks_per_file"},
             std::pair{&options::max_queued_bytes, "max_queued_bytes"},
             std::pair{&options::ring_size, "ring_size"},
             std::pair{&options::max_pending_checkpoints, "max_pending_checkpoints"},
         }) {
        options wrong;
        wrong.*field = 0;
        CHECK_THROWS_WITH(workshop(wrong), Contains(name));
    }
}

}  // namespace
