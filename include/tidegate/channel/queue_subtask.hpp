// One subtask's end of a request queue.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/channel/queue_hub.hpp>
#include <tidegate/channel/queue_scope.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate {

template <class Request, class Policy>
class request_queue;

/// Turns the outcome of a future into the request that stands in its place.
template <class Make, class Future, class Request>
concept request_maker =
    std::is_invocable_r_v<Request, std::decay_t<Make>, result<typename Future::value_type>>;

/// Pushes requests for one subtask. If one push happens before another, on whichever threads, the
/// consumer gets them in that order; only urgent requests overtake.
///
/// Every push throws `errc::closed` once the subtask has left or the queue is closed. A push that
/// is refused, for that reason or for room, has not moved from its arguments.
///
/// Thread safety: any thread, several at once unless the policy says `producer_mode::one`.
/// Lifetime: destruction leaves. It may outlive its queue.
template <class Request, class Policy = default_queue_policy>
class queue_subtask {
    using hub = detail::queue_hub<Request, Policy>;
    using lane = typename hub::lane;
    using gate_state = detail::gate_state;

public:
    queue_subtask() noexcept = default;
    queue_subtask(queue_subtask&&) noexcept = default;
    queue_subtask& operator=(queue_subtask other) noexcept {
        hub_.swap(other.hub_);
        lane_.swap(other.lane_);
        return *this;
    }
    ~queue_subtask() { leave(); }

    [[nodiscard]] subtask_id id() const { return own_lane().id; }

    /// Returns false if the subtask is full. Never waits for room.
    [[nodiscard]] bool try_push(Request&& request) { return offer(request); }

    /// If the subtask is full, waits or throws `errc::queue_full`, as the policy says. It never
    /// waits inside a task or a handler, or on a thread that owns an open mailbox or manual
    /// executor.
    void push(Request&& request) {
        while (!offer(request)) [[unlikely]] {
            overflow(&lane::has_room);
        }
    }

    /// Keeps its place in the subtask's order, and is never refused for room: behind a full ring
    /// it takes a pooled node.
    void push_control(Request&& request) {
        through_gate([&](lane& own) {
            if (own.try_push(request)) return true;
            own.push_beside(std::make_unique<typename lane::entry>(std::move(request)));
            return true;
        });
    }

    /// Goes before every request that is not urgent, of any subtask. Never refused for room.
    void push_urgent(Request&& request) {
        lane& own = own_lane();
        if (!hub_->push_urgent(own, request)) refuse_as_closed();
    }

    /// Holds a place for a request whose data comes later. This subtask's later requests wait
    /// behind it; other subtasks go on. When its turn has come and `data` is ready, the consumer
    /// calls `make(result<T>)` for the request. If the future is given up first, the result is
    /// `errc::cancelled`, and what arrives later is destroyed.
    ///
    /// Returns false if the subtask has `capacity` futures queued.
    template <waitable Future, request_maker<Future, Request> Make>
    [[nodiscard]] bool try_push_when(Future&& data, Make&& make) {
        return offer_future(true, std::forward<Future>(data), std::forward<Make>(make));
    }

    /// The same, with overflow as for `push`.
    template <waitable Future, request_maker<Future, Request> Make>
    void push_when(Future&& data, Make&& make) {
        // NOLINTNEXTLINE(bugprone-use-after-move): a refusal moves nothing
        while (!try_push_when(std::forward<Future>(data), std::forward<Make>(make))) {
            overflow(&lane::has_room_for_future);
        }
    }

    /// The same, and never refused for room.
    template <waitable Future, request_maker<Future, Request> Make>
    void push_control_when(Future&& data, Make&& make) {
        offer_future(false, std::forward<Future>(data), std::forward<Make>(make));
    }

    /// Gives up those of the futures pushed so far that are still pending when their turn comes.
    void abandon_futures() {
        lane& own = own_lane();
        own.abandon_futures();
        if (own.gate.unpark()) hub_->announce(own);
    }

    /// Refuses further pushes and gives up pending futures. The consumer gets what is queued and
    /// then hears of the departure. Waits for neither, and may be called twice.
    void leave() noexcept {
        if (lane_) hub_->leave(*lane_);
    }

private:
    friend request_queue<Request, Policy>;

