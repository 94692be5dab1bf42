// Reads a local file from front to back while others may append to it, and notices if they do
// anything else to it.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail {

template <class = on_use>
class growing_file {
public:
    /// How many of the bytes that were taken stay in memory, to recognise the file by.
    static constexpr std::size_t tail_size = 4096;
    static constexpr std::size_t chunk_size = std::size_t{1} << 18U;

    explicit growing_file(std::string path) : path_(std::move(path)) {
        check_local_path("read", path_);
        file_ = open_descriptor(path_.c_str(), O_RDONLY | O_NONBLOCK);
        if (!file_) raise_errno(errno, "read", path_);
        check_regular(status(), "read", path_);
        absolute_path_ = absolute_form_of(path_);
    }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }
    [[nodiscard]] std::uint64_t size() const {
        return static_cast<std::uint64_t>(status().st_size);
    }

    /// How many bytes have been taken, and the last of them.
    [[nodiscard]] std::uint64_t offset() const noexcept { return buffer_offset_ + taken_; }
    [[nodiscard]] std::string_view tail() const {
        const std::size_t count = std::min(taken_, tail_size);
        return std::string_view(buffer_).substr(taken_ - count, count);
    }

    /// What has been read and not taken. Valid until the next `read_more` or `go_to`.
    [[nodiscard]] std::string_view ahead() const {
        return std::string_view(buffer_).substr(taken_);
    }
    void take(std::size_t count) noexcept { taken_ += count; }

    /// False at the end of the file. Each read overlaps the one before, which shows a file that was
    /// cut even if it has grown back since.
    bool read_more() {
        const std::size_t done = taken_ - tail().size();
        buffer_.erase(0, done);
        buffer_offset_ += done;
        taken_ -= done;

        const std::size_t overlap = std::min(buffer_.size(), tail_size);
        const std::string_view found =
            bytes_at(buffer_offset_ + buffer_.size() - overlap, overlap + chunk_size);
        if (found.size() < overlap || !buffer_.ends_with(found.substr(0, overlap))) {
            raise_about(errc::source_changed, "go on with", path_,
                        "it was truncated or written over while the job read it");
        }
        buffer_ += found.substr(overlap);
        return found.size() > overlap;
    }

    /// As if all before `offset` had been taken.
    void go_to(std::uint64_t offset) {
        const std::size_t count = std::min<std::uint64_t>(offset, tail_size);
        buffer_offset_ = offset - count;
        buffer_ = bytes_at(buffer_offset_, count);
        taken_ = buffer_.size();
    }

    /// Fewer at the end of the file. Valid until the next call that reads.
    [[nodiscard]] std::string_view bytes_at(std::uint64_t offset, std::size_t count) {
        if (scratch_.size() < count) scratch_.resize(count);
        const std::span into(reinterpret_cast<std::byte*>(scratch_.data()), count);
        return {scratch_.data(), read_fully(file_.get(), offset, into, path_)};
    }

    /// Whether the path still leads to this file.
    [[nodiscard]] bool has_its_name() const {
        struct stat named {};
        if (::stat(absolute_path_.c_str(), &named) != 0) {
            if (!is_absence(errno)) raise_errno(errno, "examine", path_);
            return false;
        }
        const struct stat ours = status();
        return named.st_dev == ours.st_dev && named.st_ino == ours.st_ino;
    }

private:
    [[nodiscard]] struct stat status() const { return status_of(file_, path_); }

    std::string path_;
    std::string absolute_path_;
    descriptor file_;
    std::string buffer_;
    std::uint64_t buffer_offset_ = 0;  // in the file
    std::size_t taken_ = 0;            // of the buffer
    std::string scratch_;
};

}  // namespace tidegate::detail
