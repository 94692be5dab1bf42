// Lets librdkafka's threads, and any other, ask for a turn of a part that lives on a mailbox.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include <tidegate/adapters/kafka/detail/handles.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/mailbox_executor.hpp>

namespace tidegate::detail::kafka {

template <class = on_use>
class doorbell : public std::enable_shared_from_this<doorbell<>> {
public:
    /// `turn` must hold its part weakly: a closed mailbox destroys mail on the thread that rang.
    doorbell(mailbox_executor home, std::function<void()> turn)
        : home_(home), turn_(std::move(turn)) {}

    /// Any number of calls before the turn begins give one turn.
    void ring() noexcept {
        if (is_posted_.exchange(true)) return;
        home_.execute([self = this->shared_from_this()] {
            self->is_posted_ = false;
            self->turn_();
        });
    }

    /// Rings whenever the queue stops being empty. The bell must outlive the queue's client.
    void watch(rd_kafka_queue_t* queue) {
        rd_kafka_queue_cb_event_enable(
            queue, [](rd_kafka_t*, void* self) { static_cast<doorbell*>(self)->ring(); }, this);
    }

private:
    const mailbox_executor home_;
    const std::function<void()> turn_;
    std::atomic<bool> is_posted_ = false;
};

}  // namespace tidegate::detail::kafka
