// Moves a value out inside an assertion.
#pragma once

#include <concepts>
#include <utility>

namespace test {

/// Catch2's macros name their expression twice, so clang-tidy reads a std::move in one as a use
/// after the move.
template <std::move_constructible T>
T take(T& value) {
    return std::move(value);
}

}  // namespace test
