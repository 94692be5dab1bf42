// How a producer waits for room in a `keyed_runner`: by running its mailbox, where that is allowed.
#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/order/detail/runner/runner_core.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

/// Only a producer on a mailbox and outside any task may wait.
template <class Types>
class runner_back_pressure {
    using key_type = typename Types::key;
    using core_type = runner_core<Types>;

public:
    struct answer {
        typename Types::position where;
        admission gate;
    };

    explicit runner_back_pressure(core_type& core) noexcept : core_(core) {}

    /// Says whether a task of `key` has room now. Throws if it never will.
    [[gnu::always_inline]] answer check_room(const key_type& key) const {
        core_.enter();
        const auto where = core_.state().keys.find(key);
        const admission gate = gate_for(core_.state(), where.found);
        if (gate == admission::closed || gate == admission::failed) throw_if_stopped(core_);
        return {where, gate};
    }

    [[gnu::always_inline]] typename Types::position wait_for_room(const key_type& key) const {
        while (true) {
            const auto [where, gate] = check_room(key);
            if (gate == admission::open) [[likely]] {
                return where;
            }
            wait_at(core_, gate, key);
        }
    }

    void wait_for_epoch_room() const {
        core_.enter();
        const runner_options& limits = core_.state().options;
        while (true) {
            throw_if_stopped(core_);
            const std::size_t pending = core_.state().epochs.pending();
            if (pending < limits.max_pending_epochs) return;
            if (mail_loop* loop = producer_wait::loop_of(core_.get_executor())) {
                loop->run_until(core_.epoch_room());
            } else if (pending - limits.max_pending_epochs < limits.max_derived) {
                return;
            } else {
                raise(errc::queue_full,
                      std::to_string(pending) +
                          " epochs are pending, which is max_pending_epochs plus max_derived; wait "
                          "for ready() before the next non-record");
            }
        }
    }

    /// Runs the mail that is waiting. Finishing tasks as soon as their results arrive keeps few in
    /// flight, and those few stay in the cache.
    [[gnu::always_inline]] void catch_up() const { producer_wait::catch_up(core_.get_executor()); }

private:
    [[gnu::noinline]] static void throw_if_stopped(core_type& core) {
        if (std::exception_ptr why = core.state().refusal()) std::rethrow_exception(std::move(why));
    }

    [[gnu::noinline]] static void wait_at(core_type& core, admission gate, const key_type& key) {
        if (mail_loop* loop = producer_wait::loop_of(core.get_executor())) {
            return loop->run_until(core.ready(key));
        }
        core.post_pump();  // if the executor is closed, report that and not queue_full
        core.enter();
        throw_if_stopped(core);
        raise(errc::queue_full,
              "keyed_runner has no room (" + std::string(to_string(gate)) +
                  "), and only a producer on a mailbox and outside any task may wait; use "
                  "async_submit(), or context.derive() in a task");
    }

    core_type& core_;
};

}  // namespace tidegate::detail
