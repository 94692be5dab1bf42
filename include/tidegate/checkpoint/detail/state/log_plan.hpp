// Decides what a snapshot of a state log writes besides the new changes.
//
// The one operation is to take a key group's segments, from some layer up to the newest, into the
// new file. A file is dropped once it has lost all its segments. There are three reasons to do so:
//
// - A group has too many dead bytes, which a restore would have to read. It is rewritten.
// - Small files pile up. They are merged, in tiers, so that a byte is copied only a few times.
// - Little of a file is in use, and the rest wastes the disk. The file is emptied.
//
// The limits do not depend on the number of subtasks, or a rescale would set off a large rewrite.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <tidegate/checkpoint/detail/state/log_changes.hpp>
#include <tidegate/checkpoint/detail/state/log_file.hpp>

namespace tidegate::detail {

/// What a log knows of one key group.
struct group_record {
    byte_writer changes;    // which the layers lack
    bool is_whole = false;  // the changes start from nothing, so the layers no longer count
    live_count live;        // after the changes
};

template <class Use = on_use>
class log_plan {
public:
    /// `credit` is the bytes that the log has earned for leaving files that other subtasks share.
    log_plan(std::span<const log_layer<Use>> layers, const key_group_range& range,
             std::span<const group_record> records, bool rewrites_all, std::uint64_t& credit)
        : layers_(layers), range_(range), groups_(records.size(), {.from = layers.size()}) {
        for (std::size_t layer = layers.size(); layer-- > 0;) {
            for (const log_segment& each : layers[layer].segments) {
                plan_of(each.group).stored += each.size;
                plan_of(each.group).oldest = layer;
            }
        }
        choose_rewrites(records, rewrites_all);
        credit += new_bytes_ + credit_for_a_snapshot;
        merge_tiers(credit);
        empty_sparse_files();
    }

    /// Whether the group's segment in that layer goes into the new file.
    [[nodiscard]] bool takes(std::size_t layer, key_group group) const noexcept {
        return layer >= groups_[group - range_.first].from;
    }

    /// Whether the group will have nothing but what is in the new file.
    [[nodiscard]] bool takes_all(key_group group) const noexcept {
        return takes(groups_[group - range_.first].oldest, group);
    }

    /// Whether the group must lose its dead bytes.
    [[nodiscard]] bool rewrites(key_group group) const noexcept {
        return groups_[group - range_.first].is_rewritten;
    }

private:
    static constexpr std::uint64_t few_dead_bytes = 4096;
    static constexpr std::uint64_t cheap_merge = std::uint64_t{1} << 20U;  // for the whole job
    static constexpr std::uint64_t large_file = std::uint64_t{16} << 20U;  // is in no tier
    static constexpr std::uint64_t credit_for_a_snapshot = 1024;

    struct group_plan {
        std::size_t from;
        std::size_t oldest = SIZE_MAX;  // layer that has the group
        std::uint64_t stored = 0;
        bool is_rewritten = false;
    };

    /// What lies on top of a layer.
    struct cover {
        std::uint64_t bytes = 0;  // in the layer's span; no file counts for more than the layer
        std::uint64_t cost = 0;   // of merging the layer with all the files that those are in
        bool has_large_file = false;
    };

    group_plan& plan_of(key_group group) noexcept { return groups_[group - range_.first]; }

    /// From a half to all of `live`. Groups that age together so fall due at different checkpoints.
    [[nodiscard]] std::uint64_t most_dead_bytes(std::size_t group, std::uint64_t live) const {
        const std::size_t band = group / std::max<std::size_t>(1, range_.total / 128);
        return live * (32 - band * 7 % 16) / 32;
    }

