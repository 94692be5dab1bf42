// A short continuation that shares no state is not worth a trip through a queue. This executor runs
// work on the calling thread, without letting nested work overflow the stack.
//
//     auto length = std::move(page).then(tidegate::inline_executor{},
//                                        [](const std::string& text) { return text.size(); });
#pragma once

#include <tidegate/executor/detail/inline_stack.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {

/// Runs a task inside `execute`. As the executor of a continuation, that means on whichever thread
/// completes the future, or attaches to a ready one: keep it for short work that shares no state.
///
/// Work nested more than 32 deep runs later, but before the outermost `execute` returns.
struct inline_executor {
    static void execute(task work) {
        detail::run_inline([node = work.release()] { node->run(); });
    }

    friend bool operator==(inline_executor, inline_executor) = default;
};

}  // namespace tidegate
