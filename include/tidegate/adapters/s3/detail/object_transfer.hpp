// The order of requests that an upload and a server-side copy share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <tidegate/adapters/s3/detail/part_sizes.hpp>
#include <tidegate/adapters/s3/detail/target_object.hpp>
#include <tidegate/adapters/s3/detail/transfer.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::s3 {

/// Makes an object of a known size in one request, or else of parts that go side by side.
class object_transfer : public transfer {
public:
    std::optional<request> next() override {
        if (step_ == step::closing) return after_closing();
        if (step_ == step::starting_over && target_.begun()) return std::nullopt;
        if (step_ != step::sending_parts) {
            std::optional<request> only = whole(target_, size_, part_size_);
            step_ = only ? step::closing : step::sending_parts;
            return only ? std::move(*only) : target_.begin();
        }
        if (!target_.begun()) return std::nullopt;
        if (const std::uint64_t from = target_.parts_started() * part_size_; from < size_) {
            return part(target_, from, std::min(part_size_, size_ - from));
        }
        if (target_.parts_done() < target_.parts_started()) return std::nullopt;
        step_ = step::closing;
        return target_.complete();
    }

    std::uint64_t finish() override { return size_; }
    std::optional<request> undo() override { return target_.abort(); }

protected:
    object_transfer(const copy_request& wanted, const write_options& options,
                    progress_meter progress)
        : wanted_(wanted),
          target_(parse_object(wanted.destination), options.overwrite),
          progress_(std::move(progress)) {}

    progress_meter& progress() noexcept { return progress_; }
    void set_metadata(fields metadata) { target_.set_metadata(std::move(metadata)); }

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
    enum class step { opening, sending_parts, closing, starting_over };

    /// The one request that makes the whole object, or none if the object has to be made of parts.
    virtual std::optional<request> whole(target_object& target, std::uint64_t size,
                                         std::uint64_t part_size) = 0;
    virtual request part(target_object& target, std::uint64_t from, std::uint64_t length) = 0;

    std::optional<request> after_closing() {
        if (std::optional<request> check = target_.check_who_wrote()) return check;
        if (!target_.must_start_over()) return std::nullopt;
        if (rounds_left_-- == 0) target_.raise_conflict();
        progress_.start_over();
        step_ = step::starting_over;
        return target_.start_over();
    }

    const copy_request& wanted_;
    target_object target_;
    progress_meter progress_;
    std::uint64_t size_ = 0;
    std::uint64_t part_size_ = 0;
    step step_ = step::opening;
    int rounds_left_ = 2;  // after the first
};

}  // namespace tidegate::detail::s3
