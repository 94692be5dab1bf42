// The requests that travel beside a subtask's ring: futures, and control requests if it is full.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail {

/// An `intrusive_queue` that owns its nodes and shows its front.
template <class Node>
class owning_queue {
public:
    owning_queue() noexcept = default;
    owning_queue(owning_queue&&) noexcept = default;
    ~owning_queue() { clear(); }

    void push(std::unique_ptr<Node> node) noexcept { rest_.push(node.release()); }

    /// Null if the queue is empty.
    [[nodiscard]] Node* front() noexcept {
        if (!front_) front_.reset(rest_.pop());
        return front_.get();
    }

    std::unique_ptr<Node> pop() noexcept { return front() ? std::move(front_) : nullptr; }

    void clear() noexcept {
        while (front() != nullptr) front_.reset();
    }

private:
    std::unique_ptr<Node> front_;
    intrusive_queue<Node> rest_;
};

/// A request that is queued beside the ring. This base class holds a control request.
template <class Request>
class side_entry : public pooled {
public:
    explicit side_entry(Request&& request) noexcept : request_(std::move(request)) {}
    virtual ~side_entry() = default;

    [[nodiscard]] virtual bool is_future() const noexcept { return false; }
    [[nodiscard]] virtual bool is_pending() const noexcept { return false; }

    /// Gives up on a future that is still pending.
    Request& request() {
        if (!request_) request_.emplace(make_request());
        return *request_;
    }

    side_entry* next = nullptr;
    std::size_t position = 0;  // how many requests went into the ring before it
    std::size_t serial = 0;    // how many side entries came before it

protected:
    side_entry() noexcept = default;

private:
    virtual Request make_request() { return std::move(*request_); }

    std::optional<Request> request_;
};

/// Receives a future's result. The future and its queue entry share the slot, so neither waits for
/// the other, and the last to release it destroys a result that was not taken.
template <payload T>
class result_slot final : public ref_counted<result_slot<T>>, public pooled {
public:
    ~result_slot() {
        if (outcome_ && !outcome_->has_value()) report_unread(outcome_->failure());
    }

    // The store publishes outcome_ to is_set(). Both are sequentially consistent, as
    // queue_gate::unpark() requires.
    void set(result<T>&& outcome) noexcept {
        store_or_fail(outcome_, std::move(outcome));
        is_set_.store(true);
    }

    [[nodiscard]] bool is_set() const noexcept { return is_set_.load(); }

    result<T> take() {
        if (!is_set()) return result<T>(stock_failure<errc::cancelled>());
        result<T> taken(std::move(*outcome_));
        outcome_.reset();
        return taken;
    }

private:
    std::optional<result<T>> outcome_;
    std::atomic<bool> is_set_{false};
};

template <class Request, payload T, class Make>
class future_entry final : public side_entry<Request> {
public:
    template <class From>
    future_entry(result_slot<T>& slot, From&& make)
        : slot_(slot.share()), make_(std::forward<From>(make)) {}

    [[nodiscard]] bool is_future() const noexcept override { return true; }
    [[nodiscard]] bool is_pending() const noexcept override { return !slot_->is_set(); }

private:
    Request make_request() override { return std::move(make_)(slot_->take()); }

    typename result_slot<T>::ref slot_;
    Make make_;
};

}  // namespace tidegate::detail
