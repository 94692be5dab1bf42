// What a checkpoint keeps of a CSV source, so that a resumed run decides as an unbroken one would.
#pragma once

#include <string>
#include <string_view>

#include <tidegate/core/field_names.hpp>

#include "support/row_reader.hpp"
#include "support/window_assigner.hpp"
#include "support/window_writer.hpp"

namespace support {

struct source_position {
    bookmark place;
    stream_progress progress;
    key_style keys = key_style::guarded;
    bool ended = false;

    TIDEGATE_FIELDS(place, progress, keys, ended);
};

[[nodiscard]] std::string encode_position(const source_position& position);

/// Decodes a position of any version, and brings a reader that has read no row to it.
/// Throws std::runtime_error if the reader's input is not the one that the position came from, or
/// if the position holds a time that no input can lead to.
[[nodiscard]] source_position go_to_position(std::string_view stored, row_reader& reader,
                                             const window_rules& rules);

}  // namespace support
