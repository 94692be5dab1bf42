// Has the store copy one object to another, so that the bytes never come here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/s3/object_transfer.hpp>
#include <tidegate/adapters/s3/source_object.hpp>

namespace tidegate::detail::s3 {

/// A copy that may not overwrite is a multipart upload whatever its size, as stores do honour
/// If-None-Match on the completion of one.
class server_copy final : public object_transfer {
public:
    server_copy(const copy_request& wanted, const write_options& options, progress_meter progress)
        : object_transfer(wanted, options),
          overwrite_(options.overwrite),
          source_(parse_object(wanted.source)),
          progress_(std::move(progress)) {}

    std::optional<request> next() override {
        if (!std::exchange(asked_size_, true)) return look_at_source();
        if (!source_.size()) return std::nullopt;
        if (!std::exchange(planned_, true)) {
            const std::uint64_t size = *source_.size();
            plan(size, size <= largest_part ? largest_part : std::uint64_t{512} << 20U);
        }
        return object_transfer::next();
    }

private:
    request look_at_source() {
        return source_.fetch(0, 1, [](std::uint64_t, const_bytes) {});
    }

    std::optional<request> whole(target_object& target, std::uint64_t size,
                                 std::uint64_t part_size) override {
        if (size == 0) return target.put({});
        if (size > part_size || !overwrite_) return std::nullopt;
        request asked = target.copy(naming_source());
        asked.bytes_to_copy = size;
        return asked;
    }

    request part(target_object& target, std::uint64_t from, std::uint64_t length) override {
        fields headers = naming_source();
        if (length < *source_.size()) {
            headers.emplace_back("x-amz-copy-source-range", "bytes=" + range_text(from, length));
        }
        request asked = target.copy_part(headers);
        asked.bytes_to_copy = length;
        asked.on_success = [record = std::move(asked.on_success), length,
                            reach = progress_.for_one_request()](const response& answer) mutable {
            record(answer);
            reach(length);
        };
        return asked;
    }

    [[nodiscard]] fields naming_source() const {
        const auto& [bucket, key] = source_.name();
        fields headers{{"x-amz-copy-source", '/' + bucket + '/' + encode_path(key)}};
        if (!source_.etag().empty()) {
            headers.emplace_back("x-amz-copy-source-if-match", source_.etag());
        }
        return headers;
    }

    bool overwrite_;
    source_object source_;
    progress_meter progress_;
    bool asked_size_ = false;
    bool planned_ = false;
};

}  // namespace tidegate::detail::s3
