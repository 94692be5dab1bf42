// Copiers for the state handles that are not whole files: ranges of files, and inline bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/state_handle.hpp>
#include <tidegate/files/stream_copier.hpp>

namespace tidegate::detail {

/// Takes the requests that are not plain copies of a file, which it knows by their destinations.
template <class Use = on_use>
struct handle_copier {
    using handle_map = deferred<std::unordered_map<std::string, state_handle>, Use>;

    [[nodiscard]] bool can_copy(const std::string& /*source*/,
                                const std::string& destination) const {
        return handles->contains(destination);
    }

    static batch_limits limits() noexcept { return stream_copier::limits(); }

    any_file_system files;
    std::shared_ptr<handle_map> handles = std::make_shared<handle_map>();
};

/// Writes ranges and inline bytes to files.
template <class Use = on_use>
struct handle_writer : handle_copier<Use> {
    void copy(copy_batch& batch) const {
        copy_each(batch, [&](std::size_t index) {
            const std::string& destination = batch.requests()[index].destination;
            const auto& handle = this->handles->at(destination);
            if (const auto* range = std::get_if<file_range>(&handle)) {
                auto from = open_range(*range, batch.options().stop);
                auto to = this->files.create(destination, options_for_copy(batch.options(), from));
                stream_range(from, range->offset, range->size, to, batch.options().stop,
                             [&](std::uint64_t done) { batch.progressed(index, done); });
                to.commit();
            } else {
                write_file(this->files, destination,
                           bytes_as_text(std::get<inline_bytes>(handle).bytes), batch.options());
            }
            return size_of(handle);
        });
    }

    [[nodiscard]] any_file_reader open_range(const file_range& range,
                                             const std::stop_token& stop) const {
        auto from = this->files.open(range.path, stop);
        if (range.offset > from.size() || range.size > from.size() - range.offset) {
            raise(errc::source_changed, "'" + range.path + "' has " + std::to_string(from.size()) +
                                            " bytes, too few for " + std::to_string(range.size) +
                                            " at offset " + std::to_string(range.offset));
        }
        return from;
    }
};

/// Reads small files into inline bytes. Each request has an entry of its own, made beforehand.
template <class Use = on_use>
struct handle_reader : handle_copier<Use> {
    void copy(copy_batch& batch) const {
        copy_each(batch, [&](std::size_t index) {
            const copy_request& request = batch.requests()[index];
            auto from = this->files.open(request.source, batch.options().stop);
            check_declared_size(request, from.size());
            std::vector<std::byte> bytes(static_cast<std::size_t>(from.size()));
            check_declared_size(request, from.read(0, bytes));
            this->handles->at(request.destination) = inline_bytes{std::move(bytes)};
            return from.size();
        });
    }
};

}  // namespace tidegate::detail
