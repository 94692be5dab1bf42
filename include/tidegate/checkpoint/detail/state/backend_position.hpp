// Makes every state back end refuse the same mistakes.
#pragma once

#include <cstddef>
#include <exception>
#include <string>

#include <tidegate/checkpoint/state_backend.hpp>

namespace tidegate::detail {

/// A back end's key groups, its latest checkpoint, and whether it may be used. Only the thread that
/// serves the back end's calls touches it.
class backend_position {
public:
    [[nodiscard]] const key_group_range& groups() const noexcept { return groups_; }

    /// The checkpoint that was last restored or snapshot.
    [[nodiscard]] checkpoint_id latest() const noexcept { return latest_; }

    void restored(checkpoint_id id, const key_group_range& groups) noexcept {
        groups_ = groups;
        latest_ = id;
        restored_ = true;
        failure_ = nullptr;
    }

    /// Runs a change to the contents. If that throws, they are in doubt until the next restore.
    decltype(auto) change(auto&& work) {
        check_usable();
        try {
            return work();
        } catch (...) {
            failure_ = std::current_exception();
            throw;
        }
    }

    void check(const state_access& access) const {
        check(access.group,
              access.key.size() + (access.writes && access.value ? access.value->size() : 0));
    }

    /// For a key and a value that have `size` bytes together.
    void check(key_group group, std::size_t size) const {
        if (!groups_.contains(group) || size > max_state_entry) [[unlikely]] {
            refuse(group, size);
        }
    }

    void begin_snapshot(checkpoint_id id) {
        check_usable();
        if (id <= latest_) {
            raise(errc::protocol_error, "a snapshot for checkpoint " + std::to_string(id) +
                                            " cannot follow checkpoint " + std::to_string(latest_));
        }
        latest_ = id;
    }

    [[noreturn, gnu::cold]] static void refuse_unrestored() {
        raise(errc::protocol_error,
              "a state back end is used only after restore() has succeeded; to start empty, "
              "restore checkpoint 0");
    }

private:
    void check_usable() const {
        if (failure_) rethrow(failure_);
        if (!restored_) refuse_unrestored();
    }

    [[noreturn, gnu::cold]] void refuse(key_group group, std::size_t size) const {
        if (!groups_.contains(group)) {
            raise(errc::invalid_argument, "a key of group " + std::to_string(group) +
                                              " came to the subtask that has " + to_text(groups_));
        }
        raise(errc::invalid_argument, "a key and its value may have 256 MiB, and these have " +
                                          std::to_string(size) + " bytes");
    }

    key_group_range groups_;
    checkpoint_id latest_ = 0;
    bool restored_ = false;
    std::exception_ptr failure_;
};

}  // namespace tidegate::detail
