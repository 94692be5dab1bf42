// Counts the nested inline work on a thread, and defers the work that would overflow its stack.
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

inline constexpr unsigned max_inline_depth = 32;

struct inline_stack {
    unsigned depth = 0;
    bool ends_task = false;  // the outermost inline work is the last thing that its task does
    task_queue deferred;     // work that came too deep, for the outermost frame to run
};

TIDEGATE_PROCESS_WIDE inline constinit thread_local inline_stack inline_frames{};

/// Whether the caller is inside a task or an inline continuation, and so may not wait.
inline bool in_task() noexcept { return task_depth != 0 || inline_frames.depth != 0; }

/// Whether the caller is a continuation that a task resumes as its last step, with none of the
/// user's code on the stack.
inline bool is_at_end_of_task() noexcept {
    return inline_frames.ends_task && inline_frames.depth == 1 && task_depth == 1;
}

[[gnu::noinline]] inline void run_deferred() noexcept {
    while (task_node* node = inline_frames.deferred.pop()) node->run();
}

template <std::invocable Work>
[[gnu::noinline]] void defer(Work work) noexcept {
    inline_frames.deferred.push(task(std::move(work)).release());
}

/// Calls `work`, which does not throw: now, or from the outermost frame if this one is too deep.
template <std::invocable Work>
[[gnu::always_inline]] inline void run_inline(Work work) noexcept {
    if (inline_frames.depth >= max_inline_depth) [[unlikely]] {
        return defer(std::move(work));
    }
    ++inline_frames.depth;
    work();
    if (!inline_frames.deferred.empty() && inline_frames.depth == 1) run_deferred();
    --inline_frames.depth;
}

}  // namespace tidegate::detail
