// A piece of saved state may be a file, part of a shared file, or a few bytes that are kept in the
// manifest. A handle says which, and where.
//
//     const tidegate::state_handle handle = tidegate::file_range{"chk-7/shared", 4096, 512};
//     const std::uint64_t bytes = tidegate::size_of(handle);  // 512
//     auto fetching = tidegate::download_state(io, files, {{handle, "restore/part"}});
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>

namespace tidegate {

struct whole_file {
    std::string path;
    std::uint64_t size = 0;

    friend bool operator==(const whole_file&, const whole_file&) = default;
};

/// Part of a file that several handles may share.
struct file_range {
    std::string path;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;

    friend bool operator==(const file_range&, const file_range&) = default;
};

/// State too small to be worth a file.
struct inline_bytes {
    std::vector<std::byte> bytes;

    friend bool operator==(const inline_bytes&, const inline_bytes&) = default;
};

/// A file smaller than this is not worth a request to a store.
inline constexpr std::uint64_t default_inline_below = std::uint64_t{20} << 10U;

using state_handle = std::variant<whole_file, file_range, inline_bytes>;

template <class = detail::on_use>
std::uint64_t size_of(const state_handle& handle) {
    if (const auto* file = std::get_if<whole_file>(&handle)) return file->size;
    if (const auto* range = std::get_if<file_range>(&handle)) return range->size;
    return std::get<inline_bytes>(handle).bytes.size();
}

}  // namespace tidegate
