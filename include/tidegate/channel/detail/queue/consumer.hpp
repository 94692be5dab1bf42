// The consumer's side of a request queue: urgent requests, then each subtask in turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include <tidegate/channel/detail/queue/scope.hpp>
#include <tidegate/channel/detail/queue/shared_state.hpp>
#include <tidegate/core/detail/droppable.hpp>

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

/// Each subtask is in exactly one place: parked, held by the thread that unparked it, in the shared
/// state's list of announced subtasks, or in `active_`. So a quiet subtask costs a drain nothing.
template <class Request, class Policy>
class queue_consumer {
    using shared_state = queue_shared_state<Request, Policy>;
    using subtask_state = typename shared_state::subtask_state;

public:
    queue_consumer(shared_state& shared, const queue_options& options)
        : shared_(shared), options_(options) {}

    drain_result drain(const auto& visitor) {
        if (!shared_.begin(true)) return drain_result::finished;
        try {
            take_turns(visitor);
        } catch (...) {
            shared_.end(false);
            throw;
        }
        return shared_.end(active_.empty());
    }

    void flush(const auto& visitor) {
        const bool nested = shared_.is_consuming_here();
        if (!nested && !shared_.begin(false)) return;
        const at_scope_end finish([&] {
            if (!nested) shared_.end(false);
        });
        const auto counts = shared_.pushed_so_far();
        while (shared_.urgent_taken() < counts.urgent && take_urgent(visitor)) {
        }
        const auto cancelled = [this] { return shared_.is_cancelled(); };
        for (const auto& [each, pushed] : counts.subtasks) {
            if (each->in_use) continue;
            serve(*each, pushed - std::min(pushed, each->total_taken()), visitor, cancelled);
            tell_departure(*each, visitor);
        }
    }

    void wait() {
        if (!waiting_.spin([this] { return shared_.is_awake(); })) shared_.sleep();
    }

private:
    static constexpr unsigned shortest_pause = 16;  // in probes of the wait policy
    static constexpr unsigned longest_pause = 256;

    void take_turns(const auto& visitor) {
        std::size_t budget = options_.drain_limit;
        while (budget > 0 && !shared_.is_cancelled()) {
            shared_.collect(active_);
            const std::size_t taken = take_round(budget, visitor);
            budget -= taken;
            if (taken > 0) stalls_ = 0;
            if (active_.empty() && !shared_.is_interrupted()) {
                pause_ = shortest_pause;
                stalls_ = 0;
                return;
            }
            if (taken == 0 && !shared_.is_interrupted()) {
                wait_for_gate(stalls_++);
                if (stalls_ > gate_spins) return;
            }
            if (taken > 1 && !is_behind_ && budget > 0) let_requests_gather();
        }
    }

    /// Gives each active subtask one turn, and returns how many requests that took.
    std::size_t take_round(std::size_t budget, const auto& visitor) {
        std::size_t taken = 0;
        is_behind_ = false;
        for (std::size_t subtasks = active_.size();; --subtasks) {
            while (taken < budget && shared_.is_interrupted() && take_urgent(visitor)) ++taken;
            if (subtasks == 0 || taken == budget || shared_.is_cancelled()) return taken;
            taken += take_turn(*active_.pop(), std::min(options_.turn, budget - taken), visitor);
        }
    }

    std::size_t take_turn(subtask_state& each, std::size_t most, const auto& visitor) {
        bool stays = true;
        const at_scope_end requeue([&] {
            shared_.collect(active_);  // subtasks that woke during this turn go first
            if (stays) active_.push(&each);
        });
        const auto interrupted = [this] { return shared_.is_interrupted(); };
        const std::size_t taken = serve(each, most, visitor, interrupted);
        is_behind_ = is_behind_ || taken == most;
        if (taken > 0) return taken;
        if (tell_departure(each, visitor)) {
            stays = false;
            shared_.forget(each);
        } else if (each.gate.park()) {
            stays = each.has_work() && each.gate.unpark();
        }
        return 0;
    }

    /// Hands over up to `most` requests of one subtask. A request counts as taken even if its
    /// handler throws.
    std::size_t serve(subtask_state& from, std::size_t most, const auto& visitor,
                      const auto& must_stop) {
        from.in_use = true;
        const at_scope_end release([&] { from.in_use = false; });
        std::size_t taken = 0;
        while (taken < most) {
            if (const std::size_t run = std::min(from.run_length(), most - taken); run > 0) {
                const std::size_t served = serve_run(from, run, visitor, must_stop);
                taken += served;
                // Looking at the ring again at once would take its cache lines from the producer.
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

    std::size_t serve_run(subtask_state& from, std::size_t run, const auto& visitor,
                          const auto& must_stop) {
        const subtask_id id = from.id;
        std::size_t served = 0;
        const at_scope_end free_slots([&] { from.pop(served); });
        while (served < run && !must_stop()) {
            Request& queued = from.at(served);
            if (!visitor.wanted(id, std::as_const(queued))) break;
            Request request(std::move(queued));
            ++served;
            call_to_end(visitor.on_request, id, std::move(request));
        }
        return served;
    }

    bool serve_entry(subtask_state& from, typename subtask_state::entry& entry,
                     const auto& visitor) {
        try {
            entry.request();
        } catch (...) {
            from.pop_entry();
            throw;
        }
        if (!visitor.wanted(subtask_id{from.id}, std::as_const(entry.request()))) return false;
        const auto taken = from.pop_entry();
        call_to_end(visitor.on_request, subtask_id{from.id}, std::move(taken->request()));
        return true;
    }

    bool take_urgent(const auto& visitor) {
        const auto* first = shared_.first_urgent();
        if (first == nullptr) return false;
        const subtask_id id = first->from->id;
        if (!visitor.wanted(id, first->request)) return false;
        const auto taken = shared_.pop_urgent();
        const at_scope_end handled([&] { --taken->from->urgent; });
        call_to_end(visitor.on_request, id, std::move(taken->request));
        return true;
    }

    /// Returns whether the subtask has left and the consumer has had all it sent.
    bool tell_departure(subtask_state& from, const auto& visitor) {
        if (!from.is_finished() || from.urgent > 0 || shared_.is_cancelled()) return false;
        if (!std::exchange(from.departure_told, true)) {
            call_to_end(visitor.on_left, subtask_id{from.id});
        }
        return true;
    }

    /// A consumer that is just behind a producer takes a cache line from it for every few requests.
    /// So the consumer pauses when it has caught up, and for longer while the stream goes on.
    void let_requests_gather() {
        typename Policy::waiting pausing;
        pausing.spin([probes = pause_]() mutable { return probes == 0 || --probes == 0; });
        pause_ = std::min(2 * pause_, longest_pause);
    }

    shared_state& shared_;
    queue_options options_;
    typename shared_state::subtask_list active_;  // dangles once the queue is cancelled
    typename Policy::waiting waiting_;
    bool is_behind_ = false;  // some subtask used its whole turn in this round
    unsigned pause_ = shortest_pause;
    unsigned stalls_ = 0;  // rounds in a row that found only pushes under way
};

}  // namespace tidegate::detail
