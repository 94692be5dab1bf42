// A continuation on the wrong executor is a data race that a test may never show. Confined state
// belongs to one thread or serial executor, and throws when any other touches it.
//
//     tidegate::confined<std::vector<int>> rows;  // belongs to this thread
//     rows->push_back(1);
//     auto refused = tidegate::async(pool.get_executor(), [&] { rows->clear(); });  // wrong_thread
#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/thread_owner.hpp>

namespace tidegate {
namespace detail {

/// Never 0. Unlike a `thread_id`, it is not given to another thread when this one has ended.
TIDEGATE_PROCESS_WIDE inline std::uint64_t thread_number() noexcept {
    static constinit std::atomic<std::uint64_t> threads{0};  // publishes nothing else
    static constinit thread_local std::uint64_t own = 0;
    if (own == 0) own = threads.fetch_add(1, std::memory_order_relaxed) + 1;
    return own;
}

}  // namespace detail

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
        if (!self.owner_.running_in_this_thread() ||
            (self.thread_ != 0 && self.thread_ != detail::thread_number())) {
            detail::raise(errc::wrong_thread,
                          "confined state was touched away from its owner; hop there first with "
                          "then(owner_executor, f)");
        }
        return self.value_;
    }

    /// 0 if the owner is not the calling thread, or is no thread at all.
    [[nodiscard]] std::uint64_t number_of_owner() const noexcept {
        if constexpr (std::same_as<Owner, thread_owner>) {
            if (owner_.running_in_this_thread()) return detail::thread_number();
        }
        return 0;
    }

    Owner owner_{};
    std::uint64_t thread_ = number_of_owner();
    T value_{};
};

}  // namespace tidegate
