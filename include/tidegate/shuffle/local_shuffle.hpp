// The shuffle service that leaves each partition on the worker that produced it. Nothing is
// uploaded, but a partition is lost with its worker.
//
//     const tidegate::local_shuffle service{
//         [&](tidegate::worker_id, const tidegate::worker_request& asked, const std::stop_token&) {
//             return held.serve(asked);  // or send the request to that worker
//         }};
//     tidegate::partition_tracker<> tracker{main, service};
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>
#include <tidegate/shuffle/worker_request.hpp>

namespace tidegate {

/// Carries a request to the `worker_partitions::serve` of a worker, and its outcome back. The
/// future must fail if the worker is gone, and settle soon after a stop request.
using worker_gateway = std::function<future<void>(worker_id, worker_request, std::stop_token)>;

/// A `shuffle_service` whose partitions die with their workers. It makes one request for each
/// worker in a notice, and none of a worker that is lost.
class local_shuffle {
public:
    explicit local_shuffle(worker_gateway send) : send_(std::move(send)) {
        if (!send_) detail::raise(errc::invalid_argument, "local_shuffle: the gateway is empty");
    }

    template <class = detail::on_use>
    static future<partition_descriptor> register_partition(const partition_id& id,
                                                           worker_id producer) {
        return make_ready_future(partition_descriptor{id, producer});
    }

    template <class = detail::on_use>
    future<void> release(const release_notice& notice, const std::stop_token& stop) const {
        if (notice.cause == release_cause::holder_lost) return make_ready_future();
        return ask_holders(notice.partitions, std::nullopt, stop);
    }

    template <class = detail::on_use>
    future<void> promote(const data_set& set, const std::stop_token& stop) const {
        return ask_holders(set.partitions, set.id, stop);
    }

    template <class = detail::on_use>
    future<void> release_data_set(const data_set& set, const std::stop_token& stop) const {
        return ask_holders(set.partitions, std::nullopt, stop);
    }

private:
    template <class = detail::on_use>
    future<void> ask_holders(const std::vector<partition_descriptor>& partitions,
                             std::optional<data_set_id> promote_to,
                             const std::stop_token& stop) const {
        std::map<worker_id, std::vector<partition_id>> by_holder;
        for (const auto& each : partitions) by_holder[each.holder.value()].push_back(each.id);
        std::vector<future<void>> answers;
        for (auto& [holder, ids] : by_holder) {
            try {
                answers.push_back(send_(holder, {std::move(ids), promote_to}, stop));
            } catch (...) {
                answers.push_back(make_failed_future(std::current_exception()));
            }
        }
        return when_all(std::move(answers));
    }

    worker_gateway send_;
};

}  // namespace tidegate
