// Whoever waits for one call of a batch: a future, or a coroutine that is suspended in the batch.
#pragma once

#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/detail/state_writer.hpp>

namespace tidegate::detail {

/// Where a suspended coroutine finds its answer. It lies in the coroutine's frame.
template <payload Response>
struct answer_slot {
    continuation* host = nullptr;
    std::exception_ptr failure;
    std::optional<stored_t<Response>> value;
};

template <payload Response>
class batch_caller {
public:
    // One of these two makes it a caller.
    future<Response> open_future() { return promised_.open(); }
    void wait_in(answer_slot<Response>& slot) noexcept { slot_ = &slot; }

    /// Returns the continuation that is due, if any.
    [[nodiscard, gnu::always_inline]] continuation* answer(result<Response>&& outcome) noexcept {
        if (slot_ == nullptr) return promised_.publish(std::move(outcome));
        if (!outcome) [[unlikely]] {
            slot_->failure = std::move(outcome).failure();
        } else if constexpr (!std::is_void_v<Response>) {
            try {
                slot_->value.emplace(std::move(outcome.value()));
            } catch (...) {
                slot_->failure = std::current_exception();
            }
        }
        return slot_->host;
    }

    /// Any thread. A coroutine is posted to its executor.
    [[gnu::noinline]] void fail(const std::exception_ptr& cause) noexcept {
        resume_chain(answer(result<Response>(cause)));
    }

    // Hints for a run of answers: first where one goes, and a little later who waits there.
    [[gnu::always_inline]] void prefetch() const noexcept {
        if (slot_ == nullptr) return promised_.prefetch();
        prefetch_around(slot_);
    }

    [[gnu::always_inline]] void prefetch_consumer() const noexcept {
        if (slot_ == nullptr) return promised_.prefetch_consumer();
        prefetch_node(slot_->host);
    }

private:
    state_writer<Response> promised_;
    answer_slot<Response>* slot_ = nullptr;
};

}  // namespace tidegate::detail
