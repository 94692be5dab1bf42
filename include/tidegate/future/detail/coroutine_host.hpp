// What a suspended `lazy` and whoever runs it know of each other.
#pragma once

#include <tidegate/future/detail/state.hpp>

namespace tidegate::detail {

class coroutine_frame;
struct lent_executor;  // defined by the Asio adapter

/// Runs a chain of coroutines on an executor, and is the continuation of whatever they await.
class coroutine_host : public continuation {
public:
    /// Puts its executor in `into`, if that is one of Asio's.
    virtual void lend_executor(lent_executor& into) const = 0;

protected:
    ~coroutine_host() = default;

    static void lend(const auto& place, lent_executor& into) {
        if constexpr (requires { place.lend_to(into); }) place.lend_to(into);
    }
};

/// What a coroutine leaves for its host when it suspends.
struct chain_orders {
    /// The host will call `self.wait(host)` once every coroutine of the chain has suspended, so
    /// that no other thread can resume one too early. That returns false if the result is there
    /// already.
    template <class Awaiter>
    void wait_for(Awaiter& self) noexcept {
        awaiter = &self;
        wait = [](void* erased, coroutine_host& waiting) noexcept {
            return static_cast<Awaiter*>(erased)->wait(waiting);
        };
    }

    /// For an awaiter that has begun to wait itself, as only a later task can end its wait.
    void note_waiting() noexcept { awaiter = this; }

    coroutine_host* host;
    coroutine_frame* next;  // the innermost; null once the outermost has finished
    void* awaiter;
    bool (*wait)(void* awaiter, coroutine_host& host) noexcept;
    unsigned direct_calls;  // coroutines on the stack above the one that the host resumed
};

/// Specialised beside each type, other than futures and coroutines, that a `lazy` may await. It is
/// made from that object and the `chain_orders`.
template <class Awaited>
class awaiter_of;

template <class Awaited>
concept has_awaiter = requires { sizeof(awaiter_of<Awaited>); };

}  // namespace tidegate::detail
