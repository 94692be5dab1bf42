// Copies an object to a local file, in ranges that go straight to their places in it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <tidegate/adapters/s3/detail/part_sizes.hpp>
#include <tidegate/adapters/s3/detail/source_object.hpp>
#include <tidegate/adapters/s3/detail/transfer.hpp>
#include <tidegate/files/detail/local/temporary_file.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::s3 {

/// The first range tells the size and the version, and the others start as soon as it has.
class download final : public transfer {
public:
    download(const copy_request& wanted, const write_options& options, std::uint64_t part_size,
             progress_meter progress)
        : wanted_(wanted),
          options_(options),
          part_size_(std::min(part_size, largest_part)),
          progress_(std::move(progress)),
          source_(parse_object(wanted.source)) {}

    std::optional<request> next() override {
        if (offset_ > 0 && offset_ >= source_.size().value_or(0)) return std::nullopt;
        const std::uint64_t from = std::exchange(offset_, offset_ + part_size_);
        const std::uint64_t length = std::min(part_size_, source_.size().value_or(offset_) - from);
        auto place = [this, from, reach = progress_.for_one_request()](std::uint64_t at,
                                                                       const_bytes bytes) mutable {
            if (at == 0) file().reserve(from, std::min(part_size_, *source_.size() - from));
            file().write_at(from + at, bytes);
            reach(at + bytes.size());
        };
        request asked = source_.fetch(from, length, std::move(place));
        asked.size_hint = std::min(length, wanted_.size.value_or(length));
        return asked;
    }

    std::uint64_t finish() override {
        file().commit();
        return *source_.size();
    }

private:
    // Made late, so that a source that is missing or of the wrong size leaves no directories.
    temporary_file& file() {
        if (!file_) {
            check_declared_size(wanted_, *source_.size());
            file_.emplace(wanted_.destination, options_);
        }
        return *file_;
    }

    const copy_request& wanted_;
    const write_options& options_;
    std::uint64_t part_size_;
    progress_meter progress_;
    source_object source_;
    std::uint64_t offset_ = 0;  // of the next range
    std::optional<temporary_file> file_;
};

}  // namespace tidegate::detail::s3
