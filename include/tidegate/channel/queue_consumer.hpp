// The consumer's side of a request queue: urgent requests, then each subtask in turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include <tidegate/channel/queue_hub.hpp>
#include <tidegate/channel/queue_scope.hpp>

namespace tidegate::detail {

struct any_request {
    bool operator()(subtask_id /*from*/, const auto& /*request*/) const noexcept { return true; }
};

struct ignore_departure {
    void operator()(subtask_id /*leaver*/) const noexcept {}
};

/// What one drain or flush does with the requests it meets.
template <class Wanted, class OnRequest, class OnLeft>
struct queue_visitor {
    Wanted& wanted;
    OnRequest& on_request;
    OnLeft& on_left;
};

/// Each lane is in exactly one place: parked, with whoever unparked it, announced in the hub, or
/// in `active_`. So a drain costs nothing for subtasks that are quiet.
template <class Request, class Policy>
class queue_consumer {
    using hub_type = queue_hub<Request, Policy>;
    using lane = typename hub_type::lane;

public:
    queue_consumer(hub_type& hub, const queue_options& options) : hub_(hub), options_(options) {}

    drain_result drain(const auto& visitor) {
        if (!hub_.begin(true)) return drain_result::finished;
        try {
            take_turns(visitor);
        } catch (...) {
            hub_.end(false);
            throw;
        }
        return hub_.end(active_.empty());
    }

    void flush(const auto& visitor) {
        const bool nested = hub_.is_consuming_here();
        if (!nested && !hub_.begin(false)) return;
        const at_scope_end finish([&] {
            if (!nested) hub_.end(false);
        });
        const auto horizon = hub_.pushed_so_far();
        while (hub_.urgent_taken() < horizon.urgent && take_urgent(visitor)) {
        }
        const auto cancelled = [this] { return hub_.is_cancelled(); };
        for (const auto& [each, pushed] : horizon.lanes) {
            if (each->in_use) continue;
            serve(*each, pushed - std::min(pushed, each->total_taken()), visitor, cancelled);
            tell_departure(*each, visitor);
        }
    }

    void wait() {
        if (!waiting_.spin([this] { return hub_.is_awake(); })) hub_.sleep();
    }

private:
    static constexpr unsigned shortest_pause = 16;  // in probes of the wait policy
    static constexpr unsigned longest_pause = 256;

    void take_turns(const auto& visitor) {
        std::size_t budget = options_.drain_limit;
        while (budget > 0 && !hub_.is_cancelled()) {
            hub_.collect(active_);
            const std::size_t taken = take_round(budget, visitor);
            budget -= taken;
            if (taken > 0) stalls_ = 0;
            if (active_.empty() && !hub_.is_interrupted()) {
                pause_ = shortest_pause;
                stalls_ = 0;
                return;
            }
            if (taken == 0 && !hub_.is_interrupted()) {
                give_way(stalls_++);
                if (stalls_ > gate_spins) return;
            }
            if (taken > 1 && !is_behind_ && budget > 0) let_requests_gather();
        }
    }

    /// Gives each active lane one turn, and returns how many requests that took.
    std::size_t take_round(std::size_t budget, const auto& visitor) {
        std::size_t taken = 0;
        is_behind_ = false;
        for (std::size_t lanes = active_.size();; --lanes) {
            while (taken < budget && hub_.is_interrupted() && take_urgent(visitor)) ++taken;
            if (lanes == 0 || taken == budget || hub_.is_cancelled()) return taken;
            taken += take_turn(*active_.pop(), std::min(options_.turn, budget - taken), visitor);
        }
    }

    std::size_t take_turn(lane& each, std::size_t most, const auto& visitor) {
        bool stays = true;
        const at_scope_end requeue([&] {
            hub_.collect(active_);  // those that woke during this turn go before its next
            if (stays) active_.push(&each);
        });
        const auto interrupted = [this] { return hub_.is_interrupted(); };
        const std::size_t taken = serve(each, most, visitor, interrupted);
        is_behind_ = is_behind_ || taken == most;
        if (taken > 0) return taken;
        if (tell_departure(each, visitor)) {
            stays = false;
            hub_.forget(each);
        } else if (each.gate.park()) {
            stays = each.has_work() && each.gate.unpark();
        }
        return 0;
    }

    /// Hands over up to `most` requests of one lane. One whose handler throws counts as taken.
    std::size_t serve(lane& from, std::size_t most, const auto& visitor, const auto& must_stop) {
        from.in_use = true;
        const at_scope_end release([&] { from.in_use = false; });
        std::size_t taken = 0;
        while (taken < most) {
            if (const std::size_t run = std::min(from.run_length(), most - taken); run > 0) {
                const std::size_t served = serve_run(from, run, visitor, must_stop);
                taken += served;
                // Going back for more at once would pull the ring from under its producer.
                if (served < run || from.due_entry() == nullptr) break;
            } else if (auto* entry = from.due_entry();
                       entry != nullptr && !must_stop() && serve_entry(from, *entry, visitor)) {
                ++taken;
            } else {
                break;
            }
        }
        return taken;
    }

    std::size_t serve_run(lane& from, std::size_t run, const auto& visitor, const auto& must_stop) {
        const subtask_id id = from.id;
        std::size_t served = 0;
        const at_scope_end free_slots([&] { from.pop(served); });
        while (served < run && !must_stop()) {
            Request& queued = from.at(served);
            if (!visitor.wanted(id, std::as_const(queued))) break;
            Request request(std::move(queued));
            ++served;
            visitor.on_request(id, std::move(request));
        }
        return served;
    }

    bool serve_entry(lane& from, typename lane::entry& entry, const auto& visitor) {
        try {
            entry.request();
        } catch (...) {
            from.pop_entry();
            throw;
        }
        if (!visitor.wanted(subtask_id{from.id}, std::as_const(entry.request()))) return false;
        const auto taken = from.pop_entry();
        visitor.on_request(subtask_id{from.id}, std::move(taken->request()));
        return true;
    }

    bool take_urgent(const auto& visitor) {
        const auto* first = hub_.first_urgent();
        if (first == nullptr) return false;
        const subtask_id id = first->from->id;
        if (!visitor.wanted(id, first->request)) return false;
        const auto taken = hub_.pop_urgent();
        const at_scope_end handled([&] { --taken->from->urgent; });
        visitor.on_request(id, std::move(taken->request));
        return true;
    }

    /// Returns whether the subtask has left and the consumer has had all it sent.
    bool tell_departure(lane& from, const auto& visitor) {
        if (!from.is_spent() || from.urgent > 0 || hub_.is_cancelled()) return false;
        if (!std::exchange(from.departure_told, true)) visitor.on_left(subtask_id{from.id});
        return true;
    }

    /// A consumer hard on a producer's heels takes a cache line from it for every few requests.
    /// So it pauses when it has caught up, and for longer while the stream goes on.
    void let_requests_gather() {
        typename Policy::waiting pausing;
        pausing.spin([probes = pause_]() mutable { return probes == 0 || --probes == 0; });
        pause_ = std::min(2 * pause_, longest_pause);
    }

    hub_type& hub_;
    queue_options options_;
    typename hub_type::lane_queue active_;  // dangles once the queue is cancelled
    typename Policy::waiting waiting_;
    bool is_behind_ = false;  // some lane used its whole turn in this round
    unsigned pause_ = shortest_pause;
    unsigned stalls_ = 0;  // rounds in a row that found only pushes under way
};

}  // namespace tidegate::detail