    void choose_rewrites(std::span<const group_record> records, bool rewrites_all) {
        const auto dead_bytes = [&](std::size_t i) {
            const std::uint64_t live = records[i].live.live_bytes();
            const std::uint64_t all = groups_[i].stored + records[i].changes.bytes().size();
            return all - std::min(all, live == 0 ? 0 : live + frame_header_size);
        };
        std::uint64_t all_live = 0;
        std::uint64_t all_dead = 0;
        for (std::size_t i = 0; i < records.size(); ++i) {
            all_live += records[i].live.live_bytes();
            all_dead += dead_bytes(i);
        }
        for (std::size_t i = 0; i < records.size(); ++i) {
            const std::uint64_t live = records[i].live.live_bytes();
            const std::uint64_t dead = dead_bytes(i);
            // A tiny group is not worth a read of its own until the waste adds up.
            const bool matters = dead >= few_dead_bytes || live == 0 || 2 * all_dead > all_live;
            if (rewrites_all || (matters && dead > most_dead_bytes(range_.first + i, live))) {
                groups_[i].from = 0;
                groups_[i].is_rewritten = true;
            }
            if (!groups_[i].is_rewritten) new_bytes_ += records[i].changes.bytes().size();
        }
    }

    [[nodiscard]] std::uint64_t bytes_left_in(std::size_t layer) const noexcept {
        std::uint64_t bytes = 0;
        for (const log_segment& each : layers_[layer].segments) {
            if (!takes(layer, each.group)) bytes += each.size;
        }
        return bytes;
    }

    void take(std::size_t layer) noexcept {
        for (const log_segment& each : layers_[layer].segments) {
            plan_of(each.group).from = std::min(plan_of(each.group).from, layer);
        }
    }

    [[nodiscard]] cover cover_of(std::size_t layer, std::span<const std::uint64_t> left) const {
        const key_group_range& span = layers_[layer].span;
        cover found{new_bytes_ * span.size() / range_.size()};
        for (std::size_t above = layer; above < layers_.size(); ++above) {
            const key_group_range& other = layers_[above].span;
            if (left[above] == 0 || !other.overlaps(span)) continue;
            found.cost += left[above];
            found.has_large_file |= layers_[above].index_offset >= large_file;
            const std::size_t common =
                std::min(span.end, other.end) - std::max(span.first, other.first);
            if (above != layer) {
                found.bytes += std::min(left[above] * common / other.size(), left[layer]);
            }
        }
        return found;
    }

    void merge_tiers(std::uint64_t& credit) {
        std::vector<std::uint64_t> left(layers_.size());
        for (std::size_t layer = 0; layer < left.size(); ++layer)
            left[layer] = bytes_left_in(layer);
        for (std::size_t layer = 0; layer < left.size(); ++layer) {
            if (left[layer] == 0) continue;
            const log_layer<Use>& each = layers_[layer];
            const cover above = cover_of(layer, left);
            // After a rescale this log may be the last to use a file, and it cannot know.
            const bool is_shared = 3 * each.span_bytes < 2 * each.index_offset;
            std::uint64_t files_in_a_tier = is_shared ? 60 : 15;
            if (above.cost <= cheap_merge * each.span.size() / range_.total) files_in_a_tier = 3;
            if (!above.has_large_file && above.bytes >= files_in_a_tier * left[layer]) {
                take_tier(layer, left);
            } else if (is_shared && above.cost <= credit) {
                credit -= above.cost;
                take_tier(layer, left);
            }
        }
    }

    /// Leaves out the much larger files, which tend to hold groups that were just rewritten.
    void take_tier(std::size_t layer, std::span<std::uint64_t> left) noexcept {
        const std::uint64_t most = 2 * left[layer];
        for (std::size_t other = layer; other < left.size(); ++other) {
            if (!layers_[other].span.overlaps(layers_[layer].span)) continue;
            if (bytes_left_in(other) <= most) take(other);
            left[other] = bytes_left_in(other);
        }
    }

    void empty_sparse_files() {
        for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
            const log_layer<Use>& each = layers_[layer];
            const bool shrinks = std::ranges::any_of(
                each.segments, [&](const log_segment& part) { return takes(layer, part.group); });
            // Each manifest has the inline bytes anew, and version 1 has no index to refer to.
            if (each.file() == nullptr || each.is_version_1() ||
                (shrinks && 3 * bytes_left_in(layer) < each.span_bytes)) {
                take(layer);
            }
        }
    }

    std::span<const log_layer<Use>> layers_;
    key_group_range range_;
    std::vector<group_plan> groups_;
    std::uint64_t new_bytes_ = 0;  // of the changes to groups that are not rewritten
};

}  // namespace tidegate::detail
