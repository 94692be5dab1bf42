// A flow's exchange: batches, room and barriers between a sender and a receiver that both sleep
// when they have nothing to do.
#include "model.hpp"
// The library comes after the shim.
#include <memory>
#include <vector>

#include <tidegate/flow/detail/engine/channel.hpp>

namespace model {
namespace {

using int_channel = tidegate::detail::batch_channel<int>;

/// Stands for a part's strand. A turn that is asked for runs later, on the part's own thread.
struct sleeping_part {
    void wake() {
        if (flag.raise()) posted.store(true, std::memory_order_release);
    }

    /// Hangs, which fails the model, if a wake-up is lost.
    void wait_for_turn() {
        spin_until([&] { return posted.exchange(false, std::memory_order_acquire); });
        flag.lower();
    }

    tidegate::detail::wake_flag flag;
    atomic<bool> posted{false};
};

/// Three batches, with a barrier after the first, through a channel that has room for two.
struct small_exchange {
    void send() {
        int_channel::batch_ptr filling;
        for (int next = 0; next < count; ++next) {
            while (channel.check(2).queued >= 2) sender.wait_for_turn();
            if (!filling) filling = std::make_unique<int>();
            *filling = next;
            channel.send(filling, 1, {next + 1});
            if (next == 0) channel.send_marker();
            receiver.wake();
        }
    }

    void receive() {
        int_channel::delivery news;
        int markers = 0;
        for (int taken = 0; taken < count || markers == 0;) {
            receiver.wait_for_turn();
            const bool is_marked = channel.receive(news);
            for (const auto& batch : news.batches) expect(*batch == taken++);
            expect(news.frontier.time == (taken == 0 ? tidegate::start_of_time : taken));
            expect(is_marked ? taken == 1 : markers == 1 || taken <= 1);
            if (channel.finish(news.batches.size(), news.batches)) sender.wake();
            markers += is_marked ? 1 : 0;
            if (is_marked) receiver.wake();
        }
    }

    static constexpr int count = 3;
    int_channel channel;
    sleeping_part sender;
    sleeping_part receiver;
};

const check exchange_loses_nothing(
    "an exchange keeps order, room and its barrier, and misses no news", [] {
        small_exchange both;
        together({[&] { both.send(); }, [&] { both.receive(); }});
    });

const check flag_publishes_news("a turn sees the news of everyone who found it asked for", [] {
    sleeping_part part;
    atomic<int> news{0};
    const auto bring_news = [&] {
        news.fetch_add(1, std::memory_order_relaxed);
        part.wake();
    };
    const auto take_turns = [&] {
        do part.wait_for_turn();
        while (news.load(std::memory_order_relaxed) < 2);
    };
    together({bring_news, bring_news, take_turns});
});

}  // namespace
}  // namespace model
