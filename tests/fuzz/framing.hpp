// Turns an input into a file whose checksums are right, so that the fuzzer gets past them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/memory_file_system.hpp>

#include "fuzz/target.hpp"

namespace fuzz {

using tidegate::detail::bytes_as_text;
using tidegate::detail::file_format;
using tidegate::detail::text_as_bytes;

inline constexpr std::string_view frame_mark = "<F>";

/// An input that starts as a file does is taken as it is. Any other lists the frames before the end
/// frame, each as one byte for its kind and then its payload.
inline std::string framed(const file_format& format, std::string_view input) {
    if (input.starts_with("TG")) return std::string(input);
    std::string file(bytes_as_text(tidegate::detail::make_file_header(format, {})));
    const auto add = [&](std::uint8_t kind, std::string_view text) {
        const tidegate::const_bytes payload = text_as_bytes(text);
        const auto header =
            tidegate::detail::make_frame_header(file.size(), kind, {&payload, 1}, {});
        file.append(bytes_as_text(header)).append(text);
    };
    for (const std::string_view each : split(input, 1, frame_mark)) {
        if (!each.empty()) add(static_cast<std::uint8_t>(each[0]), each.substr(1));
    }
    add(tidegate::detail::end_frame, "");
    return file;
}

inline tidegate::detail::frame_reader frames_of(const file_format& format, std::string_view file,
                                                std::size_t read_ahead = 4096) {
    const tidegate::detail::bytes_reader bytes{text_as_bytes(file)};
    return {tidegate::any_file_reader(bytes), "the input", format, {}, read_ahead};
}

/// The input that `framed` makes this file of.
inline std::string unframed(const file_format& format, std::string_view file,
                            std::size_t read_ahead = 4096) {
    inputs frames;
    for (auto reader = frames_of(format, file, read_ahead); const auto frame = reader.next();) {
        frames.emplace_back(1, static_cast<char>(frame->kind)) += bytes_as_text(frame->payload);
    }
    return join(frames, frame_mark);
}

/// Each file as it is and unframed, after `start`.
inline inputs both_ways(const file_format& format, const inputs& files,
                        const std::string& start = "") {
    inputs seeds;
    for (const std::string& file : files) {
        seeds.push_back(start + file);
        seeds.push_back(start + unframed(format, file));
    }
    return seeds;
}

/// The directory "d", from parts that are a name and a file in turn. An empty file stays empty.
inline tidegate::memory_file_system directory_of(const file_format& format,
                                                 std::string_view input) {
    tidegate::memory_file_system files;
    const inputs parts = split(input);
    for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
        try {
            const std::string& file = parts[i + 1];
            tidegate::write_file(files, "d/" + parts[i], file.empty() ? "" : framed(format, file));
        } catch (const tidegate::error&) {  // no directory could have that name as well
        }
    }
    return files;
}

}  // namespace fuzz
