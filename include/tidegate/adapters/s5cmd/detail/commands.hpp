// The lines that `s5cmd run` reads, and which names survive the trip there and back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <tidegate/files/path.hpp>

namespace tidegate::detail::s5cmd {

inline bool is_utf8(std::string_view text) {
    try {
        return !nlohmann::json(text).dump().empty();
    } catch (const nlohmann::json::type_error&) {
        return false;
    }
}

/// A command is one line, replies are JSON, and s5cmd takes anything with `://` for a URL.
inline bool is_plain_name(std::string_view name) {
    constexpr std::string_view line_breakers("\n\0", 2);
    return !name.empty() && name.back() != '/' &&
           name.find_first_of(line_breakers) == std::string_view::npos &&
           name.find("://") == std::string_view::npos && is_utf8(name);
}

/// Whether s5cmd would take this for one file or one object, and name it faithfully in its reply.
inline bool can_name(std::string_view path) {
    if (is_local_path(path)) return is_plain_name(path);
    constexpr std::string_view scheme = "s3://";
    if (!path.starts_with(scheme)) return false;
    path.remove_prefix(scheme.size());
    const std::size_t bucket_end = path.find('/');
    return bucket_end != 0 && bucket_end != std::string_view::npos && is_plain_name(path);
}

inline bool can_carry(std::string_view source, std::string_view destination) {
    if (!can_name(source) || !can_name(destination)) return false;
    if (is_local_path(source)) return !is_local_path(destination);
    // Within S3, s5cmd sends a space in the source as `+`, which to MinIO is another object.
    return is_local_path(destination) || source.find(' ') == std::string_view::npos;
}

inline std::string replace_all(std::string_view text, std::string_view part,
                               std::string_view replacement) {
    std::string replaced;
    for (std::size_t at = 0; !part.empty() && (at = text.find(part)) != std::string_view::npos;) {
        replaced.append(text.substr(0, at)).append(replacement);
        text.remove_prefix(at + part.size());
    }
    return replaced.append(text);
}

/// s5cmd splits a line as a shell would, though it expands nothing.
inline std::string quote(std::string_view word) {
    return '\'' + replace_all(word, "'", R"('\'')") + '\'';
}

struct command {
    std::string line;
    std::string subject;                   ///< Its last operand, by which its reply is known.
    std::uint64_t bytes_within_store = 0;  ///< What the store copies in silence before it answers.
};

// Without `--raw`, `*` and `?` are wildcards even in quotes. Without `--`, `-x` is an option.

inline command copy_command(const std::string& source, const std::string& target, bool overwrite,
                            const std::string& flags = "") {
    const std::string start = overwrite ? "cp --raw " : "cp --raw --no-clobber ";
    return {start + flags + "-- " + quote(source) + ' ' + quote(target), target};
}

/// Left to itself, s5cmd drops the content type and all other metadata.
inline command copy_within_store_command(const std::string& source, const std::string& target,
                                         bool overwrite, std::uint64_t size) {
    command copy = copy_command(source, target, overwrite, "--metadata-directive COPY ");
    copy.bytes_within_store = size;
    return copy;
}

/// s5cmd fetches an object in ranges of this size, and does not check that they are of one version.
inline constexpr std::uint64_t download_range_size = std::uint64_t{50} << 20U;

/// Asks for a range of 64 TiB, so that any object comes in one request and so from one version.
inline command undivided_download_command(const std::string& source, const std::string& target) {
    return copy_command(source, target, true, "--part-size 67108864 ");
}

inline command head_command(const std::string& object) {
    return {"head --raw -- " + quote(object), object};
}

}  // namespace tidegate::detail::s5cmd
