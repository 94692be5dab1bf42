// What all subtasks of a queue share: who has joined, who has work, and whether the consumer knows.
//
//     consumer   work comes                 drain() begins   drain() ends
//     idle       -> awake, and is woken     -> awake
//     awake      nothing                    nothing          -> idle, if no work is left
//
// One mutex guards all of this, so work cannot come between the consumer's last look and its going
// idle. The atomics are hints that can be read without the mutex. A push takes the mutex only if
// its subtask was parked, and never from inside the gate, so sealing under it cannot deadlock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <tidegate/channel/detail/queue/subtask_state.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail {

template <class Request, class Policy>
class queue_shared_state {
public:
    using subtask_state = queue_subtask_state<Request, Policy>;
    using subtask_list = intrusive_queue<subtask_state>;

    struct urgent_entry : pooled {
        urgent_entry(subtask_state& sender, Request&& sent)
            : from(&sender), request(std::move(sent)) {}

        subtask_state* from;
        Request request;
        urgent_entry* next = nullptr;
    };

    explicit queue_shared_state(callback<void()> waker) {
        if (waker) waker_ = std::make_shared<const callback<void()>>(std::move(waker));
    }

    // For any thread.

    void join(const std::shared_ptr<subtask_state>& joiner) {
        const std::lock_guard lock(mutex_);
        if (closed_) raise(errc::closed, "this request queue is closed; no subtask can join it");
        joiner->id = joined_;
        subtasks_.emplace(joined_++, joiner);
    }

    /// Hands a subtask back to the consumer. The thread that unparked the subtask calls it.
    [[gnu::noinline]] void announce(subtask_state& unparked) noexcept {
        std::unique_lock lock(mutex_);
        if (is_cancelled()) return;
        add_announced(unparked);
        wake(lock);
    }

    [[nodiscard]] bool push_urgent(subtask_state& from, Request& request) {
        std::unique_lock lock(mutex_);
        if (from.is_sealed()) return false;
        urgent_.push(std::make_unique<urgent_entry>(from, std::move(request)));
        ++from.urgent;
        ++urgent_count_;
        interrupts_.fetch_or(urgent_bit, std::memory_order_relaxed);
        wake(lock);
        return true;
    }

    void leave(subtask_state& leaver) noexcept {
        std::unique_lock lock(mutex_);
        if (leaver.seal()) add_announced(leaver);
        if (!announced_.empty()) wake(lock);
    }

    void close() noexcept {
        std::unique_lock lock(mutex_);
        if (std::exchange(closed_, true)) return;
        for (const auto& [id, each] : subtasks_) {
            if (each->seal()) add_announced(*each);
        }
        wake(lock);
    }

    void cancel(bool call_waker) noexcept {
        decltype(waker_) silenced;
        std::unique_lock lock(mutex_);
        if (!call_waker) silenced.swap(waker_);
        if (is_cancelled()) return;
        closed_ = true;
        interrupts_.fetch_or(cancelled_bit, std::memory_order_relaxed);
        for (const auto& [id, each] : subtasks_) each->seal();
        if (consumer_ != nullptr) return;  // the consumer destroys the requests in end()
        destroy_requests(lock);
        wake(lock);
    }

    [[nodiscard]] queue_status status() const {
        const std::lock_guard lock(mutex_);
        queue_status report{closed_, !is_awake(), urgent_count_, {}};
        for (const auto& [id, each] : subtasks_) report.subtasks.push_back(each->status());
        return report;
    }

    [[nodiscard]] bool is_consuming_here() const noexcept {
        return consumer_.load(std::memory_order_relaxed) == current_thread();
    }

    // For the consumer.

