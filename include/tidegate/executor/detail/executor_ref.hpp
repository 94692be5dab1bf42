// Lets code that does not know an executor's type ask whether that executor is its own.
#pragma once

#include <concepts>

namespace tidegate::detail {

class executor_ref {
public:
    template <class Executor>
    explicit executor_ref(const Executor* place) noexcept : type_(&tag<Executor>), place_(place) {}

    /// May be false for the same executor, if it has no `==` or another shared library made this.
    template <class Executor>
    [[nodiscard]] bool is(const Executor& place) const noexcept {
        if constexpr (std::equality_comparable<Executor>) {
            return type_ == &tag<Executor> && *static_cast<const Executor*>(place_) == place;
        } else {
            return false;
        }
    }

private:
    template <class Executor>
    static inline constinit char tag = 0;  // not const, so that no linker merges two

    const char* type_;
    const void* place_;
};

}  // namespace tidegate::detail
