// A batcher's unsent requests, which its executor adds to without a lock and any thread may fail.
#include "model.hpp"
// The library comes after the shim.
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/executor/strand.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/batcher.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace model {
namespace {

void expect_answer_or(tidegate::errc failure, tidegate::future<parcel>& answer,
                      std::size_t number) {
    expect(answer.is_ready());
    try {
        expect(std::move(answer).get().number() == static_cast<int>(number));
    } catch (const tidegate::error& thrown) {
        expect(thrown.code() == failure);
    }
}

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
        for (std::size_t i = 0; i < answers.size(); ++i) expect_answer_or(failure, answers[i], i);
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

/// A strand's turn runs on whichever thread asks for it, unless the target has closed.
struct closing_target {
    void execute(tidegate::task turn) const {
        if (!is_closed->load(std::memory_order_relaxed)) turn();
    }

    const atomic<bool>* is_closed;
};

const check strand_is_refused("a batcher on a strand settles each request as it closes", [] {
    using store_type = tidegate::batcher<int, parcel, tidegate::strand_policy<closing_target>>;
    atomic<bool> is_closed{false};
    const tidegate::strand<closing_target> line{closing_target{&is_closed}, {.max_turn = 1}};
    tidegate::promise<> served;
    tidegate::future<void> first = served.get_future();
    const auto back_end = [&](store_type::batch_type calls) {
        for (auto& call : calls) call.reply(parcel(call.request));
        return first.valid() ? std::move(first) : tidegate::make_ready_future();
    };
    store_type store{line.get_executor(), back_end, {.max_batch = 4}};
    std::vector<tidegate::future<parcel>> answers;
    const auto submit_six = [&] {
        for (int i = 0; i < 6; ++i) answers.push_back(store.submit(i));
    };
    const auto add = [&] { line.get_executor().execute(submit_six); };
    const auto close = [&] {
        yield();
        is_closed.store(true, std::memory_order_relaxed);
        served.set_value();
    };
    together({add, add, close});
    for (std::size_t i = 0; i < answers.size(); ++i) {
        expect_answer_or(tidegate::errc::executor_closed, answers[i], i % 6);
    }
});

}  // namespace
}  // namespace model
