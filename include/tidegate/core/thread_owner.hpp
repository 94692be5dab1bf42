// State without a lock is safe only on the thread, or the serial executor, that owns it. An owner
// can tell whether the caller is that thread.
//
//     const tidegate::thread_owner owner;  // the calling thread
//     std::jthread other([&] { assert(!owner.running_in_this_thread()); });
#pragma once

#include <concepts>

#include <tidegate/core/detail/visibility.hpp>

namespace tidegate {
namespace detail {

/// Identifies a live thread. Unlike std::this_thread::get_id(), it costs no call.
using thread_id = const void*;

TIDEGATE_PROCESS_WIDE inline thread_id current_thread() noexcept {
#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
    return __builtin_thread_pointer();
#else
    static thread_local char anchor;
    return &anchor;
#endif
}

}  // namespace detail

/// Something that knows whether the calling code may touch the state it stands for.
template <class O>
concept state_owner = std::copy_constructible<O> && requires(const O& owner) {
    { owner.running_in_this_thread() } -> std::convertible_to<bool>;
};

/// The thread that constructed it. Once that has ended, a new thread may pass for it, as with
/// `std::thread::id`.
class thread_owner {
public:
    thread_owner() noexcept = default;
    explicit thread_owner(detail::thread_id thread) noexcept : thread_(thread) {}

    [[nodiscard]] bool running_in_this_thread() const noexcept {
        return thread_ == detail::current_thread();
    }

private:
    detail::thread_id thread_ = detail::current_thread();
};

}  // namespace tidegate
