// A subtask's requests must stay in order, even when the data of one comes later. A `queue_subtask`
// is one subtask's end of a `request_queue`.
//
//     auto subtask = queue.join();
//     subtask.push("start");
//     subtask.push_when(std::move(data), [](tidegate::result<std::string> arrived) {
//         return arrived ? arrived.value() : "nothing";
//     });
//     subtask.push_control("finish");  // stays behind the future
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>

#include <tidegate/channel/detail/queue/scope.hpp>
#include <tidegate/channel/detail/queue/shared_state.hpp>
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
    using shared_state = detail::queue_shared_state<Request, Policy>;
    using subtask_state = typename shared_state::subtask_state;
    using gate_state = detail::gate_state;

public:
    queue_subtask() noexcept = default;
    queue_subtask(queue_subtask&&) noexcept = default;
    queue_subtask& operator=(queue_subtask other) noexcept {
        shared_.swap(other.shared_);
        own_.swap(other.own_);
        return *this;
    }
    ~queue_subtask() { leave(); }

    [[nodiscard]] subtask_id id() const { return own_state().id; }

    /// Returns false if the subtask is full. Never waits for room.
    [[nodiscard]] bool try_push(Request&& request) { return offer(request); }

    /// If the subtask is full, waits or throws `errc::queue_full`, as the policy says. It never
    /// waits inside a task or a handler, or on a thread that owns an open mailbox or manual
    /// executor.
    void push(Request&& request) {
        if (!offer(request)) [[unlikely]] {
            // A copy of a plain request, so that the caller can keep the original in registers.
            std::conditional_t<std::is_trivially_copyable_v<Request>, Request, Request&&> waiting(
                std::move(request));
            push_in_turn(waiting);
        }
    }

    /// Keeps its place in the subtask's order, and is never refused for room: behind a full ring
    /// it takes a pooled node.
    void push_control(Request&& request) {
        through_gate([&](subtask_state& own) {
            if (own.try_push(request)) return true;
            own.push_side_entry(
                std::make_unique<typename subtask_state::entry>(std::move(request)));
            return true;
        });
    }

    /// Goes before every request that is not urgent, of any subtask. Never refused for room.
    void push_urgent(Request&& request) {
        subtask_state& own = own_state();
        if (!shared_->push_urgent(own, request)) refuse_as_closed();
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
        const auto attempt = [&](bool needs_room) {
            return offer_future(needs_room, std::forward<Future>(data), std::forward<Make>(make));
        };
        if (!attempt(true)) retry_in_turn(&subtask_state::has_room_for_future, attempt);
    }

    /// The same, and never refused for room.
    template <waitable Future, request_maker<Future, Request> Make>
    void push_control_when(Future&& data, Make&& make) {
        offer_future(false, std::forward<Future>(data), std::forward<Make>(make));
    }

    /// Gives up those of the futures pushed so far that are still pending when their turn comes.
    void abandon_futures() {
        subtask_state& own = own_state();
        own.abandon_futures();
        if (own.gate.unpark()) shared_->announce(own);
    }

    /// Refuses further pushes and gives up pending futures. The consumer gets what is queued and
    /// then hears of the departure. Waits for neither, and may be called twice.
    void leave() noexcept {
        if (own_) shared_->leave(*own_);
    }

