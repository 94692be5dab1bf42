// What the subtasks that share a file do on their own threads: check a call, and queue it.
//
// Data takes only its lane's lock. Every other call, a few for each checkpoint, takes the group's
// mutex and then perhaps lanes' locks. No user code runs under either, and nor does I/O.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/writer_lane.hpp>
#include <tidegate/channel/writer_ledger.hpp>
#include <tidegate/channel/writer_waker.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate::detail {

/// The mutex of its group guards all but the lane.
struct writer_member {
    writer_member(writer_queue::subtask queue, std::uint64_t budget)
        : number(queue.id()), lane(std::move(queue), budget) {}

    std::size_t number;
    std::list<std::shared_ptr<std::vector<buffer>>> late;  // where each queued future lands
    std::condition_variable changed;
    std::optional<std::uint64_t> wake_at;  // how much must be taken before blocked adds try again
    std::list<std::pair<std::size_t, promise<void>>> want_room;
    bool is_waiting = false;  // listed by its group, for `wake_at` or `want_room`
    writer_lane lane;
};

class writer_group : public writer_waker {
public:
    writer_group(any_executor io, const channel_state_options& options, std::size_t number)
        : writer_waker(std::move(io)),
          ledger_(options.max_pending_checkpoints),
          max_size_(options.subtasks_per_file),
          budget_(options.max_queued_bytes),
          number_(number) {}

    /// Null once the group is full, or a member has started a checkpoint or left.
    writer_member* try_join(const std::string& name) {
        const std::lock_guard lock(mutex_);
        if (is_formed_ || members_.size() == max_size_) return nullptr;
        try {
            members_.push_back(std::make_unique<writer_member>(queue().join(), budget_));
            ledger_.join(name);
        } catch (...) {
            members_.resize(ledger_.size());
            is_formed_ = true;  // the queue's numbers may now be ahead of ours
            throw;
        }
        return members_.back().get();
    }

    future<channel_state> start(writer_member& own, checkpoint_id id) {
        const change guard(*this);
        is_formed_ = true;
        future<channel_state> result = ledger_.start(own.number, id);
        if (!result.is_ready()) own.lane.open(id);
        return result;
    }

    [[gnu::always_inline]] void add(writer_member& own, writer_request request) {
        {
            const hold wake(*this);
            if (own.lane.try_add(request)) [[likely]] {
                return;
            }
        }
        add_slowly(own, request);
    }

    void add_later(writer_member& own, checkpoint_id id, channel_id channel,
                   future<std::vector<buffer>> data) {
        (void)data.is_ready();              // throws for an empty future, before anything is queued
        std::weak_ptr<writer_waker> group;  // stays empty if the data is not wanted
        auto landing = std::make_shared<std::vector<buffer>>();
        promise<void> arrival;
        if (const change guard(*this); ledger_.accepts(own.number, id, channel_side::output)) {
            std::list entry{landing};
            own.lane.add_when(arrival.get_future(), id, channel);
            own.late.splice(own.late.end(), entry);
            ledger_.expect_future(own.number, id);
            own.changed.notify_all();
            group = weak_from_this();
        }
        auto arrive = [group, &own, id, landing,
                       arrival = std::move(arrival)](result<std::vector<buffer>> outcome) mutable {
            if (const auto alive = group.lock()) {
                static_cast<writer_group&>(*alive).receive(own, id, outcome, *landing);
            }
            arrival.set_value();
        };
        receive_at_once(std::move(data), std::move(arrive));
    }

    void finish(writer_member& own, checkpoint_id id, channel_side side) {
        const change guard(*this);
        if (!ledger_.accepts(own.number, id, side)) return;
        own.lane.shut(id, side);
        own.changed.notify_all();
        if (ledger_.finish(own.number, id, side)) own.lane.add_finish(id);
    }

    void abort(writer_member& own, checkpoint_id id, std::exception_ptr cause) {
        const change guard(*this);
        if (ledger_.has_left(own.number)) return;
        if (!cause) cause = make_failure(errc::cancelled, ledger_.name(own.number) + " aborted");
        ledger_.abort(own.number, id, std::move(cause));
    }

    void leave(writer_member& own, bool cancelling) noexcept {
        const change guard(*this);
        is_formed_ = true;
        ledger_.leave(own.number, cancelling);
        offer_room(own);
    }

    bool has_room(writer_member& own, std::size_t bytes) {
        const change guard(*this);
        if (own.lane.has_room(bytes)) return true;
        own.lane.flush();
        return false;
    }

    future<void> ready(writer_member& own, std::size_t bytes) {
        const change guard(*this);
        list_as_waiting(own);
        future<void> room = own.want_room.emplace_back(bytes, promise<void>()).second.get_future();
        offer_room(own);
        return room;
    }

