// Copies local files inside the kernel, so that their bytes never pass through the process.
//
//     auto copying = tidegate::copy_files(io, tidegate::local_file_system(), {{"in/a", "out/a"}},
//                                         {.copiers = {tidegate::local_copier()}});
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/reader.hpp>
#include <tidegate/files/detail/local/temporary_file.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate {
namespace detail {

/// `copy_file_range`, at the same offset in both files.
inline ssize_t copy_range(int from, int to, std::uint64_t offset, std::size_t size) noexcept {
    auto from_offset = static_cast<off64_t>(offset);
    auto to_offset = from_offset;
    return ::copy_file_range(from, &from_offset, to, &to_offset, size, 0);
}

}  // namespace detail

/// Uses `copy_file_range`, and plain reads and writes where the kernel declines, as it does between
/// file systems. Links and special files are treated as by `local_file_system`, and a copy gets the
/// permissions of its source.
class local_copier {
public:
    /// Returns the bytes copied, or -1 and sets `errno`.
    using range_copy =
        std::function<ssize_t(int from, int to, std::uint64_t offset, std::size_t size)>;

    local_copier() = default;

    /// For tests: `copy_range` stands in for the system call.
    explicit local_copier(range_copy copy_range) : copy_range_(std::move(copy_range)) {}

    static bool can_copy(const std::string& source, const std::string& destination) noexcept {
        return is_local_path(source) && is_local_path(destination);
    }

    /// Sizes need not be declared, so only single files spread evenly over the threads.
    static batch_limits limits() noexcept { return {.files = 1, .concurrent = true}; }

    template <class = detail::on_use>
    void copy(copy_batch& batch) const {
        detail::copy_each(batch, [&](std::size_t index) { return copy_one(batch, index); });
    }

private:
    /// The most bytes between two looks at the stop token.
    static constexpr std::uint64_t stride = std::uint64_t{8} << 20U;
    static constexpr std::uint64_t buffer_size = std::uint64_t{256} << 10U;

    struct transfer {
        copy_batch& batch;
        std::size_t index;
        const detail::local_reader& from;
        const detail::temporary_file& to;
        std::uint64_t done = 0;

        [[nodiscard]] std::size_t next_size(std::uint64_t most) const noexcept {
            return std::min(from.size() - done, most);
        }

        void advance(std::size_t bytes) {
            done += bytes;
            batch.progressed(index, done);
            detail::throw_if_stopped(batch.options().stop);
        }
    };

    template <class = detail::on_use>
    std::uint64_t copy_one(copy_batch& batch, std::size_t index) const {
        const copy_request& request = batch.requests()[index];
        const detail::local_reader from(request.source);
        detail::check_declared_size(request, from.size());
        detail::temporary_file to(request.destination,
                                  detail::options_for_copy(batch.options(), from));
        if (from.size() > stride) {
            refuse_early(request.destination, batch.options());
            reserve(to, from.size());
        }

        transfer moving{batch, index, from, to};
        copy_in_kernel(moving);
        copy_through_buffer(moving);
        from.check_unchanged();
        to.commit();
        return from.size();
    }

    /// The commit would find the same, but only after a long copy.
    static void refuse_early(const std::string& destination, const write_options& options) {
        detail::check_replaceable(destination);
        if (!options.overwrite && ::access(destination.c_str(), F_OK) == 0) {
            detail::raise_errno(EEXIST, "create", destination);
        }
    }

    /// Spares ext4 its accounting for each page. File systems that share blocks between copies
    /// would only lose by it. If it fails, so will a write, and that is the error to report.
    static void reserve(const detail::temporary_file& file, std::uint64_t size) noexcept {
        struct statfs disk {};
        if (::fstatfs(file.descriptor(), &disk) == 0 && disk.f_type == EXT4_SUPER_MAGIC) {
            (void)::fallocate(file.descriptor(), 0, 0, static_cast<off_t>(size));
        }
    }

    /// Goes as far as the kernel will.
    template <class = detail::on_use>
    void copy_in_kernel(transfer& moving) const {
        while (const std::size_t size = moving.next_size(stride)) {
            const ssize_t count = detail::uninterrupted([&] {
                return copy_range_(moving.from.descriptor(), moving.to.descriptor(), moving.done,
                                   size);
            });
            // Some file systems decline by copying nothing. A read tells that from an early end.
            // Others refuse with all sorts of errors. If one is real, a read or a write repeats it.
            if (count == 0 || (count < 0 && (moving.done == 0 || is_declined(errno)))) return;
            if (count < 0) raise_failed(errno, moving.batch.requests()[moving.index]);
            moving.advance(static_cast<std::size_t>(count));
        }
    }

    template <class = detail::on_use>
    static void copy_through_buffer(transfer& moving) {
        std::vector<std::byte> buffer(moving.next_size(buffer_size));
        while (const std::size_t count =
                   moving.from.read(moving.done, {buffer.data(), buffer.size()})) {
            moving.to.write_at(moving.done, {buffer.data(), count});
            moving.advance(count);
        }
    }

    /// A sandbox may answer `EPERM` to a system call that it does not know.
    static bool is_declined(int number) noexcept {
        return number == EXDEV || number == EINVAL || number == ENOSYS || number == EOPNOTSUPP ||
               number == EPERM;
    }

    [[noreturn]] static void raise_failed(int number, const copy_request& request) {
        detail::raise_errno(number, "copy '" + request.source + "' to", request.destination);
    }

    range_copy copy_range_ = detail::copy_range;
};

}  // namespace tidegate