    [[nodiscard]] bool is_awake() const noexcept { return awake_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool is_interrupted() const noexcept {
        return interrupts_.load(std::memory_order_relaxed) != 0;
    }
    [[nodiscard]] bool is_cancelled() const noexcept {
        return (interrupts_.load(std::memory_order_relaxed) & cancelled_bit) != 0;
    }

    void sleep() {
        std::unique_lock lock(mutex_);
        woken_.wait(lock, [this] { return is_awake(); });
    }

    /// Makes the caller the consumer until end(). Returns false if the queue is cancelled.
    [[nodiscard]] bool begin(bool draining) {
        const std::lock_guard lock(mutex_);
        if (consumer_ != nullptr) {
            raise(errc::wrong_thread,
                  "a request queue has one consumer, and it is at work; a handler may call "
                  "flush(), but not drain()");
        }
        if (is_cancelled()) return false;
        consumer_.store(current_thread(), std::memory_order_relaxed);
        if (draining) awake_.store(true, std::memory_order_relaxed);
        return true;
    }

    /// `may_go_idle` says that this was a drain and that it has parked all its subtasks.
    drain_result end(bool may_go_idle) noexcept {
        std::unique_lock lock(mutex_);
        consumer_.store(nullptr, std::memory_order_relaxed);
        if (is_cancelled()) destroy_requests(lock);
        const bool finished = is_finished();
        const bool has_work = finished || !announced_.empty() || urgent_count_ > 0;
        if (may_go_idle && !has_work) {
            awake_.store(false, std::memory_order_relaxed);
            return drain_result::idle;
        }
        if (has_work) wake(lock);  // an idle consumer may have had work during a flush()
        return finished ? drain_result::finished : drain_result::more;
    }

    void collect(subtask_list& active) noexcept {
        if (!has_announced_.load(std::memory_order_relaxed)) return;
        const std::lock_guard lock(mutex_);
        has_announced_.store(false, std::memory_order_relaxed);
        active.append(announced_);
    }

    /// Null if there is none. It stays in place until pop_urgent().
    [[nodiscard]] urgent_entry* first_urgent() noexcept {
        const std::lock_guard lock(mutex_);
        return is_cancelled() ? nullptr : urgent_.front();
    }

    std::unique_ptr<urgent_entry> pop_urgent() noexcept {
        const std::lock_guard lock(mutex_);
        if (--urgent_count_ == 0) interrupts_.fetch_and(~urgent_bit, std::memory_order_relaxed);
        ++urgent_taken_;
        return urgent_.pop();
    }

    [[nodiscard]] std::size_t urgent_taken() const noexcept { return urgent_taken_; }

    /// How many requests each subtask, and the urgent list, had been given by some moment.
    struct push_counts {
        std::vector<std::pair<subtask_state*, std::size_t>> subtasks;
        std::size_t urgent;
    };

    [[nodiscard]] push_counts pushed_so_far() const {
        const std::lock_guard lock(mutex_);
        push_counts now{{}, urgent_taken_ + urgent_count_};
        now.subtasks.reserve(subtasks_.size());
        for (const auto& [id, each] : subtasks_)
            now.subtasks.emplace_back(&*each, each->total_pushed());
        return now;
    }

    void forget(const subtask_state& finished) noexcept {
        const std::lock_guard lock(mutex_);
        subtasks_.erase(subtask_id{finished.id});
    }

private:
    static constexpr unsigned urgent_bit = 1;
    static constexpr unsigned cancelled_bit = 2;

    void add_announced(subtask_state& unparked) noexcept {
        announced_.push(&unparked);
        has_announced_.store(true, std::memory_order_relaxed);
    }

    [[nodiscard]] bool is_finished() const noexcept { return closed_ && subtasks_.empty(); }

    /// May unlock. A finished queue lets its waker go, which may be what keeps its owner alive.
    void wake(std::unique_lock<std::mutex>& lock) noexcept {
        if (consumer_ != nullptr || (is_awake() && !is_finished())) return;
        const auto waker = is_finished() ? std::exchange(waker_, nullptr) : waker_;
        const bool was_awake = awake_.exchange(true, std::memory_order_relaxed);
        lock.unlock();
        if (was_awake) return;
        woken_.notify_one();
        if (waker) call_or_report(*waker);
    }

    /// Destroys the requests of a cancelled queue, outside the lock since they may call back.
    void destroy_requests(std::unique_lock<std::mutex>& lock) noexcept {
        const auto subtasks = std::exchange(subtasks_, {});
        const subtask_list forgotten(std::move(announced_));
        owning_queue<urgent_entry> urgent(std::move(urgent_));
        urgent_count_ = 0;
        lock.unlock();
        urgent.clear();
        for (const auto& [id, each] : subtasks) each->clear();
        lock.lock();
    }

    // The consumer reads it before each request, after the acquire that showed the request. So an
    // urgent push that happened before that request's push is seen.
    std::atomic<unsigned> interrupts_{0};
    std::atomic<bool> has_announced_{false};
    std::atomic<bool> awake_{false};
    std::atomic<thread_id> consumer_{nullptr};

    mutable std::mutex mutex_;
    std::condition_variable woken_;
    std::shared_ptr<const callback<void()>> waker_;
    std::map<subtask_id, std::shared_ptr<subtask_state>> subtasks_;
    subtask_list announced_;
    owning_queue<urgent_entry> urgent_;
    std::size_t urgent_count_ = 0;
    std::size_t urgent_taken_ = 0;
    subtask_id joined_ = 0;
    bool closed_ = false;
};

}  // namespace tidegate::detail
