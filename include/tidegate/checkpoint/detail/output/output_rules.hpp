// What an output may do with the bytes that it finds: never destroy what the job cannot write
// again.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/bytes.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/checksum.hpp>

namespace tidegate::detail {

/// Where an output's bytes are.
///
/// - `read` fills `into`, and `write` and `cut` are durable when they return.
/// - `keep_from(offset)` makes a durable copy of the bytes from `offset` on, and tells the user.
/// - `tell_of_surplus(count)` tells the user that the last `count` bytes are not the checkpoint's.
template <class M>
concept output_medium = requires(M& medium, std::uint64_t number, std::span<std::byte> into) {
    { medium.name() } -> std::convertible_to<std::string>;
    { medium.size() } -> std::same_as<std::uint64_t>;
    medium.read(number, into);
    medium.write(number, const_bytes(into));
    medium.cut(number);
    medium.keep_from(number);
    medium.tell_of_surplus(number);
};

/// The calls of a `committed_output`, for any medium. One call at a time.
///
/// Bytes beyond a commit stay where they are: after a fall-back to an older checkpoint, they are
/// committed output that the job is about to write again. Only a commit that has other bytes for
/// their place takes them out, and it keeps a copy first.
template <output_medium Medium>
class guarded_output {
public:
    guarded_output(Medium medium, bool overwrite)
        : medium_(std::move(medium)), overwrite_(overwrite) {
        XXH3_64bits_reset(&hash_);
        next_.digest = XXH3_64bits_digest(&hash_);
    }

    [[nodiscard]] const Medium& medium() const noexcept { return medium_; }
    [[nodiscard]] Medium& medium() noexcept { return medium_; }

    [[nodiscard]] pending_output prepare(std::string bytes) const {
        return {.offset = next_.offset, .bytes = std::move(bytes), .digest = next_.digest};
    }

    void check(const pending_output& pending, const recovery_point& from) {
        if (!from.checkpoint) return check_is_empty();
        check_start(pending);
        // A checkpoint that was passed over may have written the first bytes.
        const bool expects_surplus = !from.damaged.empty() && pending.bytes.empty();
        if (pending.offset == 0 && !expects_surplus && holds_other_bytes(pending)) refuse_foreign();
    }

    void commit(const pending_output& pending) {
        if (pending == pending_output()) {  // no prepared output is equal to this, by its digest
            check_is_empty();
            if (medium_.size() > 0) medium_.cut(0);
        }
        check_start(pending);
        if (holds_other_bytes(pending)) {
            if (pending.offset == 0 && !pending.bytes.empty() && !has_committed_) refuse_foreign();
            medium_.keep_from(pending.offset);
            medium_.cut(pending.offset);
        }
        // Bytes that are there already are written too, as the sync that followed may have failed.
        const const_bytes bytes = text_as_bytes(pending.bytes);
        if (!bytes.empty()) medium_.write(pending.offset, bytes);
        add_to_hash(bytes);
        next_ = {.offset = hashed_, .digest = XXH3_64bits_digest(&hash_)};
        if (std::exchange(has_committed_, true)) return;
        if (const std::uint64_t size = medium_.size(); size > hashed_) {
            medium_.tell_of_surplus(size - hashed_);
        }
    }

private:
    void check_is_empty() {
        const std::uint64_t size = medium_.size();
        if (size == 0 || overwrite_) return;
        raise(errc::already_exists,
              medium_.name() + " holds " + std::to_string(size) +
                  " bytes, and the job has no checkpoint that wrote them. To resume, check that "
                  "the checkpoint directory is spelt right and mounted. To start a new job, choose "
                  "another output, or set `overwrite`");
    }

    /// Leaves the hash at `pending.offset`.
    void check_start(const pending_output& pending) {
        const auto refuse = [&](const std::string& cause) {
            refuse_because("earlier checkpoints wrote " + std::to_string(pending.offset) +
                           " bytes of output, and " + cause);
        };
        if (const std::uint64_t size = medium_.size(); size < pending.offset) {
            refuse("it has only " + std::to_string(size));
        }
        if (hashed_ != pending.offset) {
            XXH3_64bits_reset(&hash_);
            hashed_ = 0;
            for_each_block(0, pending.offset, [&](const_bytes block) { add_to_hash(block); });
        }
        if (pending.digest != 0 && pending.digest != XXH3_64bits_digest(&hash_)) {
            refuse("it starts with others");
        }
    }

    /// Whether the medium has different bytes where `pending` goes. Zeros do not count, as a loss
    /// of power can leave them. If the job has written nothing, every byte counts: nothing ties it
    /// to the job.
    bool holds_other_bytes(const pending_output& pending) {
        const std::uint64_t size = medium_.size();
        const_bytes wanted = text_as_bytes(pending.bytes);
        if (pending.offset == 0 && wanted.empty()) return size > 0;
        bool differs = false;
        const std::uint64_t end = std::min<std::uint64_t>(size, pending.offset + wanted.size());
        for_each_block(pending.offset, end, [&](const_bytes block) {
            differs |= !std::ranges::equal(block, wanted.first(block.size()),
                                           [](std::byte found, std::byte ours) {
                                               return found == ours || found == std::byte{};
                                           });
            wanted = wanted.subspan(block.size());
        });
        return differs;
    }

    void for_each_block(std::uint64_t from, std::uint64_t to,
                        std::invocable<const_bytes> auto visit) {
        std::vector<std::byte> block;
        for (; from < to; from += block.size()) {
            block.resize(std::min<std::uint64_t>(to - from, 1U << 18U));
            medium_.read(from, block);
            visit(block);
        }
    }

    void add_to_hash(const_bytes bytes) {
        XXH3_64bits_update(&hash_, bytes.data(), bytes.size());
        hashed_ += bytes.size();
    }

    [[noreturn]] void refuse_foreign() const {
        refuse_because("it holds bytes that this job's checkpoints did not write");
    }

    [[noreturn]] void refuse_because(const std::string& cause) const {
        raise(errc::incompatible, "cannot go on with " + medium_.name() + ": " + cause +
                                      "; give the job its own output again or, " +
                                      std::string(how_to_start_over));
    }

    XXH3_state_t hash_{};  // of the first `hashed_` bytes
    std::uint64_t hashed_ = 0;
    pending_output next_;  // where the last commit ended
    Medium medium_;
    bool overwrite_;
    bool has_committed_ = false;
};

}  // namespace tidegate::detail
