// A query's result is the number of its rows and the sum of their hashes.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_file_system.hpp>

#include "nexmark/events.hpp"

namespace nexmark {

using row_hash = std::uint64_t;

/// FNV-1a, by which a string becomes one of a row's fields.
inline std::uint64_t hash_of(std::string_view text) {
    std::uint64_t hash = 0xCBF29CE484222325;
    for (const char letter : text)
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3;
    return hash;
}

row_hash row(std::integral auto... fields) {
    row_hash hash = 0;
    ((hash = mix(hash + golden_ratio + static_cast<std::uint64_t>(fields))), ...);
    return hash;
}

struct digest {
    std::uint64_t rows = 0;
    std::uint64_t checksum = 0;

    TIDEGATE_FIELDS(rows, checksum);
};

/// A sink of its own: one small file, which each commit replaces whole. The file has the number of
/// rows, so the job can tell after a crash which rows the sink has.
struct digest_file {
    void commit(std::uint64_t first_row, std::span<const row_hash> rows) const {
        digest sum = read();
        if (sum.rows != first_row) throw std::runtime_error("another job has written " + path);
        sum.rows += rows.size();
        for (const row_hash each : rows) sum.checksum += each;
        tidegate::write_file(tidegate::local_file_system{}, path, tidegate::encode(sum),
                             {.overwrite = true, .sync = true});
    }

    [[nodiscard]] std::uint64_t committed_rows() const { return read().rows; }

    [[nodiscard]] digest read() const {
        if (!std::filesystem::exists(path)) return {};
        return tidegate::decode<digest>(tidegate::read_file(tidegate::local_file_system{}, path));
    }

    std::string path;
};

}  // namespace nexmark
