// Runs an action when a scope ends, by an exception or not.
#pragma once

#include <concepts>
#include <utility>

namespace tidegate::detail {

template <std::invocable Action>
class at_scope_end {
public:
    explicit at_scope_end(Action action) noexcept : action_(std::move(action)) {}
    at_scope_end(const at_scope_end&) = delete;
    at_scope_end& operator=(const at_scope_end&) = delete;
    ~at_scope_end() { action_(); }

private:
    Action action_;
};

}  // namespace tidegate::detail
