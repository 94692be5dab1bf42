// A `keyed_runner` takes its executor and its handling of failures from a policy, and its limits
// from options. Its status says which limit or key is holding it up.
//
//     tidegate::keyed_runner<int, tidegate::service_policy<>> runner{main, {.max_in_flight = 100}};
//     log(to_string(runner.status().gate));
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <string_view>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/executor/strand.hpp>
#include <tidegate/order/epoch.hpp>

namespace tidegate {

/// What a runner does when a task or an action fails.
enum class failure_mode {
    /// Nothing queued from that epoch on runs. `submit` throws the failure and `drain` reports it.
    stop,
    /// The failure goes to the task's own future, or else to the hook, and the task counts as done.
    report_and_go_on,
};

/// Derive from it and replace what differs.
struct default_runner_policy {
    using executor_type = mailbox_executor;

    template <class Key>
    using hash = std::hash<Key>;
    template <class Key>
    using key_equal = std::equal_to<>;  // unlike equal_to<Key>, lets a concept see a missing ==

    using observer = no_epoch_observer;

    static constexpr failure_mode on_failure = failure_mode::stop;
};

/// The policy for a `keyed_runner`, a `batcher` or an `async_map` on a `strand` of `Target`.
template <executor Target = pool_executor>
struct strand_policy : default_runner_policy {
    using executor_type = strand_executor<Target>;
};

/// Makes `Policy` that of a service, in which one failed request must not stop the rest.
template <class Policy = default_runner_policy>
struct service_policy : Policy {
    static constexpr failure_mode on_failure = failure_mode::report_and_go_on;
};

template <class P, class Key>
concept hashes_key = requires(const typename P::template hash<Key> hash,
                              const typename P::template key_equal<Key> equal, const Key& key) {
    { hash(key) } -> std::convertible_to<std::size_t>;
    { equal(key, key) } -> std::convertible_to<bool>;
};

template <class P>
concept runner_policy =
    serial_executor<typename P::executor_type> && epoch_observer<typename P::observer> &&
    std::convertible_to<decltype(P::on_failure), failure_mode>;

struct runner_options {
    /// Submitted tasks that have not ended, running or waiting for their key.
    std::size_t max_in_flight = 6000;
    /// The same for one key. Set it below `max_in_flight` to keep room when a key is stuck. If it
    /// is not set, `async_submit` gives a key with 16 tasks no more slots than it leaves free.
    std::size_t max_per_key = std::numeric_limits<std::size_t>::max();
    /// Epochs that are closed but not finished.
    std::size_t max_pending_epochs = 1024;
    /// Derived tasks that have not ended. They are counted apart, as they cannot wait for room.
    std::size_t max_derived = 65536;
    /// Tasks that `async_submit` has taken and that wait for room.
    std::size_t max_waiting = std::size_t{1} << 20U;
};

/// What keeps a new task out.
enum class admission {
    open,
    max_in_flight,
    max_per_key,
    max_pending_epochs,
    serial_epoch,
    closed,
    failed,
};

constexpr std::string_view to_string(admission gate) noexcept {
    switch (gate) {
        case admission::open:
            return "open";
        case admission::max_in_flight:
            return "max_in_flight is reached";
        case admission::max_per_key:
            return "max_per_key is reached";
        case admission::max_pending_epochs:
            return "max_pending_epochs is reached";
        case admission::serial_epoch:
            return "a serial epoch has not finished";
        case admission::closed:
            return "closed";
        case admission::failed:
            return "stopped by a failure";
    }
    return "unknown";
}

/// Who holds what. Taking one looks at every key that has work.
template <std::copy_constructible Key>
struct runner_status {
    admission gate = admission::open;  ///< For a key with no backlog.
    std::size_t in_flight = 0;         ///< As counted by `max_in_flight`.
    std::size_t derived = 0;           ///< As counted by `max_derived`.
    std::size_t keys = 0;              ///< Keys with work. One task of each holds its key.
    std::optional<Key> deepest_key;    ///< The key with the most tasks.
    std::size_t deepest_backlog = 0;   ///< Its tasks, the running one included.
    std::optional<Key> oldest_key;     ///< The key held by the task that was submitted first.
    epoch_status epochs;
    std::size_t waiting = 0;  ///< As counted by `max_waiting`.
};

namespace detail {

/// For the runner inside an `async_map`: the tasks of a key overlap, and the key decides only whose
/// share of the slots a task takes.
template <class Policy>
concept keys_only_share_slots = Policy::keys_only_share_slots;

}  // namespace detail
}  // namespace tidegate
