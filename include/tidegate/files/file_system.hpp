// What tidegate asks of a place where files live: a disk, an object store, or memory in a test.
//
// Every call blocks, so a file system is easy to write; the parts that use one run it on the I/O
// executor they were given. Failures are a `tidegate::error` that names the path and the cause:
// `errc::not_found`, `already_exists`, `permission_denied`, `source_changed`, `cancelled`,
// `invalid_argument` for a name that cannot be used, and otherwise `io_error`.
//
//     auto writer = files.create("out/a", {.sync = true});
//     const tidegate::const_bytes piece = std::as_bytes(std::span(text));
//     writer.write(std::span(&piece, 1));
//     writer.commit();  // only now does "out/a" appear
//     const std::uint64_t size = files.open("out/a", {}).size();
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/bytes.hpp>

namespace tidegate {

struct file_info {
    std::string path;  ///< Whole, as `open` takes it.
    std::uint64_t size = 0;

    friend bool operator==(const file_info&, const file_info&) = default;
};

/// Who may use a file on a local disk. Other stores have no such thing, and ignore it.
///
/// A new file gets `mode` less the umask. One that replaces a file gets that file's permissions,
/// less those of a group, or of others, whom `mode` does not let read. It never has more on the
/// way.
struct file_permissions {
    unsigned mode = 0666;
    /// The group that `mode` is meant for. In any other, the group gets no more than others do.
    std::optional<unsigned> group{};
    /// The local file that this one is a copy of. Directories that are made for the copy get the
    /// permissions of that file's, as far up as the two paths have the same names.
    std::string copy_of{};
};

/// Takes a name with no `/` in it.
using name_filter = std::function<bool(std::string_view)>;

/// What holds a file, as far as tidegate can tell.
enum class storage_kind { unknown, local_disk, memory };

struct write_options {
    /// If false, `commit` fails with `errc::already_exists` where a file is there by then. Of two
    /// writers that race, exactly one wins.
    bool overwrite = false;
    /// `commit` returns only once the file would survive a loss of power, and so would the earlier
    /// removals in its directory, and the names of the synced files there. If `commit` fails, the
    /// file may show and not be safe.
    bool sync = false;
    std::stop_token stop{};
    file_permissions permissions{};
};

/// One version of a file, for one thread at a time.
///
/// `read(offset, into)` fills `into`, or as much of it as lies before `size()`, and returns how
/// many bytes that was. If the file has been replaced or cut since it was opened, it gives the old
/// bytes or fails with `errc::source_changed`.
///
/// It may also have `file_permissions permissions()`, which a copy of the file is created with.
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
///
/// It may also have these three, and should if it passes its paths on to another file system:
///
/// - `sync_directory(directory)` makes the creations and removals in a directory survive a loss of
///   power, whoever made them. A missing directory is no error.
/// - `remove_empty_directories(directory, is_unwanted)` removes the empty directories just under a
///   directory whose names `is_unwanted` accepts. One that cannot be removed stays.
/// - `storage_of(path)` gives a `storage_kind`, and does no I/O.
template <class F>
concept file_system = has_file_operations<F> && std::copy_constructible<F>;

}  // namespace tidegate
