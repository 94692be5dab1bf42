// The tasks of one key: the one that holds the key, and those that wait for the key in order.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tidegate::detail {

/// The place that a task would have if tasks ran one at a time and deriving were a function call.
struct task_rank {
    std::uint64_t record = 0;     // the number of the submission that it stems from
    std::uint32_t ancestors = 0;  // 0 for a submitted task

    /// Equal ranks go in order of arrival.
    [[nodiscard]] bool goes_before(const task_rank& other) const noexcept {
        return record != other.record ? record < other.record : ancestors > other.ancestors;
    }
};

/// `Job` is a task node with a `rank`. Its `next` link is free for use until it starts.
template <class Job>
class key_queue {
public:
    /// How many jobs hold the key or wait for it.
    [[nodiscard]] std::size_t depth() const noexcept { return depth_; }
    [[nodiscard]] std::uint64_t holder_record() const noexcept { return holder_record_; }

    /// The job that gets the key next, or null.
    [[nodiscard]] const Job* first_waiting() const noexcept { return first_; }

    /// Returns true if the key was free, so that `job` now holds it.
    [[gnu::always_inline]] bool join(Job& job) noexcept {
        if (depth_++ == 0) {
            holder_record_ = job.rank.record;
            return true;
        }
        wait_in_line(job);
        return false;
    }

    /// Makes `job` one more holder, of a key for which no job ever waits.
    void join_as_holder(const Job& job) noexcept {
        if (depth_++ == 0) holder_record_ = job.rank.record;
    }

    /// The holder is done. Returns the new holder, if any.
    Job* pass_on() noexcept {
        --depth_;
        Job* successor = first_;
        if (successor == nullptr) return nullptr;
        first_ = after(successor);
        if (successor == last_) last_ = nullptr;
        if (successor == hint_) hint_ = nullptr;
        holder_record_ = successor->rank.record;
        return successor;
    }

    /// `holder` is about to start. If a job that ranks before `holder` has arrived since `holder`
    /// was given the key, that job takes the key over. Returns the job to start.
    Job& first_to_start(Job& holder) noexcept {
        const auto outranks_holder = [&](const Job* job) {
            return job != nullptr && job->rank.goes_before(holder.rank);
        };
        if (!outranks_holder(first_)) return holder;
        Job* before = first_;
        while (outranks_holder(after(before))) before = after(before);
        link_after(before, holder);
        ++depth_;
        return *pass_on();
    }

    /// Takes out the waiting jobs for which `take` returns true.
    template <std::predicate<Job&> Take>
    void remove_waiting(Take take) noexcept {
        Job* rest = std::exchange(first_, nullptr);
        last_ = hint_ = nullptr;
        while (rest != nullptr) {
            Job& job = *std::exchange(rest, after(rest));
            if (take(job)) {
                --depth_;
            } else {
                link_after(last_, job);
            }
        }
    }

private:
    void wait_in_line(Job& job) noexcept {
        if (last_ == nullptr || !job.rank.goes_before(last_->rank)) return link_after(last_, job);
        // Tasks derived from one parent arrive one after another, so the search starts from the
        // last task that was inserted out of turn.
        Job* before = hint_ != nullptr && !job.rank.goes_before(hint_->rank) ? hint_ : nullptr;
        while (!job.rank.goes_before(after(before)->rank)) before = after(before);
        link_after(before, job);
        hint_ = &job;
    }

    // A null `before` means the front.
    Job* after(Job* before) const noexcept {
        return before != nullptr ? static_cast<Job*>(before->next) : first_;
    }

    void link_after(Job* before, Job& job) noexcept {
        job.next = after(before);
        if (before != nullptr) {
            before->next = &job;
        } else {
            first_ = &job;
        }
        if (before == last_) last_ = &job;
    }

    std::size_t depth_ = 0;
    std::uint64_t holder_record_ = 0;
    Job* first_ = nullptr;
    Job* last_ = nullptr;
    Job* hint_ = nullptr;
};

}  // namespace tidegate::detail
