// What the subtasks that share a file do on their own threads: check a call, and queue it.
//
// Data takes only its sender's lock. Every other call, a few for each checkpoint, takes the group's
// mutex and then perhaps senders' locks. No user code runs under either, and nor does I/O.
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

#include <tidegate/channel/detail/writer/progress.hpp>
#include <tidegate/channel/detail/writer/sender.hpp>
#include <tidegate/channel/detail/writer/waker.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate::detail {

template <class Use>
using buffer_list = deferred<std::vector<buffer>, Use>;

/// One subtask of a group. The group's mutex guards every member but `sender`.
template <class Use = on_use>
struct writer_member {
    writer_member(typename writer_queue<Use>::subtask queue, std::uint64_t budget)
        : number(queue.id()), sender(std::move(queue), budget) {}

    std::size_t number;
    std::list<std::shared_ptr<buffer_list<Use>>> late;  // the buffers of each queued future
    std::condition_variable changed;
    std::optional<std::uint64_t> wake_at;  // how much must be taken before blocked adds try again
    deferred<std::list<std::pair<std::size_t, promise<void>>>, Use> want_room;
    bool is_waiting = false;  // listed by its group, for `wake_at` or `want_room`
    writer_sender<Use> sender;
};

template <class Use = on_use>
class writer_group : public writer_waker<> {
public:
    using member_type = writer_member<Use>;

    writer_group(const any_executor& io, const channel_state_options& options, std::size_t number)
        : writer_waker(io),
          progress_(options.max_pending_checkpoints),
          max_size_(options.subtasks_per_file),
          budget_(options.max_queued_bytes),
          number_(number) {}

    /// Null once the group is full, or a member has started a checkpoint or left.
    member_type* try_join(const std::string& name) {
        const std::lock_guard lock(mutex_);
        if (is_fixed_ || members_.size() == max_size_) return nullptr;
        try {
            members_.push_back(std::make_unique<member_type>(queue().join(), budget_));
            progress_.join(name);
        } catch (...) {
            members_.resize(progress_.size());
            is_fixed_ = true;  // the queue's numbers may now be ahead of ours
            throw;
        }
        return members_.back().get();
    }

    future<channel_state> start(member_type& own, checkpoint_id id) {
        const locked_change guard(*this);
        is_fixed_ = true;
        future<channel_state> result = progress_.start(own.number, id);
        if (!result.is_ready()) own.sender.open(id);
        return result;
    }

    [[gnu::always_inline]] void add(member_type& own, writer_request request) {
        {
            const deferred_wake_up wake(*this);
            if (own.sender.try_add(request)) [[likely]] {
                return;
            }
        }
        add_slowly(own, request);
    }

    void add_later(member_type& own, checkpoint_id id, channel_id channel,
                   future<buffer_list<Use>> data) {
        (void)data.is_ready();  // throws for an empty future, before anything is queued
        std::weak_ptr<writer_waker<>> group;  // stays empty if the data is not wanted
        auto buffers = std::make_shared<buffer_list<Use>>();
        deferred<promise<void>, Use> arrival;
        if (const locked_change guard(*this);
            progress_.accepts(own.number, id, channel_side::output)) {
            std::list entry{buffers};
            own.sender.add_when(arrival.get_future(), id, channel);
            own.late.splice(own.late.end(), entry);
            progress_.expect_future(own.number, id);
            own.changed.notify_all();
            group = weak_from_this();
        }
        auto arrive = [group, &own, id, buffers,
                       arrival = std::move(arrival)](result<buffer_list<Use>> outcome) mutable {
            if (const auto alive = group.lock()) {
                static_cast<writer_group&>(*alive).receive(own, id, outcome, *buffers);
            }
            arrival.set_value();
        };
        receive_at_once(std::move(data), std::move(arrive));
    }

    void finish(member_type& own, checkpoint_id id, channel_side side) {
        const locked_change guard(*this);
        if (!progress_.accepts(own.number, id, side)) return;
        own.sender.shut(id, side);
        own.changed.notify_all();
        if (progress_.finish(own.number, id, side)) own.sender.add_finish(id);
    }

    void abort(member_type& own, checkpoint_id id, std::exception_ptr cause) {
        const locked_change guard(*this);
        if (progress_.has_left(own.number)) return;
        if (!cause) cause = make_failure(errc::cancelled, progress_.name(own.number) + " aborted");
        progress_.abort(own.number, id, std::move(cause));
    }

    void leave(member_type& own, bool cancelling) noexcept {
        const locked_change guard(*this);
        is_fixed_ = true;
        progress_.leave(own.number, cancelling);
        offer_room(own);
    }

    bool has_room(member_type& own, std::size_t bytes) {
        const locked_change guard(*this);
        if (own.sender.has_room(bytes)) return true;
        own.sender.flush();
        return false;
    }

    future<void> ready(member_type& own, std::size_t bytes) {
        const locked_change guard(*this);
        list_as_waiting(own);
        future<void> room =
            own.want_room.emplace_back(bytes, deferred<promise<void>, Use>()).second.get_future();
        offer_room(own);
        return room;
    }

