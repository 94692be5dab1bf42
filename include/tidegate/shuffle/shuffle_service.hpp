// What the tracker asks of whatever decides where partitions are held.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>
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

namespace detail {

struct erased_shuffle_service {
    virtual ~erased_shuffle_service() = default;
    virtual void attach(const loss_reporter& report) = 0;
    virtual future<partition_descriptor> register_partition(const partition_id& id,
                                                            worker_id producer) = 0;
    virtual future<void> release(const release_notice& notice, const std::stop_token& stop) = 0;
    virtual future<void> promote(const data_set& set, const std::stop_token& stop) = 0;
    virtual future<void> release_data_set(const data_set& set, const std::stop_token& stop) = 0;
};

template <shuffle_service Service>
struct shuffle_service_model final : erased_shuffle_service {
    explicit shuffle_service_model(Service&& from) : service(std::move(from)) {}

    void attach(const loss_reporter& report) override {
        if constexpr (requires { service.attach(report); }) service.attach(report);
    }
    future<partition_descriptor> register_partition(const partition_id& id,
                                                    worker_id producer) override {
        return service.register_partition(id, producer);
    }
    future<void> release(const release_notice& notice, const std::stop_token& stop) override {
        return service.release(notice, stop);
    }
    future<void> promote(const data_set& set, const std::stop_token& stop) override {
        return service.promote(set, stop);
    }
    future<void> release_data_set(const data_set& set, const std::stop_token& stop) override {
        return service.release_data_set(set, stop);
    }

    Service service;
};

}  // namespace detail
}  // namespace tidegate
