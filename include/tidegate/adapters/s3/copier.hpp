// Most of the time in a copy of small objects goes to waiting for answers. This copies batches of
// files to, from and within an S3 store, many at a time on one thread.
//
//     const tidegate::s3_file_system s3;
//     auto copying = tidegate::copy_files(io, s3, {{"s3://state/chk-7/a.sst", "restore/a.sst"}},
//                                         {.copiers = {tidegate::s3_copier(s3)}});
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/s3/detail/download.hpp>
#include <tidegate/adapters/s3/detail/server_copy.hpp>
#include <tidegate/adapters/s3/detail/upload.hpp>
#include <tidegate/adapters/s3/file_system.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate {

/// A `file_copier` that shares the settings and the connections of its file system.
class s3_copier {
public:
    explicit s3_copier(const s3_file_system& files) : client_(files.client_) {}

    /// One thread cannot write large files as fast as they arrive, so a batch closes at 256 MiB,
    /// and batches run side by side.
    static batch_limits limits() noexcept {
        return {.bytes = std::uint64_t{256} << 20U, .concurrent = true};
    }

    static bool can_copy(const std::string& source, const std::string& destination) noexcept {
        return in_store(source) ? in_store(destination) || is_local_path(destination)
                                : in_store(destination) && is_local_path(source);
    }

    void copy(copy_batch& batch) const {
        std::size_t next = 0;
        client_->run(
            [&]() -> std::optional<detail::s3::job> {
                // A request that fails before it has a job need not stop the batch.
                while (next < batch.requests().size() && !batch.options().stop.stop_requested()) {
                    if (auto job = job_for(batch, next++)) return job;
                }
                return std::nullopt;
            },
            batch.options().stop);
    }

private:
    static bool in_store(const std::string& path) noexcept {
        return path.starts_with(detail::s3::scheme);
    }

    std::optional<detail::s3::job> job_for(copy_batch& batch, std::size_t index) const {
        const auto report = [&batch, index](result<std::uint64_t> copied) {
            copied ? batch.succeeded(index, copied.value())
                   : batch.failed(index, std::move(copied).failure());
        };
        try {
            return detail::s3::job{transfer_for(batch, index), report};
        } catch (...) {
            batch.failed(index, std::current_exception());
            return std::nullopt;
        }
    }

    std::unique_ptr<detail::s3::transfer> transfer_for(copy_batch& batch, std::size_t index) const {
        namespace s3 = detail::s3;
        const copy_request& wanted = batch.requests()[index];
        const write_options& options = batch.options();
        const std::uint64_t part_size = client_->options().part_size;
        const s3::progress_meter progress(
            [&batch, index](std::uint64_t bytes) { batch.progressed(index, bytes); });
        if (is_local_path(wanted.destination)) {
            return std::make_unique<s3::download>(wanted, options, part_size, progress);
        }
        if (is_local_path(wanted.source)) {
            return std::make_unique<s3::upload>(wanted, options, part_size, progress);
        }
        return std::make_unique<s3::server_copy>(wanted, options, progress);
    }

    std::shared_ptr<detail::s3::client> client_;
};

}  // namespace tidegate
