// Reads ranges of an object, all from the version that answered first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/adapters/s3/detail/failure.hpp>
#include <tidegate/adapters/s3/detail/request.hpp>

namespace tidegate::detail::s3 {

/// As in a Range or a Content-Range header, which count the last byte in.
inline std::string range_text(std::uint64_t offset, std::uint64_t length) {
    return std::to_string(offset) + '-' + std::to_string(offset + length - 1);
}

class source_object {
public:
    explicit source_object(object_name name) : name_(std::move(name)) {}

    [[nodiscard]] const object_name& name() const noexcept { return name_; }
    /// These two are known once the headers of a first range have come.
    [[nodiscard]] std::optional<std::uint64_t> size() const noexcept { return size_; }
    [[nodiscard]] const std::string& etag() const noexcept { return etag_; }

    /// Gives `sink` up to `length` bytes, at offsets that count from `offset`. The first range
    /// starts at 0, and later ones lie within the size.
    request fetch(std::uint64_t offset, std::uint64_t length, byte_sink sink) {
        request asked{.method = "GET", .action = "read", .object = name_};
        asked.headers.emplace_back("range", "bytes=" + range_text(offset, length));
        asked.if_match = &etag_;
        asked.sink = std::move(sink);
        asked.size_hint = length;
        asked.on_headers = [=, this](const response& answer) {
            return accept(answer, offset, length);
        };
        asked.on_refusal = [this](const response& answer) {
            if (answer.status != 416) return false;
            pin(0, etag_);  // only an empty object has no first byte
            return true;
        };
        return asked;
    }

private:
    std::uint64_t accept(const response& answer, std::uint64_t offset, std::uint64_t length) {
        const bool partial = answer.status == 206;
        const std::string range = partial ? answer.header("content-range") : "";
        const std::optional<std::uint64_t> total = to_number(
            partial ? range.substr(range.find('/') + 1) : answer.header("content-length"));
        if (!total) raise_about(errc::io_error, "read", name_, "the store did not give its size");
        pin(*total, answer.header("etag"));

        const std::uint64_t due = std::min(length, *total - offset);
        const bool as_asked =
            partial ? range.starts_with("bytes " + range_text(offset, due) + '/') : due == *total;
        if (!as_asked && *total > 0) {
            raise_about(errc::io_error, "read", name_,
                        "the store did not honour the Range " + range_text(offset, due));
        }
        return due;
    }

    // Checked here too, for a store that ignores If-Match.
    void pin(std::uint64_t size, const std::string& etag) {
        if (!size_) {
            size_ = size;
            etag_ = etag;
        } else if (size != *size_ || etag != etag_) {
            raise_about(errc::source_changed, "read", name_,
                        "the source changed while it was being read");
        }
    }

    object_name name_;
    std::optional<std::uint64_t> size_;
    std::string etag_;
};

}  // namespace tidegate::detail::s3
