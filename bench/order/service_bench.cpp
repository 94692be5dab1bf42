// O1: each record makes one asynchronous call, in order for its key, with commit points among the
// records. The peer is what one would write on Asio: a map of queues on a strand.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory_resource>
#include <unordered_map>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them
#include <vector>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/post.hpp>

#include <tidegate/adapters/asio/strand.hpp>
#include <tidegate/future.hpp>
#include <tidegate/order.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

namespace asio = boost::asio;

/// What the calls and the commit points do, which shows any that comes out of order.
class o1_ledger {
public:
    [[nodiscard]] std::uint32_t key_of(std::uint32_t record) const { return keys_[record]; }

    void apply(std::uint32_t record) {
        check(std::exchange(last_[keys_[record]], record + 1) <= record, "a key lost its order");
        ++applied_[record / o1::records_per_commit];
    }

    void commit() {
        check(std::exchange(applied_[commits_++], 0) == o1::records_per_commit, "an early commit");
    }

    void check_and_reset() {
        check(std::exchange(commits_, 0) == applied_.size(), "commits were lost");
        last_.assign(last_.size(), 0);
    }

private:
    std::vector<std::uint32_t> keys_ = uniform_keys(o1::records, o1::key_count);
    std::vector<std::uint32_t> last_ = std::vector<std::uint32_t>(o1::key_count);
    std::vector<std::uint32_t> applied_ =
        std::vector<std::uint32_t>(o1::records / o1::records_per_commit);
    std::size_t commits_ = 0;
};

template <bool Waits>
tidegate::future<void> call_service(const auto& place, o1_ledger& ledger, std::uint32_t record) {
    const auto apply = [&ledger, record] { ledger.apply(record); };
    if constexpr (Waits) {
        return tidegate::sleep_for(place, o1::delay).then(tidegate::inline_executor{}, apply);
    } else {
        return tidegate::async(place, apply);
    }
}

template <bool Waits>
void order_on_mailbox(benchmark::State& state) {
    o1_ledger ledger;
    tidegate::mailbox main;
    const auto place = main.get_executor();
    tidegate::keyed_runner<std::uint32_t> runner{main, {.max_in_flight = o1::max_in_flight}};
    const auto round = [&] {
        for (std::uint32_t record = 0; record < o1::records; ++record) {
            runner.submit(ledger.key_of(record),
                          [&, record] { return call_service<Waits>(place, ledger, record); });
            if ((record + 1) % o1::records_per_commit != 0) continue;
            runner.on_non_record(tidegate::epoch_mode::parallel, [&] { ledger.commit(); });
        }
        main.run_until(runner.drain());
    };
    measure(state, o1::records, round, [&] { ledger.check_and_reset(); });
}

using runner_on_asio = tidegate::keyed_runner<std::uint32_t, tidegate::asio_strand_policy<>>;

tidegate::lazy<void> feed_on_strand(runner_on_asio& runner, o1_ledger& ledger) {
    const auto place = runner.get_executor();
    for (std::uint32_t record = 0; record < o1::records; ++record) {
        const auto task = [&, record] { return call_service<false>(place, ledger, record); };
        while (!runner.try_submit(ledger.key_of(record), task)) co_await runner.ready();
        if ((record + 1) % o1::records_per_commit != 0) continue;
        runner.on_non_record(tidegate::epoch_mode::parallel, [&] { ledger.commit(); });
    }
    co_await runner.drain();
}

void order_on_strand(benchmark::State& state) {
    o1_ledger ledger;
    asio::io_context io{1};
    runner_on_asio runner{asio::make_strand(io), {.max_in_flight = o1::max_in_flight}};
    const auto round = [&] {
        auto done = tidegate::spawn(runner.get_executor(), feed_on_strand(runner, ledger));
        io.restart();
        io.run();
        std::move(done).get();
    };
    measure(state, o1::records, round, [&] { ledger.check_and_reset(); });
}

/// It has no failures, cancellation or limit for a key. Its queues allocate nothing, its map's
/// nodes come from a pool, and its timers are reused.
template <bool Waits>
class map_of_queues {
public:
    explicit map_of_queues(o1_ledger& ledger) : ledger_(ledger) {
        last_of_key_.reserve(4 * o1::max_in_flight);
    }

    void run() {
        fed_ = 0;
        committed_ = 0;
        unfinished_.assign(o1::records / o1::records_per_commit, o1::records_per_commit);
        asio::post(strand_, [this] { feed(); });
        io_.restart();
        io_.run();
    }

private:
    using clock = std::chrono::steady_clock;
    using timer =
        asio::basic_waitable_timer<clock, asio::wait_traits<clock>, tidegate::io_context_strand>;

    void feed() {
        for (; fed_ < o1::records && in_flight_ < o1::max_in_flight; ++fed_) {
            ++in_flight_;
            const auto [queue, is_new] = last_of_key_.try_emplace(ledger_.key_of(fed_), fed_);
            successor_[fed_] = 0;
            if (is_new) {
                call(fed_);
            } else {
                successor_[std::exchange(queue->second, fed_)] = fed_;
            }
        }
    }

    void call(std::uint32_t record) {
        if constexpr (Waits) {
            if (idle_timers_.empty()) idle_timers_.push_back(&timers_.emplace_back(strand_));
            timer* const alarm = idle_timers_.back();
            idle_timers_.pop_back();
            alarm->expires_after(o1::delay);
            alarm->async_wait([this, alarm, record](const boost::system::error_code& /*none*/) {
                idle_timers_.push_back(alarm);
                finish(record);
            });
        } else {
            asio::post(strand_, [this, record] { finish(record); });
        }
    }

    void finish(std::uint32_t record) {
        ledger_.apply(record);
        --in_flight_;
        --unfinished_[record / o1::records_per_commit];
        for (; committed_ < unfinished_.size() && unfinished_[committed_] == 0; ++committed_) {
            ledger_.commit();
        }
        if (successor_[record] != 0) {
            call(successor_[record]);
        } else {
            last_of_key_.erase(ledger_.key_of(record));
        }
        feed();
    }

    o1_ledger& ledger_;
    asio::io_context io_{1};
    tidegate::io_context_strand strand_ = asio::make_strand(io_);
    std::pmr::unsynchronized_pool_resource nodes_;
    std::pmr::unordered_map<std::uint32_t, std::uint32_t> last_of_key_{&nodes_};
    std::vector<std::uint32_t> successor_ = std::vector<std::uint32_t>(o1::records);
    std::vector<std::uint32_t> unfinished_;  // before each commit point
    std::deque<timer> timers_;
    std::vector<timer*> idle_timers_;
    std::uint32_t fed_ = 0;
    std::size_t in_flight_ = 0;
    std::size_t committed_ = 0;
};

template <bool Waits>
void order_by_hand(benchmark::State& state) {
    o1_ledger ledger;
    map_of_queues<Waits> queues(ledger);
    measure(
        state, o1::records, [&] { queues.run(); }, [&] { ledger.check_and_reset(); });
}

BENCHMARK(order_on_mailbox<true>)->Name("O1/tidegate")->UseRealTime();
BENCHMARK(order_by_hand<true>)->Name("O1/asio")->UseRealTime();
BENCHMARK(order_on_mailbox<false>)->Name("O1/ready/tidegate")->UseRealTime();
BENCHMARK(order_by_hand<false>)->Name("O1/ready/asio")->UseRealTime();
BENCHMARK(order_on_strand)->Name("O1/strand/tidegate")->UseRealTime();
BENCHMARK(order_by_hand<false>)->Name("O1/strand/asio")->UseRealTime();

}  // namespace
}  // namespace bench
