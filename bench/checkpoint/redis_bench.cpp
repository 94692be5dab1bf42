// L2: each record reads its key's count from Redis on loopback, and writes it back plus one.
// Run it under .scripts/with_redis.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hiredis/hiredis.h>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/checkpoint/keyed_state.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/order.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

namespace l2 {

using key = std::uint32_t;
using count = std::int64_t;

constexpr std::size_t records = 100'000;
constexpr key key_count = 10'000;

/// Turns the private server's append-only file off. With it, both sides would measure the disk, and
/// the blocking side would wait for a sync at each record.
std::string server_address() {
    const char* address = std::getenv("TIDEGATE_TEST_REDIS");
    check(address != nullptr, "L2 needs a server: run it under .scripts/with_redis");
    namespace redis = tidegate::detail::redis;
    redis::connection(redis::address(address), std::chrono::seconds(10))
        .call(redis::commands().add({"CONFIG", "SET", "appendonly", "no"}));
    return address;
}

/// Each round ends with a checkpoint, so keeping the earlier values is part of the cost.
class counting_job {
public:
    counting_job() { main_.run_until(counts_.backend().restore(0, {}, {}, where_)); }

    void run(const std::vector<key>& keys) {
        for (const key each : keys) runner_.submit(each, [this, each] { return increment(each); });
        main_.run_until(runner_.drain());
        main_.run_until(counts_.snapshot(++checkpoint_, where_));
        counts_.backend().completed(checkpoint_, checkpoint_ - 1);
    }

    std::vector<std::optional<count>> read_all() {
        std::vector<tidegate::future<std::optional<count>>> reads;
        reads.reserve(key_count);
        for (key each = 0; each < key_count; ++each) reads.push_back(counts_.read(each));
        return main_.run_until(tidegate::when_all(std::move(reads)));
    }

private:
    tidegate::future<void> increment(key id) {
        return counts_.read(id).then(main_.get_executor(), [this, id](std::optional<count> seen) {
            return counts_.write(id, seen.value_or(0) + 1);
        });
    }

    tidegate::mailbox main_;
    tidegate::thread_pool io_{1};
    tidegate::snapshot_location where_{tidegate::memory_file_system(), "unused"};
    tidegate::keyed_state<key, count> counts_{
        main_,
        tidegate::redis_backend(
            io_.get_executor(),
            {.address = server_address(), .job = "L2", .overwrite = true, .allow_volatile = true})};
    tidegate::keyed_runner<key> runner_{main_};
    tidegate::checkpoint_id checkpoint_ = 0;
};

void batched(benchmark::State& state) {
    const std::vector<key> keys = uniform_keys(records, key_count);
    std::vector<count> expected(key_count);
    counting_job job;
    const auto check_counts = [&] {
        for (const key each : keys) ++expected[each];
        const auto found = job.read_all();
        for (key each = 0; each < key_count; ++each) {
            check(found[each].value_or(0) == expected[each]);
        }
    };
    measure(
        state, records, [&] { job.run(keys); }, check_counts);
}

/// GET and SET on one connection, with no checkpoints. A round is a twentieth of the same records.
void blocking(benchmark::State& state) {
    const tidegate::detail::redis::address server(server_address());
    const std::unique_ptr<redisContext, decltype(&redisFree)> link(
        redisConnect(server.host.c_str(), server.port), &redisFree);
    check(link && link->err == 0, "cannot reach Redis");
    const auto call = [&](const char* format, auto... arguments) {
        auto* reply = static_cast<redisReply*>(redisCommand(link.get(), format, arguments...));
        check(reply != nullptr && reply->type != REDIS_REPLY_ERROR, "Redis failed");
        const count number = reply->type == REDIS_REPLY_STRING ? std::stoll(reply->str) : 0;
        freeReplyObject(reply);
        return number;
    };

    const std::vector<key> keys = uniform_keys(records / 20, key_count);
    std::vector<count> expected(key_count);
    for (const key each : keys) call("DEL L2:%u", each);
    measure(state, std::ssize(keys), [&] {
        for (const key each : keys) {
            const count seen = call("GET L2:%u", each);
            check(seen == expected[each]++);
            call("SET L2:%u %lld", each, static_cast<long long>(seen) + 1);
        }
    });
}

BENCHMARK(batched)->Name("L2/tidegate")->UseRealTime();
BENCHMARK(blocking)->Name("L2/blocking")->UseRealTime();

}  // namespace l2

}  // namespace
}  // namespace bench
