// Reaches the depth at which `inline_executor` puts work off.
#pragma once

#include <functional>

#include <tidegate/executor/inline_executor.hpp>

namespace test {

inline void at_inline_limit(const std::function<void()>& work,
                            unsigned levels = tidegate::detail::max_inline_depth) {
    if (levels == 0) return work();
    tidegate::inline_executor::execute([&] { at_inline_limit(work, levels - 1); });
}

}  // namespace test