    queue_subtask(std::shared_ptr<hub> shared, std::shared_ptr<lane> own) noexcept
        : hub_(std::move(shared)), lane_(std::move(own)) {}

    lane& own_lane() const {
        if (!lane_) detail::raise(errc::no_state, "this subtask is empty: get one from join()");
        return *lane_;
    }

    bool offer(Request& request) {
        return through_gate([&](lane& own) { return own.try_push(request); });
    }

    template <class Future, class Make>
    bool offer_future(bool needs_room, Future&& data, Make&& make) {
        using value = typename Future::value_type;
        using entry = detail::future_entry<Request, value, std::decay_t<Make>>;
        (void)data.is_ready();  // throws for an empty future, before anything is queued
        typename detail::arrival<value>::ref landing(new detail::arrival<value>);
        return through_gate([&](lane& own) {
            if (needs_room && !own.has_room_for_future()) return false;
            auto added = std::make_unique<entry>(*landing, std::forward<Make>(make));
            // Inside the gate, or a close could find a ready future still pending and give it up.
            deliver_to<value>(std::move(landing), std::forward<Future>(data));
            own.push_beside(std::move(added));
            return true;
        });
    }

    /// Calls `push` as the lane's only producer.
    template <std::predicate<lane&> Push>
    [[gnu::always_inline]] bool through_gate(const Push& push) {
        lane& own = own_lane();
        const gate_state found = own.gate.enter(gate_state::open);
        const bool unparked = found != gate_state::open && enter_slowly(own, found);
        const detail::at_scope_end exit([&] {
            own.gate.exit();
            if (unparked) [[unlikely]] {
                hub_->announce(own);
            }
        });
        return push(own);
    }

    /// Returns whether it entered a parked lane.
    [[gnu::noinline]] bool enter_slowly(lane& own, gate_state found) const {
        for (unsigned attempt = 0;;) {
            if (found == gate_state::sealed) refuse_as_closed();
            if (found == gate_state::pushing) {
                if (Policy::producers == producer_mode::one) {
                    fail(errc::wrong_thread, "has two threads pushing; use producer_mode::many");
                }
                detail::give_way(attempt++);
                found = gate_state::open;
            }
            const gate_state from = found;
            found = own.gate.enter(from);
            if (found == from) return from == gate_state::parked;
        }
    }

    template <class T>
    void deliver_to(typename detail::arrival<T>::ref landing, auto data) {
        auto arrive = [landing = std::move(landing), weak_hub = std::weak_ptr(hub_),
                       weak_lane = std::weak_ptr(lane_)](result<T>&& outcome) mutable {
            std::exchange(landing, nullptr)->set(std::move(outcome));
            const auto shared = weak_hub.lock();
            const auto own = weak_lane.lock();
            if (shared && own && own->gate.unpark()) shared->announce(*own);
        };
        detail::receive_at_once(std::move(data), std::move(arrive));
    }

    [[gnu::noinline]] void overflow(bool (lane::*has_room)() const noexcept) const {
        if (Policy::on_overflow == overflow_mode::refuse) {
            fail(errc::queue_full, "is full; push later, or raise queue_options::capacity");
        }
        if (hub_->is_consuming_here() || !detail::may_wait_for_room()) {
            fail(errc::queue_full,
                 "is full, and a task, a handler or an executor's thread may not wait for room; "
                 "use try_push, or raise queue_options::capacity");
        }
        const auto may_go_on = [this, has_room] {
            return (*lane_.*has_room)() || lane_->is_sealed();
        };
        static thread_local typename Policy::waiting waiting;
        if (!waiting.spin(std::cref(may_go_on))) lane_->room.wait(may_go_on);
    }

    [[noreturn]] void refuse_as_closed() const {
        fail(errc::closed, "takes no more requests: it has left, or the queue is closed");
    }

    [[noreturn, gnu::cold]] void fail(errc code, const char* text) const {
        detail::raise(code, "subtask " + std::to_string(id()) + " of a request queue " + text);
    }

    std::shared_ptr<hub> hub_;
    std::shared_ptr<lane> lane_;
};

}  // namespace tidegate
