// A local file that grows by checkpoints.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/checkpoint/output.hpp>
#include <tidegate/files/checksum.hpp>
#include <tidegate/files/posix_file.hpp>
#include <tidegate/files/temporary_file.hpp>

namespace tidegate {

/// A `committed_output`. Copies share the file and an exclusive lock on it, which ends with the
/// last of them or with the process: a writer that was fenced out must not cut its successor's
/// file.
class output_file {
public:
    /// Makes the file if it is missing, and changes none that is there. Throws `errc::fenced` if
    /// another `output_file` has it.
    explicit output_file(std::string path) : shared_(std::make_shared<shared>(std::move(path))) {}

    [[nodiscard]] pending_output prepare(std::string bytes) const {
        return {.offset = shared_->hashed, .bytes = std::move(bytes), .digest = shared_->digest()};
    }

    /// Throws `errc::incompatible`, and changes nothing, if the file does not start with what the
    /// earlier checkpoints wrote, or has been removed.
    void commit(const pending_output& pending) const { shared_->commit(pending); }

private:
    struct shared {
        explicit shared(std::string name) : path(std::move(name)) {
            detail::check_local_path("open", path);
            file = detail::open_descriptor(path.c_str(), O_RDWR | O_CREAT | O_NONBLOCK);
            if (!file) detail::raise_errno(errno, "open", path);
            detail::check_regular(status(), "open", path);
            if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
                if (errno != EWOULDBLOCK) detail::raise_errno(errno, "lock", path);
                detail::raise_about(errc::fenced, "write", path, "another job is writing it");
            }
            detail::sync_directories(path.substr(0, path.rfind('/') + 1) + ".", path);
            XXH3_64bits_reset(&hash);
        }

        void commit(const pending_output& pending) {
            const struct stat now = status();
            if (now.st_nlink == 0) refuse(pending, "it has been removed or replaced");
            const auto size = static_cast<std::uint64_t>(now.st_size);
            if (size < pending.offset) {
                refuse(pending, "it has only " + std::to_string(size));
            }
            if (hashed != pending.offset) hash_first(pending.offset);
            if (pending.offset > 0 && digest() != pending.digest) {
                refuse(pending, "it starts with others");
            }
            if (size == pending.offset && pending.bytes.empty()) return;

            // Cutting last means that a repeated commit never takes bytes away from a reader.
            const const_bytes bytes = detail::text_as_bytes(pending.bytes);
            const std::uint64_t end =
                detail::write_fully(file.get(), pending.offset, std::span(&bytes, 1), path);
            if (::ftruncate(file.get(), static_cast<off_t>(end)) != 0 ||
                detail::uninterrupted([&] { return ::fdatasync(file.get()); }) != 0) {
                detail::raise_errno(errno, "write", path);
            }
            add_to_hash(bytes);
        }

        void hash_first(std::uint64_t count) {
            XXH3_64bits_reset(&hash);
            hashed = 0;
            std::vector<std::byte> block(std::size_t{1} << 18U);
            while (hashed < count) {
                const auto into = std::span(block).first(std::min(block.size(), count - hashed));
                if (detail::read_fully(file.get(), hashed, into, path) < into.size()) {
                    detail::raise_about(errc::source_changed, "read", path, "it has been cut");
                }
                add_to_hash(into);
            }
        }

        void add_to_hash(const_bytes bytes) {
            XXH3_64bits_update(&hash, bytes.data(), bytes.size());
            hashed += bytes.size();
        }

        [[nodiscard]] std::uint64_t digest() const { return XXH3_64bits_digest(&hash); }

        [[nodiscard]] struct stat status() const {
            struct stat status {};
            if (::fstat(file.get(), &status) != 0) detail::raise_errno(errno, "examine", path);
            return status;
        }

        [[noreturn]] void refuse(const pending_output& pending, const std::string& cause) const {
            detail::raise_about(errc::incompatible, "go on with", path,
                                "earlier checkpoints wrote " + std::to_string(pending.offset) +
                                    " bytes of output, and " + cause +
                                    "; put that file back, or start over in a new checkpoint "
                                    "directory");
        }

        XXH3_state_t hash{};  // of the first `hashed` bytes
        std::uint64_t hashed = 0;
        std::string path;
        detail::descriptor file;
    };

    std::shared_ptr<shared> shared_;
};

}  // namespace tidegate
