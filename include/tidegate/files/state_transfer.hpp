// Fetches and saves a job's state files, all of them or none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/files/all_or_nothing.hpp>
#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate {

struct state_download {
    state_handle handle;
    std::string destination;
};

namespace detail {

/// Takes the requests that are not plain copies of a file, which it knows by their destinations.
struct handle_copier {
    [[nodiscard]] bool can_copy(const std::string& /*source*/,
                                const std::string& destination) const {
        return handles->contains(destination);
    }

    static batch_limits limits() noexcept { return stream_copier::limits(); }

    any_file_system files;
    std::shared_ptr<std::unordered_map<std::string, state_handle>> handles =
        std::make_shared<std::unordered_map<std::string, state_handle>>();
};

/// Writes ranges and inline bytes to files.
struct handle_writer : handle_copier {
    void copy(copy_batch& batch) const {
        copy_each(batch, [&](std::size_t index) {
            const std::string& destination = batch.requests()[index].destination;
            const state_handle& handle = handles->at(destination);
            auto to = files.create(destination, batch.options());
            if (const auto* range = std::get_if<file_range>(&handle)) {
                auto from = open_range(*range, batch.options().stop);
                stream_range(from, range->offset, range->size, to, batch.options().stop,
                             [&](std::uint64_t done) { batch.progressed(index, done); });
            } else {
                const const_bytes piece = std::get<inline_bytes>(handle).bytes;
                to.write(std::span(&piece, 1));
            }
            to.commit();
            return size_of(handle);
        });
    }

    [[nodiscard]] any_file_reader open_range(const file_range& range,
                                             const std::stop_token& stop) const {
        auto from = files.open(range.path, stop);
        if (range.offset > from.size() || range.size > from.size() - range.offset) {
            raise(errc::source_changed, "'" + range.path + "' has " + std::to_string(from.size()) +
                                            " bytes, too few for " + std::to_string(range.size) +
                                            " at offset " + std::to_string(range.offset));
        }
        return from;
    }
};

/// Reads small files into inline bytes. Each request has an entry of its own, made beforehand.
struct handle_reader : handle_copier {
    void copy(copy_batch& batch) const {
        copy_each(batch, [&](std::size_t index) {
            const copy_request& request = batch.requests()[index];
            auto from = files.open(request.source, batch.options().stop);
            check_declared_size(request, from.size());
            std::vector<std::byte> bytes(static_cast<std::size_t>(from.size()));
            check_declared_size(request, from.read(0, bytes));
            handles->at(request.destination) = inline_bytes{std::move(bytes)};
            return from.size();
        });
    }
};

template <executor Executor>
future<void> start_download(const Executor& io, const any_file_system& files,
                            std::vector<state_download> downloads, copy_options options) {
    const handle_writer writer{{files}};
    std::vector<copy_request> requests;
    std::vector<std::string> destinations;
    for (state_download& each : downloads) {
        auto [handle, destination] = std::move(each);
        copy_request& request =
            requests.emplace_back(copy_request{"", destination, size_of(handle)});
        destinations.push_back(destination);
        if (auto* file = std::get_if<whole_file>(&handle)) {
            request.source = std::move(file->path);
        } else {
            writer.handles->emplace(std::move(destination), std::move(handle));
        }
    }
    options.copiers.insert(options.copiers.begin(), writer);
    copy_undo undo(files, std::move(destinations));
    return keep_all_or_nothing(io, copy_files(io, files, std::move(requests), std::move(options)),
                               std::move(undo))
        .then(inline_executor{}, [](const copy_report&) {});
}

template <executor Executor>
future<std::vector<state_handle>> start_upload(const Executor& io, const any_file_system& files,
                                               std::vector<copy_request> uploads,
                                               copy_options options, std::uint64_t inline_below) {
    const handle_reader reader{{files}};
    std::vector<std::string> written;
    for (copy_request& each : uploads) {
        if (!each.size) each.size = files.open(each.source, options.stop).size();
        const bool stays_inline = *each.size < inline_below;
        if (stays_inline) reader.handles->emplace(each.destination, inline_bytes{});
        written.push_back(stays_inline ? "" : each.destination);
    }
    options.copiers.insert(options.copiers.begin(), reader);
    copy_undo undo(files, std::move(written));
    auto copying = copy_files(io, files, uploads, std::move(options));
    return keep_all_or_nothing(io, std::move(copying), std::move(undo))
        .then(inline_executor{},
              [uploads = std::move(uploads), small = reader.handles](const copy_report&) {
                  std::vector<state_handle> handles;
                  for (const copy_request& each : uploads) {
                      auto kept = small->extract(each.destination);
                      handles.push_back(kept ? std::move(kept.mapped())
                                             : whole_file{each.destination, *each.size});
                  }
                  return handles;
              });
}

}  // namespace detail

/// Writes each handle's bytes to its destination, where no file may be yet. Whole files go to
/// `options.copiers` in batches; ranges and inline bytes are streamed.
///
/// On a failure or a stop, it removes the files and directories that it made, and then fails with
/// the first cause.
template <class Executor>
future<void> download_state(Executor&& io, any_file_system files,
                            std::vector<state_download> downloads, copy_options options = {}) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        detail::refuse_overwriting(options);
        return async(
            io, [io = std::decay_t<Executor>(io), files = std::move(files),
                 downloads = std::move(downloads), options = std::move(options)]() mutable {
                return detail::start_download(io, files, std::move(downloads), std::move(options));
            });
    }
}

/// Saves each source, and gives their handles in the same order. One of fewer than `inline_below`
/// bytes becomes `inline_bytes`, and its destination is not written. It fails as `download_state`
/// does.
template <class Executor>
future<std::vector<state_handle>> upload_state(Executor&& io, any_file_system files,
                                               std::vector<copy_request> uploads,
                                               copy_options options = {},
                                               std::uint64_t inline_below = default_inline_below) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        detail::refuse_overwriting(options);
        return async(io, [io = std::decay_t<Executor>(io), files = std::move(files),
                          uploads = std::move(uploads), options = std::move(options),
                          inline_below]() mutable {
            return detail::start_upload(io, files, std::move(uploads), std::move(options),
                                        inline_below);
        });
    }
}

}  // namespace tidegate
