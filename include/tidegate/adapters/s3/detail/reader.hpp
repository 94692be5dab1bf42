// An object as a `file_reader`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/adapters/s3/detail/client.hpp>
#include <tidegate/adapters/s3/detail/source_object.hpp>

namespace tidegate::detail::s3 {

class reader {
public:
    /// Learns the size by fetching the first bytes. That is all of a small file, and unlike a HEAD,
    /// it is told the reason for a refusal.
    reader(std::shared_ptr<client> through, object_name name, std::stop_token stop)
        : client_(std::move(through)), source_(std::move(name)), stop_(std::move(stop)) {
        const auto keep = [this](std::uint64_t at, const_bytes bytes) {
            start_.resize(at);
            start_.insert(start_.end(), bytes.begin(), bytes.end());
        };
        client_->perform(source_.fetch(0, 64 << 10, keep), stop_);
    }

    [[nodiscard]] std::uint64_t size() const noexcept { return *source_.size(); }

    std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
        throw_if_stopped(stop_);
        if (offset >= size() || into.empty()) return 0;
        const std::size_t count = std::min<std::uint64_t>(into.size(), size() - offset);
        const auto place = [into](std::uint64_t at, const_bytes bytes) {
            std::copy_n(bytes.data(), bytes.size(), into.subspan(at).data());
        };
        if (offset + count <= start_.size()) {
            place(0, const_bytes(start_).subspan(offset, count));
        } else {
            client_->perform(source_.fetch(offset, count, place), stop_);
        }
        return count;
    }

private:
    std::shared_ptr<client> client_;
    source_object source_;
    std::stop_token stop_;
    std::vector<std::byte> start_;
};

}  // namespace tidegate::detail::s3
