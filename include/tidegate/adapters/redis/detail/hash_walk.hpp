// Reads a back end's own fields of a hash a page at a time, so that memory does not grow with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/job_keys.hpp>
#include <tidegate/checkpoint/detail/state/batch_keys.hpp>
#include <tidegate/core/detail/to_number.hpp>

namespace tidegate::detail::redis {

/// HSCAN counts fields and not bytes, so the count follows the sizes that earlier pages had.
struct hash_cursor {
    std::uint64_t position = 0;
    std::size_t count = 16;

    [[nodiscard]] std::string text() const {
        return std::to_string(position) + ":" + std::to_string(count);
    }

    static hash_cursor from_text(std::string_view text) {
        if (text.empty()) return {};
        const std::size_t colon = text.find(':');
        const auto position = to_number<std::uint64_t>(text.substr(0, colon));
        const auto count = to_number<std::size_t>(text.substr(colon + 1));
        if (colon == std::string_view::npos || !position || !count || *count == 0) {
            raise(errc::invalid_argument, "a scan takes an empty cursor, or a page's next");
        }
        return {*position, *count};
    }
};

struct hash_page {
    std::vector<reply> replies;  // which own the fields' bytes
    std::vector<std::pair<std::string_view, std::string_view>> fields;
    hash_cursor next;  // at position 0 after the last page
};

/// Matches the fields of `groups`, and others too if the groups differ in their first byte.
inline std::string pattern_for(const key_group_range& groups) {
    if (groups.first >> 8U != (groups.end - 1) >> 8U) return "*";
    std::string pattern{'\\', group_prefix(groups.first)[0], '['};
    for (key_group group = groups.first; group < groups.end; ++group) {
        pattern += {'\\', group_prefix(group)[1]};
    }
    return pattern + "]*";
}

/// About 1 MiB at most, or one bucket of the hash. `after` goes in the same round trip.
inline hash_page read_page(job_keys& keys, const std::string& hash, const key_group_range& groups,
                           hash_cursor at, const commands& after) {
    constexpr std::size_t most_bytes = 1U << 20U;
    constexpr std::size_t most_fields = 2048;
    for (;;) {
        commands reads;
        reads.add({"HSCAN", hash, std::to_string(at.position), "MATCH", pattern_for(groups),
                   "COUNT", std::to_string(at.count)});
        reads.bytes += after.bytes;
        reads.count += after.count;
        hash_page page{keys.read_as_owner(std::move(reads)), {}, {}};
        const auto answer = keys.link.expect_items(page.replies[0], 2);
        const auto items = items_of(*answer[1]);
        std::size_t bytes = 0;
        for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
            const std::string_view field = text_of(*items[i]);
            bytes += field.size() + items[i + 1]->len;
            if (field.size() < 2 || !groups.contains(group_in(field))) continue;
            page.fields.emplace_back(field, text_of(*items[i + 1]));
        }
        const auto position = to_number<std::uint64_t>(text_of(*answer[0]));
        if (!position) keys.link.fail(errc::io_error, "gave a reply of the wrong shape");
        const std::size_t fitting = at.count * (most_bytes / 2) / (bytes + 1);
        page.next = {*position,
                     std::clamp<std::size_t>(fitting, 1, std::min(2 * at.count, most_fields))};
        if (bytes <= most_bytes || at.count == 1) return page;
        at.count = page.next.count;
    }
}

}  // namespace tidegate::detail::redis
