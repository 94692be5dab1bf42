// A hidden directory for what s5cmd reads, prints and downloads.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/local/fingerprint_cache.hpp>
#include <tidegate/files/detail/local/scratch_directory.hpp>
#include <tidegate/files/detail/local/temporary_name.hpp>

namespace tidegate::detail::s5cmd {

/// A `scratch_kind`. The directory may be beside a user's files on a network file system, so it is
/// named as a temporary file is, and is abandoned by the same rule.
struct hidden_scratch {
    static constexpr std::string_view contents{};

    static std::string new_name(const struct stat& parent) {
        return make_temporary_name(lock_mark(parent));
    }
    static std::string name_without_lock() { return make_temporary_name(); }
    static bool is_name(std::string_view name) noexcept { return is_temporary_name(name); }
    static bool free_lock_proves_death(std::string_view name, const struct stat& found,
                                       const struct stat& parent) {
        return has_lock_mark(name, parent) || is_a_day_old(found);
    }

    /// Once in each process: looking through a large directory would cost more than a batch.
    static bool should_search(const std::string& parent) {
        static constinit fingerprint_cache searched;
        const std::uint64_t visit = fingerprint(::getpid(), std::hash<std::string>()(parent));
        if (searched.contains(visit)) return false;
        searched.insert(visit);
        return true;
    }
};

using private_directory = scratch_directory<hidden_scratch>;

}  // namespace tidegate::detail::s5cmd