    channel_writer_status status(const member_type& own) {
        const std::lock_guard lock(mutex_);
        channel_writer_status report{.group = number_,
                                     .closed = progress_.has_left(own.number),
                                     .queued_bytes = own.sender.queued()};
        progress_.report(report);
        return report;
    }

protected:
    ~writer_group() = default;

    /// Holds the mutex. At its end it tells the senders and the dispatcher what has changed in
    /// `progress_`, unlocks, and only then settles futures, which may call back or free the group.
    class locked_change {
    public:
        explicit locked_change(writer_group& group)
            : group_(group), lock_(group.mutex_), wake_(group) {}
        locked_change(const locked_change&) = delete;
        locked_change& operator=(const locked_change&) = delete;

        ~locked_change() {
            writer_outcomes<Use> outcomes = std::exchange(group_.progress_.outcomes, {});
            group_.apply_outcomes(outcomes);
            lock_.unlock();
            wake_.release();
            outcomes.settle();
        }

        /// May return early. If a wake-up of the dispatcher is deferred, sleeping could deadlock.
        void wait(std::condition_variable& changed) {
            if (!wake_.is_due()) changed.wait(lock_);
        }

    private:
        writer_group& group_;
        std::unique_lock<std::mutex> lock_;
        deferred_wake_up wake_;
    };

    /// Needs the mutex. Call it once the senders know what the dispatcher has taken.
    void serve_waiting_members() {
        for (member_type* own : waiting_) {
            offer_room(*own);
            if (own->wake_at && own->sender.taken() >= *own->wake_at) {
                own->wake_at.reset();
                own->changed.notify_all();
            }
            own->is_waiting = own->wake_at || !own->want_room.empty();
        }
        std::erase_if(waiting_, [](const member_type* own) { return !own->is_waiting; });
    }

    std::mutex mutex_;
    writer_progress<Use> progress_;
    std::vector<std::unique_ptr<member_type>> members_;  // fixed before any request is queued
    bool review_is_queued_ = false;

private:
    virtual writer_queue<Use>& queue() = 0;

    [[gnu::noinline]] void add_slowly(member_type& own, writer_request& request) {
        for (;;) {
            locked_change guard(*this);
            if (!progress_.accepts(own.number, request.id, request.side)) return;
            // Room behind a pending future may depend on the caller itself.
            const bool can_wait = may_wait_for_room() && !progress_.awaits_future(own.number);
            if (own.sender.add(request, can_wait)) return;
            if (!can_wait) return overflow(own, request.id);
            list_as_waiting(own);
            // Wake up once half of the queue is gone, so that each wake-up is worth its cost.
            if (!own.wake_at) own.wake_at = own.sender.taken() + (own.sender.queued() + 1) / 2;
            guard.wait(own.changed);
        }
    }

    void receive(member_type& own, checkpoint_id id, result<buffer_list<Use>>& outcome,
                 buffer_list<Use>& buffers) {
        const locked_change guard(*this);
        if (!progress_.future_arrived(own.number, id)) return;
        if (outcome && own.sender.queued() <= budget_) {
            buffers = std::move(outcome).value();
            for (const buffer& each : buffers) own.sender.count_late_data(weight_of(each));
        } else if (outcome) {
            overflow(own, id);
        } else {
            progress_.abort(own.number, id, std::move(outcome).failure());
        }
    }

    void overflow(const member_type& own, checkpoint_id id) {
        const std::string text =
            progress_.about(own.number, id) + " has " + std::to_string(own.sender.queued()) +
            " bytes queued and may not wait for room here; ask has_room() first, or raise " +
            "max_queued_bytes from " + std::to_string(budget_);
        progress_.abort(own.number, id, make_failure(errc::queue_full, text));
    }

    void list_as_waiting(member_type& own) {
        if (!own.is_waiting) waiting_.push_back(&own);
        own.is_waiting = true;
    }

    void offer_room(member_type& own) {
        own.want_room.remove_if([&](auto& wanted) {
            if (!own.sender.has_room(wanted.first) && !progress_.has_left(own.number)) return false;
            progress_.outcomes.given_room.push_back(std::move(wanted.second));
            return true;
        });
        if (!own.want_room.empty()) own.sender.flush();
    }

    void apply_outcomes(const writer_outcomes<Use>& outcomes) {
        for (const auto& failed : outcomes.failed) {
            member_type& own = *members_[failed.member];
            own.sender.shut(failed.id, channel_side::input);
            own.sender.shut(failed.id, channel_side::output);
            if (failed.had_futures) own.sender.abandon_futures();
            own.changed.notify_all();
        }
        if (outcomes.needs_review && !std::exchange(review_is_queued_, true)) {
            members_.front()->sender.ask_for_review();
        }
    }

    std::vector<member_type*> waiting_;
    std::size_t max_size_;
    std::uint64_t budget_;
    std::size_t number_;
    bool is_fixed_ = false;
};

}  // namespace tidegate::detail
