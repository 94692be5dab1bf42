// Moves bytes from a reader to a writer through one buffer.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

/// Appends `size` bytes from `offset` of a reader to a writer, and tells `progressed` as it goes.
/// The range lies within the file.
template <file_reader Reader, file_writer Writer, std::invocable<std::uint64_t> Progressed>
void stream_range(Reader& from, std::uint64_t offset, std::uint64_t size, Writer& to,
                  const std::stop_token& stop, Progressed progressed) {
    // Large enough to spread the cost of a request to a remote store.
    constexpr std::uint64_t most = std::uint64_t{4} << 20U;
    const auto capacity = static_cast<std::size_t>(std::min(size, most));
    const auto buffer = std::make_unique_for_overwrite<deferred<std::byte, Reader>[]>(capacity);
    for (std::uint64_t done = 0; done < size; progressed(done)) {
        throw_if_stopped(stop);
        const std::span into(buffer.get(), static_cast<std::size_t>(std::min(size - done, most)));
        if (from.read(offset + done, into) != into.size()) {
            raise(errc::source_changed,
                  "the source ended before its " + std::to_string(offset + size) + " bytes");
        }
        const const_bytes piece = into;
        to.write(std::span<const const_bytes>(&piece, 1));
        done += into.size();
    }
}

}  // namespace tidegate::detail
