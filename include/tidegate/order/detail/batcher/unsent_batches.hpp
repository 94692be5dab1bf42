// The requests of a `batcher` that have not been sent: some full batches, and one that is filling.
//
// Only the batcher's executor, the *owner*, adds and sends requests. But any thread may have to
// fail them, when it destroys the batcher or finds the executor closed, so a lock guards them.
//
// While a flush is posted, the owner needs no lock for the batch that is filling. Another thread
// then only records its cause, and leaves the failing to the flush. The flush is sure to be run or
// dropped, and on an executor that `drops_serially` neither can overlap the owner's work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/order/batcher_options.hpp>

namespace tidegate::detail {

/// `Batch` is a task node and a `call_buffer`, with `fail_all(cause)`.
template <class Batch, bool DropsSerially>
class unsent_batches {
public:
    /// What the caller of add() has to do next.
    struct addition {
        std::exception_ptr refusal{};
        bool filled_batch = false;
        bool needs_flush = false;
    };

    explicit unsent_batches(const batcher_options& options) noexcept
        : max_batch_(options.max_batch), max_queued_(options.max_queued) {}

    /// Returns false, with nothing changed, if the request has to go through add().
    [[gnu::always_inline]] bool add_without_lock(auto& request, const auto& bind) {
        if (!DropsSerially || unlocked_room_ == 0) return false;
        filling_->add(request, bind);
        --unlocked_room_;
        return true;
    }

    /// `make_batch()` gives an empty batch. `may_flush` says that the back end has room.
    addition add(auto& request, const auto& bind, const auto& make_batch, bool may_flush) {
        const std::lock_guard guard(lock_);
        if (refusal_ || count() >= max_queued_) [[unlikely]] {
            return {.refusal = refusal_ ? refusal_ : overflow()};
        }
        if (!filling_) filling_.reset(make_batch());
        if (filling_->size() == filling_->capacity()) {
            filling_->reserve(std::min(max_batch_, 2 * filling_->size() + 1));
        }
        filling_->add(request, bind);
        if (filling_->size() == max_batch_) {
            in_full_ += max_batch_;
            full_.push(filling_.release());
            return {.filled_batch = true};
        }
        const bool needs_flush = may_flush && !std::exchange(has_flush_, true);
        if (DropsSerially && has_flush_) {
            const std::size_t most = std::min(max_batch_ - 1, filling_->capacity());
            unlocked_room_ = std::min(most - filling_->size(), max_queued_ - count());
        }
        return {.needs_flush = needs_flush};
    }

    /// Returns true if the caller has to post a flush.
    bool claim_flush() noexcept {
        const std::lock_guard guard(lock_);
        return count() != 0 && !std::exchange(has_flush_, true);
    }

    /// The flush is being run or dropped. Does the failing that another thread has left to it.
    void end_flush() noexcept {
        std::unique_lock guard(lock_);
        has_flush_ = false;
        lock_again();
        if (cancellation_) fail_all(guard);
    }

    /// The next batch to send, or null.
    Batch* take(bool partial_too) noexcept {
        const std::lock_guard guard(lock_);
        if (cancellation_) return nullptr;
        if (!full_.empty()) {
            in_full_ -= max_batch_;
            return static_cast<Batch*>(full_.pop());
        }
        if (!partial_too || count() == 0) return nullptr;
        lock_again();
        return filling_.release();
    }

    [[nodiscard]] std::size_t size() noexcept {
        const std::lock_guard guard(lock_);
        return count();
    }

    void close() noexcept {
        const std::lock_guard guard(lock_);
        lock_again();
        if (!refusal_) refusal_ = stock_failure<errc::closed>();
    }

    /// Fails every request, now and later. Any thread.
    void cancel(const std::exception_ptr& cause, bool on_owner) noexcept {
        std::unique_lock guard(lock_);
        if (!refusal_) refusal_ = cause;
        if (!cancellation_) cancellation_ = cause;
        if (DropsSerially && has_flush_) {
            if (!on_owner) return;
            lock_again();
        }
        fail_all(guard);
    }

private:
    [[nodiscard]] std::size_t count() const noexcept {
        return in_full_ + (filling_ ? filling_->size() : 0);
    }

    void lock_again() noexcept {
        if constexpr (DropsSerially) unlocked_room_ = 0;
    }

    void fail_all(std::unique_lock<spin_lock>& guard) noexcept {
        task_queue failed = std::move(full_);
        if (filling_) failed.push(filling_.release());
        in_full_ = 0;
        const std::exception_ptr cause = cancellation_;
        guard.unlock();
        while (task_node* each = failed.pop()) {
            std::unique_ptr<Batch>(static_cast<Batch*>(each))->fail_all(cause);
        }
    }

    [[nodiscard, gnu::noinline]] std::exception_ptr overflow() const {
        return make_failure(errc::queue_full,
                            std::to_string(count()) +
                                " requests wait for the batcher's back end, which is max_queued");
    }

    const std::size_t max_batch_;
    const std::size_t max_queued_;
    std::size_t unlocked_room_ = 0;  // the owner's alone, and 0 unless a flush is posted

    spin_lock lock_;
    bool has_flush_ = false;
    std::unique_ptr<Batch> filling_;
    task_queue full_;
    std::size_t in_full_ = 0;
    std::exception_ptr refusal_;       // why new requests fail
    std::exception_ptr cancellation_;  // why accepted ones do
};

}  // namespace tidegate::detail
