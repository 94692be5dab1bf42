// Copies between any two file systems, by reading from one and writing to the other.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {
namespace detail {

/// Appends `size` bytes from `offset` of a reader to a writer, and tells `progressed` as it goes.
/// The range lies within the file.
template <file_reader Reader, file_writer Writer, std::invocable<std::uint64_t> Progressed>
void stream_range(Reader& from, std::uint64_t offset, std::uint64_t size, Writer& to,
                  const std::stop_token& stop, Progressed progressed) {
    // Large enough to spread the cost of a request to a remote store.
    constexpr std::uint64_t most = std::uint64_t{2} << 20U;
    const auto capacity = static_cast<std::size_t>(std::min(size, most));
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(capacity);
    for (std::uint64_t done = 0; done < size; progressed(done)) {
        throw_if_stopped(stop);
        const std::span into(buffer.get(), static_cast<std::size_t>(std::min(size - done, most)));
        if (from.read(offset + done, into) != into.size()) {
            raise(errc::source_changed,
                  "the source ended before its " + std::to_string(offset + size) + " bytes");
        }
        const const_bytes piece = into;
        to.write(std::span(&piece, 1));
        done += into.size();
    }
}

}  // namespace detail

/// Accepts every request. Give it a `mount_table` for sources and destinations in different stores.
class stream_copier {
public:
    explicit stream_copier(any_file_system files) : files_(std::move(files)) {}

    static bool can_copy(const std::string& /*source*/,
                         const std::string& /*destination*/) noexcept {
        return true;
    }

    static batch_limits limits() noexcept { return {.files = 1, .concurrent = true}; }

    void copy(copy_batch& batch) const {
        detail::copy_each(batch, [&](std::size_t index) {
            const copy_request& request = batch.requests()[index];
            auto from = files_.open(request.source, batch.options().stop);
            detail::check_declared_size(request, from.size());
            auto to = files_.create(request.destination, batch.options());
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
