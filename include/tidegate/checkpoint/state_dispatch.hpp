// Carries a `keyed_state`'s batches to its back end, with each snapshot in its place among them.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/order/batch.hpp>

namespace tidegate::detail {

struct snapshot_turn {
    checkpoint_id id;
    snapshot_location where;
    future<saved_state> saved{};  // once its turn has come
};

struct state_request {
    state_access access;
    std::shared_ptr<snapshot_turn> snapshot{};  // instead of the access
};

using state_reply = std::optional<std::string>;

/// Of a future that is ready.
inline std::exception_ptr failure_of(future<state_reply> reply) {
    return result<state_reply>::of([&] { return std::move(reply).get(); }).failure();
}

struct state_dispatch {
    using calls = batch<state_request, state_reply>;

    future<void> operator()(calls rest) const {
        std::vector<future<void>> stretches;
        while (!rest.empty()) {
            std::size_t count = 0;
            while (count < rest.size() && !rest[count].request.snapshot) ++count;
            if (count > 0) {
                stretches.push_back(send(rest.first(count)));
            } else {
                begin_snapshot(rest[count++]);
            }
            rest = rest.subspan(count);
        }
        return when_all(std::move(stretches));
    }

    // Neither of these lets the back end throw, which would end the batch under a stretch of it.

    void begin_snapshot(calls::reference call) const try {
        snapshot_turn& turn = *call.request.snapshot;
        turn.saved = backend.snapshot(turn.id, turn.where);
        call.reply(std::nullopt);
    } catch (...) {
        call.fail(std::current_exception());
    }

    [[nodiscard]] future<void> send(calls stretch) const try {
        state_batch accesses;
        accesses.reserve(stretch.size());
        for (auto& call : stretch) accesses.push_back(std::move(call.request.access));
        return backend.apply(std::move(accesses))
            .then(inline_executor{}, [stretch](state_batch done) {
                for (std::size_t i = 0; i < stretch.size(); ++i) {
                    stretch[i].reply(std::move(done.at(i).value));
                }
            });
    } catch (...) {
        return make_failed_future(std::current_exception());
    }

    any_state_backend backend;
};

}  // namespace tidegate::detail
