// Part of a job's state is of no use. These save and fetch all of its files, or take back what they
// wrote.
//
//     auto saving = tidegate::upload_state(io, files, {{"db/1.sst", "chk-7/1.sst"}});
//     const std::vector<tidegate::state_handle> handles = main.run_until(std::move(saving));
//     main.run_until(tidegate::download_state(io, files, {{handles[0], "restore/1.sst"}}));
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/detail/copy/all_or_nothing.hpp>
#include <tidegate/files/detail/copy/handle_copiers.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate {

struct state_download {
    state_handle handle;
    std::string destination;
};

namespace detail {

template <executor Executor>
future<void> start_download(const Executor& io, const any_file_system& files,
                            std::vector<state_download> downloads, copy_options options) {
    const deferred<handle_writer<>, Executor> writer{{files}};
    std::vector<copy_request> requests;
    std::vector<std::string> destinations;
    for (deferred<state_download, Executor>& each : downloads) {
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
    deferred<copy_undo<>, Executor> undo(files, std::move(destinations));
    return keep_all_or_nothing(io, copy_files(io, files, std::move(requests), std::move(options)),
                               std::move(undo))
        .then(inline_executor{}, [](const copy_report&) {});
}

template <executor Executor>
auto start_upload(const Executor& io, const any_file_system& files,
                  std::vector<copy_request> uploads, copy_options options,
                  std::uint64_t inline_below) {
    const deferred<handle_reader<>, Executor> reader{{files}};
    std::vector<std::string> written;
    for (copy_request& each : uploads) {
        if (!each.size) each.size = files.open(each.source, options.stop).size();
        const bool stays_inline = *each.size < inline_below;
        if (stays_inline) reader.handles->emplace(each.destination, inline_bytes{});
        written.push_back(stays_inline ? "" : each.destination);
    }
    options.copiers.insert(options.copiers.begin(), reader);
    options.sync = options.sync.value_or(true);
    deferred<copy_undo<>, Executor> undo(files, std::move(written));
    auto copying = copy_files(io, files, uploads, std::move(options));
    return keep_all_or_nothing(io, std::move(copying), std::move(undo))
        .then(inline_executor{},
              [uploads = std::move(uploads), small = reader.handles](const copy_report&) {
                  deferred<std::vector<state_handle>, Executor> handles;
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
/// bytes becomes `inline_bytes`, and its destination is not written. The others are synced, unless
/// `options.sync` is false. It fails as `download_state` does.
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
