// Says in one sentence what a running job is waiting for.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/flow/detail/engine/gauges.hpp>
#include <tidegate/flow/detail/engine/value_text.hpp>
#include <tidegate/flow/detail/status_words.hpp>

namespace tidegate::detail {

template <class = on_use>
class diagnosis {
public:
    explicit diagnosis(time_point now) noexcept : now_(now) {}

    /// Takes the parts in the order of the flow, with one reading for each split or subtask.
    void add(const part_status& part, const std::vector<part_reading>& readings,
             const std::string& key_shape = {}) {
        const std::string title = title_of(part.role, part.name);
        bool is_busy = false;
        for (const part_reading& each : readings) {
            if (each.oldest_call) {
                add_wait(title + " has held key " +
                             value_text<>::of(key_shape, each.oldest_call->encoded),
                         each.oldest_call->since);
            } else if (each.running_since && part.role != part_role::sink) {
                add_wait("a function after " + title + " has been running", *each.running_since);
            }
            if (each.fetching_since)
                add_wait(title + " has waited for its state back end", *each.fetching_since);
            is_busy = is_busy || each.time.current() == activity::busy;
            is_held_back_ = is_held_back_ || each.time.current() == activity::held_back;
        }
        if (part.role == part_role::source) return;
        backlog_ += part.backlog.value_or(0);
        if (is_busy && part.backlog > 0U) {
            slowest_ = title + " is the slowest part, and " + std::to_string(*part.backlog) +
                       " records wait for it";
        }
    }

    /// Something that has lasted since `since`. The longest is named, once that is noticeable.
    void add_wait(const std::string& what, time_point since) {
        if (now_ - since < noticeable || since >= since_) return;
        since_ = since;
        longest_ = what + " for " + time_in_words(now_ - since);
    }

    /// The split whose records would come next.
    void add_next_split(const std::string& title, time_point quiet_since) {
        if (now_ - quiet_since < noticeable) return;
        quiet_ = title + " has given nothing for " + time_in_words(now_ - quiet_since);
    }

    /// Empty if nothing has lasted long.
    [[nodiscard]] const std::string& longest_wait() const noexcept { return longest_; }

    [[nodiscard]] std::string sentence(bool is_output_full) const {
        if (!longest_.empty()) return longest_;
        if (is_output_full)
            return "the results have reached max_pending_output, and wait for a checkpoint";
        if (!slowest_.empty() && (is_held_back_ || !quiet_.empty())) return slowest_;
        if (quiet_.empty()) return "the job is keeping up with its sources";
        if (backlog_ == 0) return quiet_;
        return quiet_ + ", and " + std::to_string(backlog_) + " later records wait for it";
    }

private:
    static constexpr duration noticeable = std::chrono::seconds(1);

    const time_point now_;
    time_point since_ = time_point::max();
    std::string longest_;
    std::string slowest_;
    std::string quiet_;
    std::uint64_t backlog_ = 0;
    bool is_held_back_ = false;
};

}  // namespace tidegate::detail
