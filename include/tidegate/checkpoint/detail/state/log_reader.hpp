// Reads a state log by key group, although each group is spread over several files.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/log_file.hpp>

namespace tidegate::detail {

/// Reads only the segments that are wanted, and neighbours in one request. A file is open from its
/// first wanted segment to its last. It keeps a reference to the layers.
template <class Use = on_use>
class log_reader {
public:
    /// `wants` takes a layer's number and a key group.
    log_reader(std::span<const log_layer<Use>> layers, any_file_system files, std::stop_token stop,
               std::predicate<std::size_t, key_group> auto wants)
        : layers_(layers), files_(std::move(files)), stop_(std::move(stop)), open_(layers.size()) {
        for (std::size_t layer = 0; layer < layers.size(); ++layer) {
            const std::size_t first = steps_.size();
            for (const log_segment& each : layers[layer].segments) {
                if (wants(layer, each.group)) {
                    steps_.push_back({&each, layer, each.offset + each.size});
                }
            }
            join_reads(std::span(steps_).subspan(first));
        }
        std::ranges::sort(steps_, {}, [](const step& each) {
            return std::pair(each.segment->group, each.layer);
        });
    }

    /// Appends the group's changes to `out`, the oldest first. Ask for each group in rising order.
    void read(key_group group, byte_writer& out) {
        for (; next_ < steps_.size() && steps_[next_].segment->group == group; ++next_) {
            const step& now = steps_[next_];
            auto& file = open_[now.layer];
            if (!file) file = open_layer(layers_[now.layer], files_, stop_, "the saved state");
            file->read_ahead(std::uint64_t{1} << 20U, now.read_until);
            read_segment<Use>(*file, *now.segment, out);
            if (now.is_last) file.reset();
        }
    }

private:
    /// Reading this much that is not wanted is cheaper than another request.
    static constexpr std::uint64_t small_gap = 1024;

    struct step {
        const log_segment* segment;
        std::size_t layer;
        std::uint64_t read_until;
        bool is_last = false;  // of its layer
    };

    static void join_reads(std::span<step> steps) noexcept {
        if (steps.empty()) return;
        steps.back().is_last = true;
        for (std::size_t i = steps.size() - 1; i > 0; --i) {
            if (steps[i].segment->offset - steps[i - 1].read_until <= small_gap) {
                steps[i - 1].read_until = steps[i].read_until;
            }
        }
    }

    std::span<const log_layer<Use>> layers_;
    any_file_system files_;
    std::stop_token stop_;
    std::vector<std::optional<deferred<frame_reader, Use>>> open_;
    std::vector<step> steps_;
    std::size_t next_ = 0;
};

}  // namespace tidegate::detail
