// Reads or writes a small file in one call, on any file system. Both block.
//
//     tidegate::write_file(files, "jobs/latest", "17", {.overwrite = true});
//     const std::string latest = tidegate::read_file(files, "jobs/latest");
#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/core/callback.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

template <file_system Files>
std::string read_file(const Files& files, const std::string& path,
                      const std::stop_token& stop = {}) {
    auto reader = files.open(path, stop);
    std::string contents(static_cast<std::size_t>(reader.size()), '\0');
    contents.resize(
        reader.read(0, std::as_writable_bytes(std::span<char>(contents.data(), contents.size()))));
    return contents;
}

template <file_system Files>
void write_file(const Files& files, const std::string& path, std::string_view contents,
                const write_options& options = {}) {
    auto writer = files.create(path, options);
    const const_bytes piece = detail::text_as_bytes(contents);
    detail::call_to_end([&] { return writer.write(std::span<const const_bytes>(&piece, 1)); });
    detail::call_to_end([&] { return writer.commit(); });
}

}  // namespace tidegate
