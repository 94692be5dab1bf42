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
        add_references(1);
        return ref(static_cast<Derived*>(this));
    }

protected:
    /// `count` may wrap around and so lower the count, but not to zero.
    void add_references(std::size_t count) noexcept {
        references_.fetch_add(count, std::memory_order_relaxed);
    }

private:
    std::atomic<std::size_t> references_{1};
};

}  // namespace tidegate::detail
