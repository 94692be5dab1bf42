// A channel-state file that several subtasks' handles point into, and who still needs it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <set>
#include <utility>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate::detail {

/// Each member with data in the file has one share. Shares are counted by member, so that copies of
/// a state, or a second discard, cannot give up a peer's. Any thread may call it.
template <class Use = on_use>
class shared_file {
public:
    shared_file(any_file_system files, whole_file where, std::uint64_t label, std::uint64_t shares)
        : files_(std::move(files)), where_(std::move(where)), label_(label), shares_(shares) {}

    [[nodiscard]] const any_file_system& files() const noexcept { return files_; }
    [[nodiscard]] const whole_file& where() const noexcept { return where_; }

    /// The random number in the file's first frame, which tells it from any other file.
    [[nodiscard]] std::uint64_t label() const noexcept { return label_; }

    [[nodiscard]] std::uint64_t shares_left() const {
        const std::lock_guard lock(mutex_);
        return shares_ - std::min<std::uint64_t>(shares_, discarded_.size());
    }

    [[nodiscard]] bool is_held_by(std::uint64_t member) const {
        const std::lock_guard lock(mutex_);
        return !discarded_.contains(member);
    }

    /// States that were stored at different times disagree, and the highest count loses no data.
    void expect_shares(std::uint64_t shares) {
        const std::lock_guard lock(mutex_);
        shares_ = std::max(shares_, shares);
    }

    void discard(std::uint64_t member) {
        {
            const std::lock_guard lock(mutex_);
            discarded_.insert(member);
            if (discarded_.size() < shares_) return;
        }
        files_.remove(where_.path);
    }

private:
    any_file_system files_;
    whole_file where_;
    std::uint64_t label_;
    mutable std::mutex mutex_;
    std::uint64_t shares_;
    deferred<std::set<std::uint64_t>, Use> discarded_;
};

}  // namespace tidegate::detail
