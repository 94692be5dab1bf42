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
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/order/batch.hpp>

namespace tidegate::detail {

template <class = on_use>
struct queued_snapshot {
    queued_snapshot(checkpoint_id of, snapshot_location in) : id(of), where(std::move(in)) {}
    queued_snapshot(const queued_snapshot&) = delete;
    queued_snapshot& operator=(const queued_snapshot&) = delete;

    /// `saved` is still here if the batch failed. The caller got the batch's failure, so the
    /// snapshot's own outcome is not reported as unread.
    ~queued_snapshot() {
        if (saved.valid()) (void)settled(std::move(saved));
    }

    checkpoint_id id;
    snapshot_location where;
    future<saved_state> saved;  // set when the batch gets to this snapshot
};

template <class Use = on_use>
struct state_request {
    state_request(state_access wanted, std::shared_ptr<queued_snapshot<Use>> queued = {})
        : access(std::move(wanted)), snapshot(std::move(queued)) {}

    state_access access;
    std::shared_ptr<queued_snapshot<Use>> snapshot;  // instead of the access
};

using state_reply = std::optional<std::string>;

/// For a future that has failed already.
template <class = on_use>
std::exception_ptr failure_of(future<state_reply> reply) {
    return result<state_reply>::of([&] { return std::move(reply).get(); }).failure();
}

template <class Use = on_use>
struct state_dispatch {
    using calls = batch<state_request<Use>, state_reply>;

    future<void> operator()(calls rest) const {
        std::vector<future<void>> runs;
        while (!rest.empty()) {
            std::size_t count = 0;
            while (count < rest.size() && !rest[count].request.snapshot) ++count;
            if (count > 0) {
                runs.push_back(send(rest.first(count)));
            } else {
                begin_snapshot(rest[count++]);
            }
            rest = rest.subspan(count);
        }
        return when_all(std::move(runs));
    }

    // Both functions catch what the back end throws. An exception would end the whole batch while
    // an earlier run of its accesses still uses it.

    void begin_snapshot(typename calls::reference call) const try {
        auto& queued = *call.request.snapshot;
        queued.saved = backend.snapshot(queued.id, queued.where);
        call.reply(std::nullopt);
    } catch (...) {
        call.fail(std::current_exception());
    }

    [[nodiscard]] future<void> send(calls run) const try {
        state_batch accesses;
        accesses.reserve(run.size());
        for (auto& call : run) accesses.push_back(std::move(call.request.access));
        return backend.apply(std::move(accesses)).then(inline_executor{}, [run](state_batch done) {
            for (std::size_t i = 0; i < run.size(); ++i) {
                run[i].reply(std::move(done.at(i).value));
            }
        });
    } catch (...) {
        return make_failed_future(std::current_exception());
    }

    any_state_backend backend;
};

}  // namespace tidegate::detail
