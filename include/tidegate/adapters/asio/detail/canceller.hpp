// Carries a stop request, from any thread, to one pending Asio operation.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <tidegate/adapters/asio/cancellable_io_object.hpp>
#include <tidegate/adapters/asio/executor.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail {

/// Touches the object only under the mutex and before `finish`, which comes before the operation's
/// future is ready. So whoever sees the result may reuse or destroy the object.
template <cancellable_io_object Object>
class asio_canceller : public std::enable_shared_from_this<asio_canceller<Object>> {
public:
    asio_canceller(Object& object, std::stop_token stop) noexcept
        : object_(&object), stop_(std::move(stop)) {}

    /// Call it once the operation has started, so that a request finds something to cancel.
    void watch() { on_stop_.emplace(stop_, stop_listener{this->weak_from_this()}); }

    /// The operation has ended. Returns whether it had been asked to.
    bool finish() noexcept {
        const std::lock_guard lock(mutex_);
        object_ = nullptr;
        repeat_.cancel();
        return stop_.stop_requested();
    }

private:
    using inner = std::decay_t<decltype(std::declval<Object&>().get_executor())>;

    // A composed operation, such as async_read, misses a cancel() that falls between two of its
    // steps. So it is repeated until the operation ends.
    static constexpr std::chrono::milliseconds repeat_after{1};

    struct stop_listener {
        void operator()() const noexcept {
            if (const auto self = canceller.lock()) call_or_report([&] { self->post_cancel(); });
        }

        std::weak_ptr<asio_canceller> canceller;
    };

    void post_cancel() {
        const std::lock_guard lock(mutex_);
        if (object_) object_executor().execute(cancel_task());
    }

    void cancel() {
        const std::lock_guard lock(mutex_);
        if (!object_) return;
        if constexpr (requires { object_->is_open(); }) {
            if (!object_->is_open()) return repeat();  // cancel() would throw
        }
        object_->cancel();
        repeat();
    }

    void repeat() {
        const asio_executor<inner> place = object_executor();
        repeat_ = place.execute_at(place.now() + repeat_after, cancel_task());
    }

    [[nodiscard]] asio_executor<inner> object_executor() const { return {object_->get_executor()}; }

    task cancel_task() {
        return [self = this->shared_from_this()] { self->cancel(); };
    }

    std::mutex mutex_;
    Object* object_;  // null once the operation has ended
    asio_timer<inner> repeat_;
    std::stop_token stop_;
    std::optional<std::stop_callback<stop_listener>> on_stop_;
};

}  // namespace tidegate::detail
