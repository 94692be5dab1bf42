// Whoever waits for one call of a batch: a future, or a coroutine that is suspended in the batch.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// A call has one of these for its back end to fill, and a suspended coroutine has one in its
/// frame. `failure` counts only if there is no value.
template <payload Response>
struct answer_slot {
    std::exception_ptr failure;
    std::optional<stored_t<Response>> value;
};

/// Once it is a caller, exactly one of answer() and fail() must be called.
template <payload Response>
class batch_caller {
    using state = future_state<Response, default_future_policy>;

public:
    batch_caller() = default;
    batch_caller(batch_caller&&) noexcept = default;
    batch_caller& operator=(batch_caller&&) noexcept = default;
    ~batch_caller() = default;

    // One of these two makes it a caller.

    future<Response> open_future() {
        auto* const opened = new state;
        target_ = opened;
        host_ = nullptr;
        return future_access::adopt<future<Response>>(opened);
    }

    void wait_in(answer_slot<Response>& slot, continuation& host) noexcept {
        target_ = &slot;
        host_ = &host;
    }

    /// From a task of `running`, in which the caller goes on if that is its executor too.
    [[gnu::always_inline]] void answer(stored_t<Response>&& value, executor_ref running) noexcept {
        continuation* due = host_;
        if (due == nullptr) {
            state& target = promised();
            target.store_outcome_of([&] { return static_cast<Response>(std::move(value)); });
            due = target.publish();
        } else {
            try {
                slot().value.emplace(std::move(value));
            } catch (...) {
                slot().failure = std::current_exception();
            }
        }
        resume_chain_in(running, due);
    }

    [[gnu::noinline]] void fail(std::exception_ptr cause, executor_ref running) noexcept {
        resume_chain_in(running, store(std::move(cause)));
    }

    /// Any thread. A coroutine is posted to its executor.
    [[gnu::noinline]] void fail(std::exception_ptr cause) noexcept {
        resume_chain(store(std::move(cause)));
    }

    // Hints for a run of answers: first where one goes, and a little later who waits for a future.

    [[gnu::always_inline]] void prefetch() const noexcept {
        if (host_ == nullptr) return prefetch_line(reinterpret_cast<std::uintptr_t>(target_));
        prefetch_around(target_);
        prefetch_line<-88>(reinterpret_cast<std::uintptr_t>(host_));  // a job begins here
        prefetch_node(host_);
    }

    [[gnu::always_inline]] void prefetch_consumer() const noexcept {
        if (host_ == nullptr) promised().prefetch_consumer();
    }

private:
    [[nodiscard]] state& promised() const noexcept { return *static_cast<state*>(target_); }
    [[nodiscard]] auto& slot() const noexcept {
        return *static_cast<answer_slot<Response>*>(target_);
    }

    /// Returns the continuation that is due, if any.
    continuation* store(std::exception_ptr&& cause) noexcept {
        if (host_ != nullptr) {
            slot().failure = std::move(cause);
            return host_;
        }
        promised().store_failure(std::move(cause));
        return promised().publish();
    }

    void* target_ = nullptr;        // the coroutine's slot, or the future's state
    continuation* host_ = nullptr;  // null for a future
};

}  // namespace tidegate::detail
