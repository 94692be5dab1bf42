// A batcher's unsent requests, which its executor adds to without a lock and any thread may fail.
#include "model.hpp"
// The library comes after the shim.
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/batcher.hpp>

namespace model {
namespace {

/// Its first batch stays at the back end until `served` is set.
struct batcher_rig {
    using store_type = tidegate::batcher<int, parcel>;

    batcher_rig() {
        const auto back_end = [this](store_type::batch_type calls) {
            for (auto& call : calls) call.reply(parcel(call.request));
            return first.valid() ? std::move(first) : tidegate::make_ready_future();
        };
        store.emplace(loop, back_end, tidegate::batcher_options{.max_batch = 4});
        for (int i = 0; i < 4; ++i) submit();
    }

    void submit() { answers.push_back(store->submit(static_cast<int>(answers.size()))); }

    void await_call() {
        const auto ask = [](store_type& from, int request) -> tidegate::lazy<parcel> {
            co_return co_await from.call(request);
        };
        answers.push_back(tidegate::detail::start_here(
            loop.get_executor(), ask(*store, static_cast<int>(answers.size()))));
    }

    void expect_each_answered_or(tidegate::errc failure) {
        loop.poll();
        for (std::size_t i = 0; i < answers.size(); ++i) {
            expect(answers[i].is_ready());
            try {
                expect(std::move(answers[i]).get().number() == static_cast<int>(i));
            } catch (const tidegate::error& thrown) {
                expect(thrown.code() == failure);
            }
        }
    }

    tidegate::manual_executor loop;
    tidegate::promise<> served;
    tidegate::future<void> first = served.get_future();
    std::optional<store_type> store;
    std::vector<tidegate::future<parcel>> answers;
};

const check closed_while_adding("a batch dropped elsewhere fails what its owner is adding", [] {
    batcher_rig rig;
    const auto add = [&] {
        for (int round = 0; round < 2; ++round) {
            for (int i = 0; i < 3; ++i) rig.submit();
            rig.await_call();
            rig.loop.poll();
        }
    };
    const auto close = [&] {
        rig.loop.close();
        rig.served.set_value();
    };
    together({add, close});
    rig.expect_each_answered_or(tidegate::errc::executor_closed);
});

const check destroyed_while_flushing("a batcher destroyed elsewhere settles each request once", [] {
    batcher_rig rig;
    rig.submit();
    rig.await_call();
    together(
        {[&] { rig.loop.poll(); }, [&] { rig.store.reset(); }, [&] { rig.served.set_value(); }});
    rig.expect_each_answered_or(tidegate::errc::cancelled);
});

}  // namespace
}  // namespace model
