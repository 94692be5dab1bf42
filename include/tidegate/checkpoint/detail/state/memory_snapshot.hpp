// What a checkpoint says of a state log: its files, the oldest first, and which segments of each
// are in use. docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/log_file.hpp>
#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

inline constexpr const char* memory_kind = "memory";

template <class Use = on_use>
using log_layers = std::vector<log_layer<Use>>;

template <class Use = on_use>
struct layer_label {
    key_group first = 0;
    key_group end = 0;
    std::uint64_t index_offset = 0;
    std::uint64_t digest = 0;
    /// How many segments to skip, how many to use, how many to skip, and so on.
    deferred<std::vector<std::uint32_t>, Use> runs{};

    static auto fields(auto& self) {
        return std::tie(self.first, self.end, self.index_offset, self.digest, self.runs);
    }
};

/// `spares` are files that a restore does not need, and that the store must keep all the same.
template <class Use>
saved_state describe_layers(checkpoint_id id, const key_group_range& groups,
                            const log_layers<Use>& layers,
                            const deferred<std::vector<state_handle>, Use>& spares) {
    deferred<snapshot_part, Use> part{memory_kind, id, groups, {}, {}, 2};
    std::vector<layer_label<Use>> labels;
    labels.reserve(layers.size());
    for (const log_layer<Use>& layer : layers) {
        labels.push_back({layer.span.first, layer.span.end, layer.index_offset, layer.digest});
        auto& runs = labels.back().runs;
        std::uint32_t next = 0;
        for (const log_segment& each : layer.segments) {
            if (runs.empty() || each.number != next)
                runs.insert(runs.end(), {each.number - next, 0});
            ++runs.back();
            next = each.number + 1;
        }
        part.handles.push_back(layer.handle);
    }
    part.handles.insert(part.handles.end(), spares.begin(), spares.end());
    part.details = encode(labels);
    return std::move(part).save();
}

/// Finds the layers that a part has for some key groups, by reading the files' indexes.
template <class Use = on_use>
class layer_finder {
public:
    layer_finder(const snapshot_part& part, const snapshot_location& where,
                 const key_group_range& groups) noexcept
        : part_(part), where_(where), groups_(groups) {}

    void add_to(log_layers<Use>& layers) const {
        if (part_.version == 1) return add_version_1(layers);
        const auto labels = part_.template read_details<std::vector<layer_label<Use>>>();
        if (labels.size() > part_.handles.size()) fail("it lacks a file");
        for (std::size_t i = 0; i < labels.size(); ++i) {
            const layer_label<Use>& label = labels[i];
            const key_group_range span{label.first, label.end, groups_.total};
            if (span.first < part_.groups.first || span.end > part_.groups.end ||
                span.first >= span.end || label.index_offset < frame_header_size) {
                fail("it describes a file that cannot be");
            }
            if (!span.overlaps(groups_)) continue;
            log_layer<Use> layer{part_.handles[i], own(span), label.index_offset, label.digest};
            auto file = open_layer(layer, where_.files, where_.stop, part_.name());
            const auto all = read_index(file, layer, groups_.total, part_.name());
            use_runs(layer, all, label.runs);
            if (!layer.segments.empty()) layers.push_back(std::move(layer));
        }
    }

private:
    [[noreturn]] void fail(const char* cause) const {
        raise(errc::damaged, part_.name() + " is damaged: " + cause);
    }

    [[nodiscard]] key_group_range own(const key_group_range& span) const noexcept {
        return {std::max(span.first, groups_.first), std::min(span.end, groups_.end), span.total};
    }

    void use_runs(log_layer<Use>& layer, std::span<const log_segment> rest,
                  std::span<const std::uint32_t> runs) const {
        for (const log_segment& each : rest) {
            if (layer.span.contains(each.group)) layer.span_bytes += each.size;
        }
        for (std::size_t i = 0; i < runs.size(); rest = rest.subspan(runs[i++])) {
            if (runs[i] > rest.size()) fail("it uses more of a file than there is");
            if (i % 2 == 1) use(layer, rest.first(runs[i]));
        }
    }

    static void use(log_layer<Use>& layer, std::span<const log_segment> segments) {
        for (const log_segment& each : segments) {
            if (layer.span.contains(each.group)) layer.segments.push_back(each);
        }
    }

    void add_version_1(log_layers<Use>& layers) const {
        if (part_.handles.size() != 1) fail("it should have one whole file");
        log_layer<Use> layer{part_.handles[0], own(part_.groups), 0,
                             part_.template read_details<deferred<std::uint64_t, Use>>()};
        auto file = open_layer(layer, where_.files, where_.stop, part_.name());
        use(layer, find_segments(file, layer, part_));
        if (!layer.segments.empty()) layers.push_back(std::move(layer));
    }

    const deferred<snapshot_part, Use>& part_;
    const snapshot_location& where_;
    key_group_range groups_;
};

}  // namespace tidegate::detail
