#include "support/threads.hpp"

#include <array>
#include <atomic>
#include <barrier>
#include <deque>
#include <functional>
#include <latch>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "workshop.hpp"

namespace {

using namespace tidegate;

TEST_CASE("no join fails while another thread closes writers", "[writer]") {
    channel_state_factory factory(inline_executor{}, memory_file_system{}, "dir",
                                  {.subtasks_per_file = 10, .ring_size = 1});
    std::vector<channel_state_writer> writers(static_cast<std::size_t>(test::scaled(100'000)));
    std::atomic<std::size_t> joined = 0;
    std::size_t overfull = 0;
    std::jthread closer([&] {
        for (std::size_t i = 0; i < writers.size(); ++i) {
            while (joined <= i) std::this_thread::yield();
            if (writers[i].status().group_size > 10) ++overfull;
            writers[i] = {};
        }
    });
    for (channel_state_writer& each : writers) {
        each = factory.join();
        ++joined;
    }
    closer.join();
    CHECK(overfull == 0);
}

TEST_CASE("threads of one subtask wait for room, and each channel keeps its order", "[writer]") {
    for (const channel_state_options& options :
         {channel_state_options{}, {.max_queued_bytes = 3000}, {.ring_size = 1}}) {
        test::counting_pool pool;
        thread_pool io{2};
        auto writer =
            channel_state_factory(io.get_executor(), memory_file_system{}, "dir", options).join();
        test::saved result = writer.start(1);
        std::array<std::string, 2> all;
        const auto add = [&](std::uint32_t channel) {
            for (std::size_t i = 0; i < 1000; ++i) {
                const std::string text(i % 400 == 0 ? 4000 : i, static_cast<char>('a' + i % 26));
                all.at(channel) += text;
                writer.add_input(1, {0, channel}, pool.lend(text));
            }
        };
        std::jthread other(add, 1U);
        add(0);
        other.join();
        test::finish(writer, 1);
        const std::string restored = test::contents(std::move(result).get());
        CHECK((restored == "in0:" + all[0] + " in1:" + all[1] && pool.out() == 0));
    }
}

TEST_CASE("an abort frees a waiting add and fails the result while the disk hangs", "[writer]") {
    test::counting_pool pool;
    std::latch hanging(1);
    std::latch resume(1);
    const memory_file_system files;
    files.set_fault([&](file_step step, const std::string& /*path*/) {
        if (step != file_step::create) return;
        hanging.count_down();
        resume.wait();
    });
    {
        const thread_pool io{1};
        auto writer =
            channel_state_factory(io.get_executor(), files, "dir", {.max_queued_bytes = 1}).join();
        test::saved result = writer.start(1);
        std::jthread adder([&] {
            for (int i = 0; i < 3; ++i) {
                writer.add_input(1, {}, pool.lend(std::string(30'000, 'a')));
            }
        });
        hanging.wait();
        writer.abort(1);
        adder.join();
        CHECK(test::code_of(test::take(result)) == errc::cancelled);
        resume.count_down();
    }
    CHECK((pool.out() == 0 && files.list("").empty()));
}

TEST_CASE("an add does not wait for room behind a future that its caller is to set", "[writer]") {
    test::counting_pool pool;
    const thread_pool io{1};
    auto writer =
        channel_state_factory(io.get_executor(), memory_file_system{}, "dir", {.ring_size = 1})
            .join();
    test::saved result = writer.start(1);
    promise<std::vector<buffer>> late;
    writer.add_output(1, {}, late.get_future());
    for (std::uint32_t i = 0; i < 6; ++i) {
        writer.add_output(1, {0, i % 2}, pool.lend(std::to_string(i)));
    }
    late.set_value(pool.lend_all({"first"}));
    test::finish(writer, 1);
    CHECK(test::contents(test::take(result).get()) == "out0:first024 out1:135");
}

struct findings {
    std::vector<channel_state> states;
    std::size_t failed = 0;
    std::size_t wrong = 0;
};

/// One thread that is a subtask, then leaves and is another, and so on.
class restless_subtask {
public:
    restless_subtask(unsigned seed, channel_state_factory& factory, test::counting_pool& pool,
                     pool_executor network)
        : random_(seed), factory_(factory), pool_(pool), network_(network) {}

    void run(std::barrier<>& round) {
        for (checkpoint_id id = 0; id < 64; ++id) {
            if (id % 8 == 0) leave();  // or the groups would dwindle to one
            if (std::exchange(has_left_, false)) writer_ = factory_.join();
            if (id % 5 != 4) round.arrive_and_wait();  // now and then some run ahead
            take_part(id);
        }
        leave();
    }

    void collect(findings& found) {
        for (auto& [pending, input, output] : attempts_) {
            try {
                found.states.push_back(std::move(pending).get());
            } catch (const error&) {
                ++found.failed;
                continue;
            }
            std::string expected = input.empty() ? "" : "in0:" + input;
            if (!output.empty()) expected += (input.empty() ? "out0:" : " out0:") + output;
            if (test::contents(found.states.back()) != expected) ++found.wrong;
        }
    }

private:
    void take_part(checkpoint_id id) {
        if (one_in(40)) return leave();
        if (one_in(60)) writer_.abort(id);
        attempt& own = attempts_.emplace_back(writer_.start(id));
        for (auto left = random_() % 12; left > 0; --left) add(id, own);
        if (one_in(40)) writer_.abort(id);
        if (one_in(40)) return leave();
        if (one_in(40)) return;  // the next start ends it
        writer_.finish_input(id);
        if (one_in(40)) (void)test::code_thrown_by([&] { writer_.finish_input(id); });
        writer_.finish_output(id);
        if (one_in(20)) leave();
    }

    struct attempt {
        explicit attempt(test::saved pending) : result(std::move(pending)) {}

        test::saved result;
        std::string input, output;
    };

    void leave() {
        one_in(3) ? writer_.cancel() : writer_.close();
        has_left_ = true;
    }

    bool one_in(unsigned n) { return random_() % n == 0; }

    void add(checkpoint_id id, attempt& own) {
        const std::string text(1 + random_() % (one_in(4) ? 5000 : 200),
                               static_cast<char>('a' + random_() % 26));
        const bool is_input = one_in(2);
        (is_input ? own.input : own.output) += text;
        if (is_input) return writer_.add_input(id, {}, pool_.lend(text));
        if (!one_in(8)) return writer_.add_output(id, {}, pool_.lend(text));
        writer_.add_output(id, {}, async(network_, [&pool = pool_, text, fails = one_in(20)] {
                               if (fails) throw error(errc::timed_out);
                               return pool.lend_all({text});
                           }));
    }

    std::mt19937 random_;
    channel_state_factory& factory_;
    test::counting_pool& pool_;
    pool_executor network_;
    channel_state_writer writer_;
    bool has_left_ = true;
    std::vector<attempt> attempts_;
};

TEST_CASE("every result settles and every buffer comes back once, whatever happens", "[writer]") {
    const unsigned seed = GENERATE(range(1U, 5U));
    CAPTURE(seed);
    const test::unread_failures unread;
    test::counting_pool pool;
    const memory_file_system files;
    std::atomic<unsigned> steps = seed;
    files.set_fault([&](file_step step, const std::string& /*path*/) {
        const bool writes =
            step == file_step::create || step == file_step::write || step == file_step::commit;
        if (writes && ++steps % 41 == 0) throw error(errc::io_error);
    });

    findings found;
    {
        const thread_pool io{2};
        const thread_pool network{1};
        channel_state_factory factory(io.get_executor(), files, "dir",
                                      {.subtasks_per_file = 3,
                                       .inline_below = 4000,
                                       .max_queued_bytes = seed % 2 == 0 ? 10'000U : 1'000'000U,
                                       .ring_size = seed});
        constexpr unsigned count = 6;
        std::deque<restless_subtask> subtasks;
        for (unsigned i = 0; i < count; ++i) {
            subtasks.emplace_back(seed * count + i, factory, pool, network.get_executor());
        }
        std::barrier round(count);
        std::array<std::jthread, count> threads;
        for (unsigned i = 0; i < count; ++i) {
            threads.at(i) = std::jthread(&restless_subtask::run, &subtasks[i], std::ref(round));
        }
        threads = {};
        for (restless_subtask& each : subtasks) each.collect(found);
    }
    CHECK(found.wrong == 0);
    CHECK((found.failed > 0 && !found.states.empty()));
    CHECK(pool.out() == 0);
    CHECK(unread.texts().empty());
    for (const channel_state& each : found.states) each.discard();
    CHECK(files.list("").empty());
}

}  // namespace