    channel_writer_status status(const writer_member& own) {
        const std::lock_guard lock(mutex_);
        channel_writer_status report{.group = number_,
                                     .closed = ledger_.has_left(own.number),
                                     .queued_bytes = own.lane.queued()};
        ledger_.report(report);
        return report;
    }

protected:
    ~writer_group() = default;

    /// Holds the mutex. At its end it tells the lanes and the dispatcher what has changed in the
    /// ledger, unlocks, and only then settles futures, which may call back or free the group.
    class change {
    public:
        explicit change(writer_group& group) : group_(group), lock_(group.mutex_), wake_(group) {}
        change(const change&) = delete;
        change& operator=(const change&) = delete;

        ~change() {
            writer_outcomes outcomes = std::exchange(group_.ledger_.outcomes, {});
            group_.pass_on(outcomes);
            lock_.unlock();
            wake_.release();
            outcomes.settle();
        }

        /// May return early. It does not sleep on a wake-up that it has yet to pass on.
        void wait(std::condition_variable& changed) {
            if (!wake_.is_due()) changed.wait(lock_);
        }

    private:
        writer_group& group_;
        std::unique_lock<std::mutex> lock_;
        hold wake_;
    };

    /// With the mutex, once the lanes know what the dispatcher has taken.
    void serve_waiting_members() {
        for (writer_member* own : waiting_) {
            offer_room(*own);
            if (own->wake_at && own->lane.taken() >= *own->wake_at) {
                own->wake_at.reset();
                own->changed.notify_all();
            }
            own->is_waiting = own->wake_at || !own->want_room.empty();
        }
        std::erase_if(waiting_, [](const writer_member* own) { return !own->is_waiting; });
    }

    std::mutex mutex_;
    writer_ledger ledger_;
    std::vector<std::unique_ptr<writer_member>> members_;  // fixed before any request is queued
    bool review_is_queued_ = false;

private:
    virtual writer_queue& queue() = 0;

    [[gnu::noinline]] void add_slowly(writer_member& own, writer_request& request) {
        for (;;) {
            change guard(*this);
            if (!ledger_.accepts(own.number, request.id, request.side)) return;
            // Room behind a pending future may depend on the caller itself.
            const bool can_wait = may_wait_for_room() && !ledger_.awaits_future(own.number);
            if (own.lane.add(request, can_wait)) return;
            if (!can_wait) return overflow(own, request.id);
            list_as_waiting(own);
            // Not before half is gone, so that each wake-up is worth its cost.
            if (!own.wake_at) own.wake_at = own.lane.taken() + (own.lane.queued() + 1) / 2;
            guard.wait(own.changed);
        }
    }

    void receive(writer_member& own, checkpoint_id id, result<std::vector<buffer>>& outcome,
                 std::vector<buffer>& landing) {
        const change guard(*this);
        if (!ledger_.future_arrived(own.number, id)) return;
        if (outcome && own.lane.queued() <= budget_) {
            landing = std::move(outcome).value();
            for (const buffer& each : landing) own.lane.charge(weight_of(each));
        } else if (outcome) {
            overflow(own, id);
        } else {
            ledger_.abort(own.number, id, std::move(outcome).failure());
        }
    }

    void overflow(const writer_member& own, checkpoint_id id) {
        const std::string text =
            ledger_.about(own.number, id) + " has " + std::to_string(own.lane.queued()) +
            " bytes queued and may not wait for room here; ask has_room() first, or raise " +
            "max_queued_bytes from " + std::to_string(budget_);
        ledger_.abort(own.number, id, make_failure(errc::queue_full, text));
    }

    void list_as_waiting(writer_member& own) {
        if (!own.is_waiting) waiting_.push_back(&own);
        own.is_waiting = true;
    }

    void offer_room(writer_member& own) {
        own.want_room.remove_if([&](auto& wanted) {
            if (!own.lane.has_room(wanted.first) && !ledger_.has_left(own.number)) return false;
            ledger_.outcomes.given_room.push_back(std::move(wanted.second));
            return true;
        });
        if (!own.want_room.empty()) own.lane.flush();
    }

    void pass_on(const writer_outcomes& outcomes) {
        for (const writer_outcomes::failure& failed : outcomes.failed) {
            writer_member& own = *members_[failed.member];
            own.lane.shut(failed.id, channel_side::input);
            own.lane.shut(failed.id, channel_side::output);
            if (failed.had_futures) own.lane.abandon_futures();
            own.changed.notify_all();
        }
        if (outcomes.needs_review && !std::exchange(review_is_queued_, true)) {
            members_.front()->lane.ask_for_review();
        }
    }

    std::vector<writer_member*> waiting_;
    std::size_t max_size_;
    std::uint64_t budget_;
    std::size_t number_;
    bool is_formed_ = false;
};

}  // namespace tidegate::detail
