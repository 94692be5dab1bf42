// What tidegate asks of a place where files live: a disk, an object store, or memory in a test.
//
// Every call blocks, so a file system is easy to write; the parts that use one run it on the I/O
// executor they were given. Failures are a `tidegate::error` that names the path and the cause:
// `errc::not_found`, `already_exists`, `permission_denied`, `source_changed`, `cancelled`,
// `invalid_argument` for a name that cannot be used, and otherwise `io_error`.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/bytes.hpp>

namespace tidegate {

struct file_info {
    std::string path;  ///< Whole, as `open` takes it.
    std::uint64_t size = 0;

    friend bool operator==(const file_info&, const file_info&) = default;
};

struct write_options {
    /// If false, `commit` fails with `errc::already_exists` where a file is there by then. Of two
    /// writers that race, exactly one wins.
    bool overwrite = false;
    /// `commit` returns only once the file would survive a loss of power.
    bool sync = false;
    std::stop_token stop{};
};

/// One version of a file, for one thread at a time.
///
/// `read(offset, into)` fills `into`, or as much of it as lies before `size()`, and returns how
/// many bytes that was. If the file has been replaced or cut since it was opened, it gives the old
/// bytes or fails with `errc::source_changed`.
template <class R>
concept file_reader = std::move_constructible<R> &&
                      requires(R& reader, std::uint64_t offset, std::span<std::byte> into) {
                          { reader.size() } -> std::same_as<std::uint64_t>;
                          { reader.read(offset, into) } -> std::same_as<std::size_t>;
                      };

/// A file in the making, for one thread at a time.
///
/// `write(pieces)` appends all of them. Nothing shows under the name until `commit()` makes the
/// file appear whole, and a writer that is destroyed before then leaves no file behind.
template <class W>
concept file_writer =
    std::move_constructible<W> && requires(W& writer, std::span<const const_bytes> pieces) {
        writer.write(pieces);
        writer.commit();
    };

template <class F>
concept has_file_operations = requires(const F& files, const std::string& path,
                                       const write_options& options, const std::stop_token& stop) {
    { files.open(path, stop) } -> file_reader;
    { files.create(path, options) } -> file_writer;
    { files.list(path, stop) } -> std::same_as<std::vector<file_info>>;
    files.remove(path);
};

/// A cheap handle: copies refer to the same files, and any thread may use one. Paths are literal
/// bytes with `/` between their parts, and are never globbed or decoded.
///
/// - `create` makes missing parents. A directory under that name is an error.
/// - `list` gives the files at any depth under a directory, sorted by the bytes of their paths, and
///   none if there is no such directory. Files that are not committed are not among them.
/// - `remove` takes away a file. A missing one is no error.
template <class F>
concept file_system = has_file_operations<F> && std::copy_constructible<F>;

}  // namespace tidegate
