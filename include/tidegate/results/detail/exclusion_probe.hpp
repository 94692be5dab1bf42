// Tests that a file system refuses to create a file where one is. Some object stores accept that
// condition and ignore it, and there a second result would replace the first.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/file_contents.hpp>

namespace tidegate::detail {

/// A probe's file is named `TIME-LABEL.tg-probe`.
inline constexpr std::string_view probe_suffix = ".tg-probe";

/// Nothing unless a probe could have made this stem.
template <class = on_use>
std::optional<std::chrono::milliseconds> time_of_probe(std::string_view stem) {
    const std::size_t dash = stem.rfind('-');
    if (dash == std::string_view::npos) return std::nullopt;
    const auto time = to_number<std::int64_t>(stem.substr(0, dash));
    const auto label = to_number<std::uint64_t>(stem.substr(dash + 1), 16);
    if (!time || !label || label_text(*label) != stem.substr(dash + 1)) return std::nullopt;
    return std::chrono::milliseconds(*time);
}

/// Creates a file of its own twice under `prefix`, and removes it. Throws `errc::incompatible` if
/// both succeed.
template <class = on_use>
void probe_exclusion(const any_file_system& files, const std::string& prefix,
                     std::chrono::milliseconds now, const std::stop_token& stop) {
    const std::string path =
        (prefix + std::to_string(now.count()) + '-' + unique_label()).append(probe_suffix);
    const auto create = [&](std::string_view contents) {
        return result<void>::of([&] { write_file(files, path, contents, {.stop = stop}); });
    };
    const result<void> first = create("1");
    if (error_code_of(first.failure()) == errc::already_exists) {
        // What exists is in the way of the directory, and must not pass for a duplicate.
        raise(errc::io_error, "cannot write in '" + prefix + "': " + describe(first.failure()));
    }
    first.value();
    const result<void> second = create("2");
    // A store that keeps every result needs no right to remove, so a refusal is no failure.
    const auto removed = result<void>::of([&] { files.remove(path); });
    if (second) {
        raise(errc::incompatible,
              "'" + prefix +
                  "' cannot hold results: its file system replaced a file that it was told to "
                  "create only if absent, so one result could replace another. An object store "
                  "must honour If-None-Match");
    }
    if (error_code_of(second.failure()) != errc::already_exists) second.value();
    if (error_code_of(removed.failure()) != errc::permission_denied) removed.value();
}

}  // namespace tidegate::detail
