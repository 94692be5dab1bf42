// A coroutine and the coroutines that it has called, and the loop that resumes them.
//
// Symmetric transfer would need no loop, but g++ makes it a tail call only when optimising, and a
// million awaits would overflow the stack of a debug build.
#pragma once

#include <utility>

#include <tidegate/future/lazy.hpp>

namespace tidegate::detail {

/// Part of a `coroutine_host`. After begin(), the host must advance the chain to its end, or
/// abandon it. A coroutine that finishes frees its own frame.
template <payload T>
class coroutine_chain {
public:
    void begin(coroutine_host& host, lazy<T> body) {
        orders_.host = &host;
        orders_.awaiter = nullptr;
        orders_.direct_calls = 0;
        body.take().release()->enter(orders_, nullptr, outcome);
    }

    /// Returns true if the outermost coroutine has finished. Otherwise the chain waits, and another
    /// thread may have resumed or freed the host already.
    [[gnu::always_inline]] bool advance() noexcept {
        do {
            orders_.next->handle.resume();
            void* const awaiter = std::exchange(orders_.awaiter, nullptr);
            if (awaiter == &orders_) return false;
            if (awaiter != nullptr && orders_.wait(awaiter, *orders_.host)) return false;
        } while (orders_.next != nullptr);
        return true;
    }

    /// Destroys the coroutines where they wait, from the inside out.
    void abandon() noexcept {
        for (coroutine_frame* inner = orders_.next; inner != nullptr;) {
            std::exchange(inner, inner->caller)->handle.destroy();
        }
    }

    coroutine_outcome<T> outcome;

private:
    chain_orders orders_;  // set by begin()
};

}  // namespace tidegate::detail
