// A runner whose executor closes, or which is destroyed, while that executor is ending its jobs.
#include "model.hpp"
// The library comes after the shim.
#include <array>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/order/keyed_runner.hpp>

namespace model {
namespace {

/// The parcel shows that the runner's core is freed, and only once.
struct watched_policy : tidegate::default_runner_policy {
    struct observer : tidegate::no_epoch_observer {
        parcel proof{0};
    };
};

/// Two tasks wait, each alone on its key. A parcel in each shows that it is destroyed once.
struct runner_rig {
    runner_rig() {
        for (std::size_t key = 0; key < calls.size(); ++key) {
            submit(key, calls.at(key).get_future());
        }
    }

    void submit(std::size_t key, tidegate::future<void> call) {
        outcomes.push_back(runner->submit_with_result(
            key,
            [call = std::move(call), proof = parcel(0)]() mutable { return std::move(call); }));
    }

    void expect_each_ended_or_closed() {
        for (tidegate::future<void>& each : outcomes) {
            expect(each.is_ready());
            const auto ended = tidegate::result<void>::of([&] { std::move(each).get(); });
            expect(ended ||
                   tidegate::error_code_of(ended.failure()) == tidegate::errc::executor_closed);
        }
    }

    std::optional<tidegate::manual_executor> loop{std::in_place};
    std::optional<tidegate::keyed_runner<std::size_t, watched_policy>> runner{std::in_place, *loop};
    std::array<tidegate::promise<>, 2> calls;
    std::vector<tidegate::future<void>> outcomes;
};

const check dropped_while_ending("a job dropped elsewhere settles each promise once", [] {
    runner_rig rig;
    rig.submit(0, tidegate::make_ready_future());
    rig.calls[0].set_value();
    rig.loop->close();
    const auto go_on = [&] {
        rig.loop->poll();
        // This gives the key of the dropped job an entry.
        (void)tidegate::result<bool>::of([&] { return rig.runner->has_room(1); });
    };
    together({go_on, [&] { rig.calls[1].set_value(); }});
    rig.expect_each_ended_or_closed();
});

const check destroyed_while_ending("a runner destroyed elsewhere lasts until its jobs end", [] {
    runner_rig rig;
    rig.calls[0].set_value();
    const auto run_and_end = [&] {
        rig.loop->close();
        rig.loop->poll();
        rig.loop.reset();
    };
    together({run_and_end, [&] { rig.runner.reset(); }, [&] { rig.calls[1].set_value(); }});
    rig.expect_each_ended_or_closed();
});

}  // namespace
}  // namespace model
