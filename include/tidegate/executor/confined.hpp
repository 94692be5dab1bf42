// State that belongs to one thread or serial executor, and refuses everyone else.
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/thread_owner.hpp>

namespace tidegate {

/// A `T` whose every access checks the caller, in every build, and throws `errc::wrong_thread`
/// where there would have been a data race. The owner is the constructing thread unless one is
/// given: `mailbox.owner()`, or a serial executor such as a strand.
template <std::destructible T, state_owner Owner = thread_owner>
class confined {
public:
    confined() = default;
    explicit confined(T value) : value_(std::move(value)) {}

    template <class... Args>
        requires std::constructible_from<T, Args...>
    explicit confined(Owner owner, Args&&... args)
        : owner_(std::move(owner)), value_(std::forward<Args>(args)...) {}

    // A copy would read the value without the check.
    confined(const confined&) = delete;
    confined& operator=(const confined&) = delete;
    ~confined() = default;

    T& operator*() { return checked(*this); }
    const T& operator*() const { return checked(*this); }
    T* operator->() { return std::addressof(checked(*this)); }
    const T* operator->() const { return std::addressof(checked(*this)); }

private:
    static auto& checked(auto& self) {
        if (!self.owner_.running_in_this_thread()) {
            detail::raise(errc::wrong_thread,
                          "confined state was touched away from its owner; hop there first with "
                          "then(owner_executor, f)");
        }
        return self.value_;
    }

    Owner owner_{};
    T value_{};
};

}  // namespace tidegate
