// Small files in one call.
#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/files/file_system.hpp>

namespace tidegate {

template <file_system Files>
std::string read_file(const Files& files, const std::string& path,
                      const std::stop_token& stop = {}) {
    auto reader = files.open(path, stop);
    std::string contents(static_cast<std::size_t>(reader.size()), '\0');
    contents.resize(reader.read(0, std::as_writable_bytes(std::span(contents))));
    return contents;
}

template <file_system Files>
void write_file(const Files& files, const std::string& path, std::string_view contents,
                const write_options& options = {}) {
    auto writer = files.create(path, options);
    const const_bytes piece = detail::text_as_bytes(contents);
    writer.write(std::span(&piece, 1));
    writer.commit();
}

}  // namespace tidegate
