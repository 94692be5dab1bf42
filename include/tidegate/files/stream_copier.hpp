// Copies between any two file systems, by reading from one and writing to the other. `copy_files`
// does this with every request that no other copier accepts.
//
//     const tidegate::stream_copier copier{files};
//     const auto broken = tidegate::check_file_copier(copier, files, "from", "to");  // none
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/copy/stream_range.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {

/// Accepts every request. Give it a `mount_table` for sources and destinations in different stores.
class stream_copier {
public:
    explicit stream_copier(any_file_system files) : files_(std::move(files)) {}

    static bool can_copy(const std::string& /*source*/,
                         const std::string& /*destination*/) noexcept {
        return true;
    }

    static batch_limits limits() noexcept { return {.files = 1, .concurrent = true}; }

    template <class = detail::on_use>
    void copy(copy_batch& batch) const {
        detail::copy_each(batch, [&](std::size_t index) {
            const copy_request& request = batch.requests()[index];
            auto from = files_.open(request.source, batch.options().stop);
            detail::check_declared_size(request, from.size());
            auto to =
                files_.create(request.destination, detail::options_for_copy(batch.options(), from));
            detail::stream_range(from, 0, from.size(), to, batch.options().stop,
                                 [&](std::uint64_t done) { batch.progressed(index, done); });
            to.commit();
            return from.size();
        });
    }

private:
    any_file_system files_;
};

}  // namespace tidegate