private:
    friend request_queue<Request, Policy>;

    queue_subtask(std::shared_ptr<shared_state> shared, std::shared_ptr<subtask_state> own) noexcept
        : shared_(std::move(shared)), own_(std::move(own)) {}

    subtask_state& own_state() const {
        if (!own_) detail::raise(errc::no_state, "this subtask is empty: get one from join()");
        return *own_;
    }

    bool offer(Request& request) {
        return through_gate([&](subtask_state& own) { return own.try_push(request); });
    }

    template <class Future, class Make>
    bool offer_future(bool needs_room, Future&& data, Make&& make) {
        using value = typename Future::value_type;
        using entry = detail::future_entry<Request, value, std::decay_t<Make>>;
        (void)data.is_ready();  // throws for an empty future, before anything is queued
        typename detail::result_slot<value>::ref slot(new detail::result_slot<value>);
        return through_gate([&](subtask_state& own) {
            if (needs_room && !own.has_room_for_future()) return false;
            auto added = std::make_unique<entry>(*slot, std::forward<Make>(make));
            // Inside the gate, or a close could find a ready future still pending and give it up.
            deliver_to<value>(std::move(slot), std::forward<Future>(data));
            own.push_side_entry(std::move(added));
            return true;
        });
    }

    /// Calls `push` as the subtask's only producer.
    template <std::predicate<subtask_state&> Push>
    [[gnu::always_inline]] bool through_gate(const Push& push) {
        subtask_state& own = own_state();
        const gate_state found = own.gate.enter(gate_state::open);
        const bool unparked = found != gate_state::open && enter_slowly(own, found);
        const detail::at_scope_end exit([&] {
            own.gate.exit();
            if (unparked) [[unlikely]] {
                shared_->announce(own);
            }
        });
        return push(own);
    }

    /// Returns whether it entered a parked subtask.
    [[gnu::noinline]] bool enter_slowly(subtask_state& own, gate_state found) const {
        for (unsigned attempt = 0;;) {
            if (found == gate_state::sealed) refuse_as_closed();
            if (found == gate_state::pushing) {
                if (Policy::producers == producer_mode::one) {
                    fail(errc::wrong_thread, "has two threads pushing; use producer_mode::many");
                }
                detail::wait_for_gate(attempt++);
                found = gate_state::open;
            }
            const gate_state from = found;
            found = own.gate.enter(from);
            if (found == from) return from == gate_state::parked;
        }
    }

    template <class T>
    void deliver_to(typename detail::result_slot<T>::ref slot, auto data) {
        auto arrive = [slot = std::move(slot), weak_shared = std::weak_ptr(shared_),
                       weak_own = std::weak_ptr(own_)](result<T>&& outcome) mutable {
            std::exchange(slot, nullptr)->set(std::move(outcome));
            const auto shared = weak_shared.lock();
            const auto own = weak_own.lock();
            if (shared && own && own->gate.unpark()) shared->announce(*own);
        };
        detail::receive_at_once(std::move(data), std::move(arrive));
    }

    using room_check = bool (subtask_state::*)() const noexcept;

    // It does not call offer(), which g++ would then no longer inline into push().
    [[gnu::noinline]] void push_in_turn(Request& request) {
        retry_in_turn(&subtask_state::has_room, [&](bool needs_room) {
            if (needs_room)
                return through_gate([&](subtask_state& own) { return own.try_push(request); });
            push_control(std::move(request));
            return true;
        });
    }

    /// Other threads may take every slot that comes free. So once the consumer has had all that was
    /// queued when the wait began, the push needs no room. That exceeds the capacity by at most one
    /// request for each waiting thread, as a thread's next wait lasts until this request is taken.
    void retry_in_turn(room_check has_room, const std::predicate<bool> auto& attempt) {
        const std::size_t turn = own_->total_pushed();
        do {
            overflow(has_room, turn);
        } while (!attempt(own_->total_taken() < turn));
    }

    [[gnu::noinline]] void overflow(room_check has_room, std::size_t turn) const {
        if (Policy::on_overflow == overflow_mode::refuse) {
            fail(errc::queue_full, "is full; push later, or raise queue_options::capacity");
        }
        if (shared_->is_consuming_here() || !detail::may_wait_for_room()) {
            fail(errc::queue_full,
                 "is full, and a task, a handler or an executor's thread may not wait for room; "
                 "use try_push, or raise queue_options::capacity");
        }
        const auto may_go_on = [this, has_room, turn] {
            return (*own_.*has_room)() || own_->is_sealed() || own_->total_taken() >= turn;
        };
        // A ring takes microseconds to empty, which another producer on this core can use.
        std::this_thread::yield();
        static thread_local typename Policy::waiting waiting;
        if (!waiting.spin(std::cref(may_go_on))) own_->room.wait(may_go_on);
    }

    [[noreturn]] void refuse_as_closed() const {
        fail(errc::closed, "takes no more requests: it has left, or the queue is closed");
    }

    [[noreturn, gnu::cold]] void fail(errc code, const char* text) const {
        detail::raise(code, "subtask " + std::to_string(id()) + " of a request queue " + text);
    }

    std::shared_ptr<shared_state> shared_;
    std::shared_ptr<subtask_state> own_;
};

}  // namespace tidegate
