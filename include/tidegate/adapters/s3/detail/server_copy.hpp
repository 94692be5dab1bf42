// Has the store copy one object to another, so that the bytes never come here.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/adapters/s3/detail/object_transfer.hpp>
#include <tidegate/adapters/s3/detail/profile.hpp>
#include <tidegate/adapters/s3/detail/source_object.hpp>

namespace tidegate::detail::s3 {

/// The headers of an object that a copy of it should have too.
inline fields metadata_of(const response& answer) {
    constexpr std::array<std::string_view, 6> kept{"cache-control",    "content-disposition",
                                                   "content-encoding", "content-language",
                                                   "content-type",     "expires"};
    std::map<std::string, std::string> found;
    for (const auto& [spelling, value] : answer.all_headers()) {
        const std::string name = lower_case(spelling);
        if (!name.starts_with("x-amz-meta-") && std::ranges::count(kept, name) == 0) continue;
        std::string& joined = found[name];
        joined.append(joined.empty() ? "" : ",").append(value);
    }
    return {found.begin(), found.end()};
}

/// A copy that may not overwrite is a multipart upload whatever its size, as stores do honour
/// If-None-Match on the completion of one. Such an upload takes no metadata from its source, so
/// that is passed on by hand.
class server_copy final : public object_transfer {
public:
    server_copy(const copy_request& wanted, const write_options& options, progress_meter progress)
        : object_transfer(wanted, options, std::move(progress)),
          overwrite_(options.overwrite),
          source_(parse_object(wanted.source)) {}

    std::optional<request> next() override {
        if (!std::exchange(asked_size_, true)) return look_at_source();
        if (source_.size() == 0U && !has_metadata_ && !std::exchange(asked_metadata_, true))
            return look_at_empty_source();
        if (!has_metadata_) return std::nullopt;
        if (!std::exchange(planned_, true)) {
            const std::uint64_t size = *source_.size();
            plan(size, size <= largest_part ? largest_part : std::uint64_t{512} << 20U);
        }
        return object_transfer::next();
    }

private:
    request look_at_source() {
        return keeping_metadata(source_.fetch(0, 1, [](std::uint64_t, const_bytes) {}));
    }

    // An empty object has no first byte, and the refusal to give one has none of its headers.
    request look_at_empty_source() {
        return keeping_metadata({.method = "HEAD", .action = "read", .object = source_.name()});
    }

    request keeping_metadata(request asked) {
        asked.on_success = [this](const response& answer) {
            set_metadata(metadata_of(answer));
            has_metadata_ = true;
        };
        return asked;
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
                            reach = progress().for_one_request()](const response& answer) mutable {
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
    bool asked_size_ = false;
    bool asked_metadata_ = false;
    bool has_metadata_ = false;
    bool planned_ = false;
};

}  // namespace tidegate::detail::s3
