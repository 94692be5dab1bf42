// Where partitions are held decides which of them survive a worker. The tracker leaves that to a
// service, and this is what it asks of one.
//
//     struct my_service {
//         tidegate::future<tidegate::partition_descriptor> register_partition(
//             const tidegate::partition_id&, tidegate::worker_id producer);
//         tidegate::future<void> release(const tidegate::release_notice&, const std::stop_token&);
//         tidegate::future<void> promote(const tidegate::data_set&, const std::stop_token&);
//         tidegate::future<void> release_data_set(const tidegate::data_set&,
//                                                 const std::stop_token&);
//     };
//     static_assert(tidegate::shuffle_service<my_service>);
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include <tidegate/future/future.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate {

enum class release_cause {
    unneeded,         ///< It was consumed or released, or its job has ended.
    producer_failed,  ///< Its attempt failed, or is to run again.
    holder_lost,      ///< The worker that held it is gone, so there is nobody to call.
    reported_lost,    ///< The service, or a caller of `lose_partitions`, said it was gone.
    unreadable,       ///< A consumer found it missing or damaged.
};

/// Partitions of one job and one holder that have come to an end.
struct release_notice {
    release_cause cause = release_cause::unneeded;
    std::optional<worker_id> holder{};
    std::vector<partition_descriptor> partitions{};
};

/// Tells a tracker that partitions are gone. Any thread may call it, even after the tracker's end.
using loss_reporter = std::function<void(std::vector<partition_id>)>;

/// A partition whose registration succeeds gets one final notice: `release` or `promote`. A set
/// that `promote` was called for, even in vain, is ended by `release_data_set`, without the
/// partitions whose holders are gone.
///
/// Calls come on the tracker's executor and must not block; their arguments last only for the call.
/// A notice that fails is sent again, so it must do no harm twice, and its future must settle soon
/// after a stop request. A service with `attach(loss_reporter)` gets that call first.
template <class S>
concept shuffle_service =
    std::move_constructible<S> &&
    requires(S& service, const partition_id& id, worker_id producer, const release_notice& notice,
             const data_set& set, const std::stop_token& stop) {
        { service.register_partition(id, producer) } -> std::same_as<future<partition_descriptor>>;
        { service.release(notice, stop) } -> std::same_as<future<void>>;
        { service.promote(set, stop) } -> std::same_as<future<void>>;
        { service.release_data_set(set, stop) } -> std::same_as<future<void>>;
    };

}  // namespace tidegate
