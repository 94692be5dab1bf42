// Holds the part of a stream that is not uploaded yet, which a retry must be able to read again.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include <tidegate/adapters/s3/detail/part_sizes.hpp>
#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail::s3 {

/// In memory up to `stream_buffer_size`. The larger parts of a huge stream go to a nameless file.
class part_buffer {
public:
    [[nodiscard]] std::uint64_t size() const noexcept { return memory_.size() + spilled_; }

    void append(const_bytes bytes) {
        const std::size_t fits = std::min(bytes.size(), stream_buffer_size - memory_.size());
        // Growing by steps would hold two copies at once. Untouched pages cost nothing.
        if (memory_.size() + fits > (64 << 10)) memory_.reserve(stream_buffer_size);
        memory_.insert(memory_.end(), bytes.data(), bytes.data() + fits);
        if (fits < bytes.size()) spill(bytes.subspan(fits));
    }

    void clear() noexcept {
        memory_.clear();
        spilled_ = 0;
    }

    /// Valid until the buffer changes.
    payload contents() {
        return {size(), [this](std::uint64_t at, std::span<std::byte> into) { read(at, into); }};
    }

private:
    struct closer {
        void operator()(std::FILE* file) const noexcept { (void)std::fclose(file); }
    };

    void spill(const_bytes bytes) {
        if (!file_) file_.reset(std::tmpfile());
        require(file_ && seek(spilled_) &&
                std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
        spilled_ += bytes.size();
    }

    void read(std::uint64_t at, std::span<std::byte> into) {
        if (at < memory_.size()) {
            const std::size_t count = std::min(into.size(), memory_.size() - at);
            std::memcpy(into.data(), &memory_[at], count);
            into = into.subspan(count);
            at += count;
        }
        if (into.empty()) return;
        require(seek(at - memory_.size()) &&
                std::fread(into.data(), 1, into.size(), file_.get()) == into.size());
    }

    bool seek(std::uint64_t at) {
        return fseeko(file_.get(), static_cast<off_t>(at), SEEK_SET) == 0;
    }

    static void require(bool worked) {
        if (!worked) raise_errno(errno, "keep a part of an upload in", P_tmpdir);
    }

    std::vector<std::byte> memory_;
    std::unique_ptr<std::FILE, closer> file_;
    std::uint64_t spilled_ = 0;
};

}  // namespace tidegate::detail::s3
