// The operations whose order is stronger than any model needs, and why.
//
// Each is then weakened from the order that is enough, and that must fail like any other.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

namespace model {

struct spare_order {
    std::string_view file;
    std::string_view operation;  ///< "implicit" marks `++`, `=` and conversions in the whole file.
    std::string_view in_line;    ///< Part of the source line.
    std::memory_order enough;
};

inline constexpr auto spare_orders = [] {
    using enum std::memory_order;
    return std::to_array<spare_order>({
        // Plain publication, written with the default order.
        {"clock.hpp", "implicit fetch_add", "", release},
        {"clock.hpp", "load", "ticks", acquire},
        {"inbox.hpp", "implicit fetch_add", "", release},
        {"shared_result.hpp", "implicit store", "", release},
        {"shared_result.hpp", "implicit load", "", acquire},
        {"queue/gate.hpp", "load", "word_", acquire},

        // The queue's mutex orders `consumer_`, and with the seal also a subtask's urgent count.
        {"queue/shared_state.hpp", "implicit load", "", relaxed},
        {"queue/subtask_state.hpp", "implicit fetch_add", "", relaxed},
        {"queue/subtask_state.hpp", "implicit fetch_sub", "", relaxed},
        {"queue/subtask_state.hpp", "implicit load", "", relaxed},

        // A first look, which an exchange then confirms.
        {"queue/subtask_state.hpp", "load", "seen = abandoned_", relaxed},
        {"epoch_core.hpp", "load", "unnoticed_drop_.exchange", relaxed},

        // Room is published one way. The other way, the mutex does it.
        {"queue/room.hpp", "exchange", "(true", acquire},
        {"queue/room.hpp", "exchange", "(false", release},

        // Whatever brought the handle to a thread has also shown it the owner of that generation.
        {"inbox.hpp", "load", "== handle", relaxed},
        {"inbox.hpp", "load", "<= handle + 1", relaxed},

        // These ARE needed, but Relacy cannot show it. It keeps the stores to one atomic, and all
        // sequentially consistent operations, in the order that they ran.
        {"epoch_core.hpp", "store", "fast_path_.store(nullptr)", relaxed},
        {"epoch_core.hpp", "store", "fast_path_.store(current_thread())", relaxed},
        {"epoch_core.hpp", "exchange", "unnoticed_drop_", relaxed},
    });
}();

}  // namespace model
