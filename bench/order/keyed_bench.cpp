// E2: each record reads its key's count and writes it back plus one, in serial epochs.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

using key = std::uint32_t;
using count = std::int64_t;

/// Reads and writes share one batcher, as they share one buffer in Flink.
struct access {
    key id;
    bool is_write = false;
    count value = 0;
};

/// How a record makes its two requests: `co_await store.call`, or `store.submit` and `then`.
enum class form { awaited, futures };

/// An array of counts, served on the calling thread or on one other.
template <bool OnOtherThread, form Form>
class counting_job {
public:
    counting_job() {
        if (OnOtherThread) worker_.emplace(1);
    }

    void run(const std::vector<key>& keys) {
        int records = 0;
        int watermarks = 0;
        for (const key each : keys) {
            runner_.submit(each, [this, each] { return increment(each); });
            if (++records % e2::records_per_watermark == 0) {
                runner_.on_non_record(tidegate::epoch_mode::serial, [&] { ++watermarks; });
            }
        }
        main_.run_until(runner_.drain());
        check(watermarks == e2::records / e2::records_per_watermark, "watermarks were lost");
    }

    std::vector<count> counts = std::vector<count>(e2::key_count);

private:
    tidegate::lazy<void> increment(key id)
        requires(Form == form::awaited)
    {
        const count seen = co_await store_.call({id});
        co_await store_.call({id, true, seen + 1});
    }

    tidegate::future<count> increment(key id)
        requires(Form == form::futures)
    {
        return store_.submit({id}).then(main_.get_executor(), [this, id](count seen) {
            return store_.submit({id, true, seen + 1});
        });
    }

    auto serve(tidegate::batch<access, count> batch) {
        const auto apply = [this, batch] {
            for (auto& call : batch) {
                count& stored = counts[call.request.id];
                if (call.request.is_write) stored = call.request.value;
                call.reply(stored);
            }
        };
        if constexpr (OnOtherThread) {
            return tidegate::async(worker_->get_executor(), apply);
        } else {
            apply();
        }
    }

    tidegate::mailbox main_;
    std::optional<tidegate::thread_pool> worker_;
    tidegate::batcher<access, count> store_{
        main_, std::bind_front(&counting_job::serve, this), {.max_batch = e2::batch_size}};
    tidegate::keyed_runner<key> runner_{main_, {.max_in_flight = e2::max_in_flight}};
};

template <bool OnOtherThread, form Form>
void count_by_key(benchmark::State& state) {
    const std::vector<key> keys = uniform_keys(e2::records, e2::key_count);
    std::vector<count> expected(e2::key_count);
    for (const key each : keys) ++expected[each];

    counting_job<OnOtherThread, Form> job;
    const auto check_and_reset = [&] {
        check(job.counts == expected, "wrong counts");
        std::fill(job.counts.begin(), job.counts.end(), 0);
    };
    measure(
        state, e2::records, [&] { job.run(keys); }, check_and_reset);
}

BENCHMARK(count_by_key<false, form::awaited>)->Name("E2/same/tidegate")->UseRealTime();
BENCHMARK(count_by_key<true, form::awaited>)->Name("E2/other/tidegate")->UseRealTime();
BENCHMARK(count_by_key<false, form::futures>)->Name("E2/same/submit/tidegate")->UseRealTime();
BENCHMARK(count_by_key<true, form::futures>)->Name("E2/other/submit/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
