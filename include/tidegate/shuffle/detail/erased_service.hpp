// A `shuffle_service` behind virtual functions, so that the tracker is compiled once for them all.
#pragma once

#include <stop_token>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>

namespace tidegate::detail {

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
        if constexpr (requires { service.attach(report); }) {
            call_to_end([&] { return service.attach(report); });
        }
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

}  // namespace tidegate::detail
