// The shuffle service that keeps partitions on a file system which outlives the workers, so that
// losing a worker loses no finished partition.
//
//     const tidegate::external_shuffle service{io, files, "shuffle"};
//     tidegate::partition_tracker<> tracker{main, service};
//     // A later coordinator takes over a data set that this one promoted.
//     if (auto set = main.run_until(service.load(5))) tracker.adopt(std::move(*set));
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/shuffle/detail/shuffle_directory.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>

namespace tidegate {

/// A `shuffle_service` with one file for each partition, which workers write and read themselves
/// with `partition_writer` and `partition_reader`. Jobs with different ids can share a directory,
/// and other files in it are never touched.
///
/// Thread safety: any thread; copies are the same service. Blocking: never, as I/O runs on `io`.
class external_shuffle {
public:
    /// `checksum` is for the manifests of data sets.
    template <class = detail::on_use>
    external_shuffle(any_executor io, any_file_system files, std::string directory,
                     any_checksum checksum = {})
        : io_(std::move(io)),
          directory_(std::make_shared<detail::shuffle_directory<>>(
              std::move(files), std::move(directory), checksum)) {}

    template <class = detail::on_use>
    void attach(loss_reporter report) const {
        directory_->attach(std::move(report));
    }

    template <class = detail::on_use>
    future<partition_descriptor> register_partition(const partition_id& id,
                                                    worker_id /*producer*/) const {
        return make_ready_future(directory_->describe(id));
    }

    template <class = detail::on_use>
    future<void> release(const release_notice& notice, const std::stop_token& stop = {}) const {
        return async(io_, [directory = directory_, ids = detail::ids_of(notice.partitions), stop] {
            directory->remove(ids, stop);
        });
    }

    /// Checks that the files are there, and writes a manifest from which `load` finds them again.
    template <class = detail::on_use>
    future<void> promote(const data_set& set, const std::stop_token& stop = {}) const {
        return async(
            io_, [directory = directory_, id = set.id, ids = detail::ids_of(set.partitions), stop] {
                directory->publish(id, ids, stop);
            });
    }

    template <class = detail::on_use>
    future<void> release_data_set(const data_set& set, const std::stop_token& stop = {}) const {
        return async(
            io_, [directory = directory_, id = set.id, ids = detail::ids_of(set.partitions), stop] {
                directory->withdraw(id, ids, stop);
            });
    }

    /// A data set that any coordinator promoted here, for `partition_tracker::adopt`.
    template <class = detail::on_use>
    future<std::optional<data_set>> load(data_set_id set) const {
        return async(io_, [directory = directory_, set] { return directory->load(set); });
    }

    /// Looks for the files of finished partitions, and reports the missing ones to the tracker in
    /// one batch.
    template <class = detail::on_use>
    future<void> check(const std::vector<partition_descriptor>& finished) const {
        return async(io_, [directory = directory_, ids = detail::ids_of(finished)] {
            if (const auto lost = directory->missing(ids, {}); !lost.empty()) {
                directory->report(lost);
            }
        });
    }

    /// Removes the partitions of an ended job that are in no data set: those of a coordinator that
    /// crashed, or that a worker given up for lost wrote late. It lists the whole directory.
    template <class = detail::on_use>
    future<void> sweep(job_id job) const {
        return async(io_, [directory = directory_, job] { directory->sweep(job); });
    }

private:
    any_executor io_;
    std::shared_ptr<detail::shuffle_directory<>> directory_;
};

}  // namespace tidegate
