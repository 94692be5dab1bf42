// Saved state must be resumable by any number of subtasks. So keys are hashed into a fixed number
// of groups, state is saved by group, and each subtask gets a range of whole groups.
//
//     const tidegate::key_group group = tidegate::key_group_of("apples");
//     const std::size_t subtask = tidegate::subtask_of(group, 4);  // of 4 subtasks
//     assert(tidegate::key_groups_of(subtask, 4).contains(group));
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include <tidegate/core/error.hpp>
#include <tidegate/files/checksum.hpp>

namespace tidegate {

using key_group = std::uint32_t;

/// A job's number of groups is the most subtasks that it can ever have.
inline constexpr std::size_t default_key_groups = 128;
inline constexpr std::size_t max_key_groups = 32768;

/// The groups from `first` up to, and without, `end`, of a job that has `total`.
struct key_group_range {
    key_group first = 0;
    key_group end = default_key_groups;
    key_group total = default_key_groups;

    [[nodiscard]] constexpr std::size_t size() const noexcept { return end - first; }
    [[nodiscard]] constexpr bool contains(key_group group) const noexcept {
        return first <= group && group < end;
    }
    [[nodiscard]] constexpr bool overlaps(const key_group_range& other) const noexcept {
        return first < other.end && other.first < end;
    }

    static auto fields(auto& self) { return std::tie(self.first, self.end, self.total); }
    friend bool operator==(const key_group_range&, const key_group_range&) = default;
};

namespace detail {

[[noreturn, gnu::cold]] inline void refuse_key_groups(std::size_t subtasks, std::size_t total) {
    raise(errc::invalid_argument,
          "a job needs 1 to " + std::to_string(max_key_groups) +
              " key groups, and from 1 subtask to one for each group; this has " +
              std::to_string(total) + " key groups and " + std::to_string(subtasks) + " subtasks");
}

inline void check_key_groups(std::size_t subtasks, std::size_t total) {
    if (subtasks == 0 || subtasks > total || total > max_key_groups) [[unlikely]] {
        refuse_key_groups(subtasks, total);
    }
}

/// For a hash table of keys. It leaves out the low bits, which may be the same throughout a group.
inline std::size_t table_hash(std::string_view encoded_key) noexcept {
    return XXH3_64bits(encoded_key.data(), encoded_key.size()) >> 16U;
}

inline std::string to_text(const key_group_range& groups) {
    return "key groups [" + std::to_string(groups.first) + ", " + std::to_string(groups.end) +
           ") of " + std::to_string(groups.total);
}

}  // namespace detail

/// The group of a key as its codec encodes it. This is part of the stored formats: it is the same
/// on every machine and in every release.
inline key_group key_group_of(std::string_view encoded_key,
                              std::size_t total = default_key_groups) {
    detail::check_key_groups(1, total);
    return static_cast<key_group>(XXH3_64bits(encoded_key.data(), encoded_key.size()) % total);
}

/// The groups of one of `subtasks` subtasks. The sizes of their ranges differ by at most one.
inline key_group_range key_groups_of(std::size_t subtask, std::size_t subtasks,
                                     std::size_t total = default_key_groups) {
    detail::check_key_groups(subtasks, total);
    if (subtask >= subtasks) {
        detail::raise(errc::invalid_argument, "there is no subtask " + std::to_string(subtask) +
                                                  " among " + std::to_string(subtasks));
    }
    const auto start = [&](std::size_t index) {
        return static_cast<key_group>((index * total + subtasks - 1) / subtasks);
    };
    return {start(subtask), start(subtask + 1), static_cast<key_group>(total)};
}

/// The subtask whose range has `group`.
inline std::size_t subtask_of(key_group group, std::size_t subtasks,
                              std::size_t total = default_key_groups) {
    detail::check_key_groups(subtasks, total);
    if (group >= total) {
        detail::raise(errc::invalid_argument, "there is no key group " + std::to_string(group) +
                                                  " among " + std::to_string(total));
    }
    return group * subtasks / total;
}

}  // namespace tidegate
