// What `batcher::call` returns, and how a `lazy` waits for it.
#pragma once

#include <coroutine>
#include <exception>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/future/detail/coroutine_host.hpp>
#include <tidegate/order/detail/batcher/caller.hpp>

namespace tidegate::detail {

/// Whether the compiler can be trusted with a temporary `T` in a statement with a `co_await`.
template <class T>
inline constexpr bool survives_co_await =
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
    !std::is_aggregate_v<T> || std::is_trivially_destructible_v<T>;
#else
    true;
#endif

/// A request that has not been made yet. `Core` is the `batcher_core`.
template <class Core>
class [[nodiscard]] awaited_call {
    using request_type = typename Core::request_type;

public:
    // By value, so that g++ copies a small aggregate by its members. One wide load of members that
    // were just stored would stall.
    awaited_call(Core& core, request_type request) : core_(&core), request_(std::move(request)) {}

    // It does not move, so it can hardly outlive its batcher.
    awaited_call(const awaited_call&) = delete;
    awaited_call& operator=(const awaited_call&) = delete;
    ~awaited_call() = default;

private:
    friend awaiter_of<awaited_call>;

    Core* core_;  // null once it has been awaited
    request_type request_;
};

template <class Core>
class awaiter_of<awaited_call<Core>> : public std::suspend_always {
    using response = typename Core::response_type;

public:
    [[gnu::always_inline]] awaiter_of(awaited_call<Core>& call, chain_orders& /*orders*/)
        : call_(call) {
        if (call.core_ == nullptr) raise(errc::no_state, "this call was awaited already");
        call.core_->enter();
    }
    awaiter_of(awaiter_of&&) noexcept(std::is_nothrow_move_constructible_v<stored_t<response>>) =
        default;

    // A failure is still here only if a closed executor dropped the coroutine.
    [[gnu::always_inline]] ~awaiter_of() {
        if (slot_.failure) [[unlikely]] {
            report_lost_failure();
        }
    }

    template <class Frame>
    [[gnu::always_inline]] void await_suspend(std::coroutine_handle<Frame> self) {
        chain_orders& orders = *self.promise().orders;
        if (!call_.core_->add_quickly(call_.request_, binder(*orders.host))) [[unlikely]] {
            return orders.wait_for(*this);
        }
        call_.core_ = nullptr;
        orders.note_waiting();
    }

    /// The slow way may fail the call, and so resume or destroy the coroutine, before it returns.
    bool wait(coroutine_host& host) noexcept {
        try {
            std::exception_ptr refusal =
                std::exchange(call_.core_, nullptr)->add_slowly(call_.request_, binder(host));
            if (!refusal) return true;
            slot_.failure = std::move(refusal);
        } catch (...) {
            slot_.failure = std::current_exception();
        }
        return false;
    }

    response await_resume() {
        if (slot_.failure) [[unlikely]] {
            throw_failure();
        }
        if constexpr (!std::is_void_v<response>) return std::move(*slot_.value);
    }

private:
    auto binder(coroutine_host& host) noexcept {
        return [this, &host](auto& caller) noexcept { caller.wait_in(slot_, host); };
    }

    [[noreturn, gnu::cold, gnu::noinline]] void throw_failure() {
        std::rethrow_exception(std::exchange(slot_.failure, nullptr));
    }

    [[gnu::cold, gnu::noinline]] void report_lost_failure() const noexcept {
        if (slot_.failure != stock_failure<errc::executor_closed>()) report_unread(slot_.failure);
    }

    awaited_call<Core>& call_;
    answer_slot<response> slot_;
};

}  // namespace tidegate::detail
