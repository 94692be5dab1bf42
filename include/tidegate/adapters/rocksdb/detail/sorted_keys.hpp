// RocksDB reads and writes keys much faster in its own order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/detail/state/batch_keys.hpp>

namespace tidegate::detail::rocks {

/// The keys of a batch as the database has them, each after its group, in one buffer.
class sorted_keys {
public:
    struct entry {
        std::string_view name;
        batch_keys::use* use;
    };

    explicit sorted_keys(std::span<batch_keys::use> uses) {
        std::size_t size = 0;
        for (const batch_keys::use& each : uses) size += 2 + each.first->key.size();
        names_.reserve(size);
        entries_.reserve(uses.size());
        for (batch_keys::use& each : uses) {
            const std::size_t start = names_.size();
            names_.append(group_prefix(each.first->group)).append(each.first->key);
            entries_.push_back({std::string_view(names_).substr(start), &each});
        }
        std::ranges::sort(entries_, {}, &entry::name);
    }
    sorted_keys(const sorted_keys&) = delete;
    sorted_keys& operator=(const sorted_keys&) = delete;

    [[nodiscard]] std::span<const entry> entries() const noexcept { return entries_; }

private:
    std::string names_;
    std::vector<entry> entries_;
};

}  // namespace tidegate::detail::rocks
