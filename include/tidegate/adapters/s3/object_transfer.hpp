// The order of requests that an upload and a server-side copy share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <tidegate/adapters/s3/part_sizes.hpp>
#include <tidegate/adapters/s3/target_object.hpp>
#include <tidegate/adapters/s3/transfer.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::s3 {

/// Makes an object of a known size in one request, or else of parts that go side by side.
class object_transfer : public transfer {
public:
    std::optional<request> next() override {
        if (closing_) return target_.resolve_doubt();
        if (!std::exchange(opened_, true)) {
            std::optional<request> only = whole(target_, size_, part_size_);
            closing_ = only.has_value();
            return only ? std::move(*only) : target_.begin();
        }
        if (!target_.begun()) return std::nullopt;
        if (const std::uint64_t from = target_.parts_started() * part_size_; from < size_) {
            return part(target_, from, std::min(part_size_, size_ - from));
        }
        if (target_.parts_done() < target_.parts_started()) return std::nullopt;
        closing_ = true;
        return target_.complete();
    }

    std::uint64_t finish() override { return size_; }
    std::optional<request> undo() override { return target_.abort(); }

protected:
    object_transfer(const copy_request& wanted, const write_options& options)
        : wanted_(wanted), target_(parse_object(wanted.destination), options.overwrite) {}

    /// Comes before the first call of `next`.
    void plan(std::uint64_t size, std::uint64_t preferred_part_size) {
        check_declared_size(wanted_, size);
        if (size > largest_part * most_parts) {
            raise(errc::invalid_argument,
                  "'" + wanted_.source + "' is over S3's limit of 48.8 TiB");
        }
        size_ = size;
        part_size_ = part_size_for(size, preferred_part_size);
    }

private:
    /// The one request that does it all, if there is one.
    virtual std::optional<request> whole(target_object& target, std::uint64_t size,
                                         std::uint64_t part_size) = 0;
    virtual request part(target_object& target, std::uint64_t from, std::uint64_t length) = 0;

    const copy_request& wanted_;
    target_object target_;
    std::uint64_t size_ = 0;
    std::uint64_t part_size_ = 0;
    bool opened_ = false;
    bool closing_ = false;
};

}  // namespace tidegate::detail::s3
