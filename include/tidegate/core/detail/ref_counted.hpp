// Shared ownership in one pointer, for state that outlives its handle while work is in flight.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace tidegate::detail {

/// `Derived` is made with `new`, and the first reference is adopted by a `ref`.
template <class Derived>
class ref_counted {
    struct release {
        void operator()(Derived* object) const noexcept {
            // Release publishes this holder's writes; acquire shows them to the thread that
            // deletes.
            if (object->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete object;
        }
    };

public:
    using ref = std::unique_ptr<Derived, release>;

    /// The caller must already be covered by a reference.
    [[nodiscard]] ref share() noexcept {
        references_.fetch_add(1, std::memory_order_relaxed);
        return ref(static_cast<Derived*>(this));
    }

private:
    std::atomic<std::size_t> references_{1};
};

}  // namespace tidegate::detail
