// One task or action of a `keyed_runner`, from its admission until its future has settled.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/epoch.hpp>
#include <tidegate/order/event_time.hpp>
#include <tidegate/order/key_lane.hpp>
#include <tidegate/order/pledges.hpp>

namespace tidegate::detail {

/// A job is also the continuation of the future that it returned, and the task that carries the
/// news back to the runner's executor, so a record costs one node.
template <class Core>
class runner_job : public task_node, public continuation, public pooled {
public:
    /// How a job ended.
    struct ending {
        std::exception_ptr failure;
        bool was_delivered = false;  // to a future that the caller asked for
    };

    virtual ~runner_job() = default;

    /// Calls the callable. Returns true if that was all; otherwise `Core::resume` follows.
    virtual bool start() noexcept = 0;

    /// Frees a job that has ended, and then gives its result to whoever asked for it.
    virtual ending finish() noexcept = 0;

    /// Frees a job that will not start, and fails its future with `errc::cancelled`.
    virtual void discard() noexcept = 0;

    Core* core = nullptr;
    typename Core::epoch* epoch = nullptr;
    typename Core::lane* lane = nullptr;  // null for an action
    task_rank rank;

protected:
    /// The job holds a reference to the core from here until it is run or dropped.
    void await(auto& pending) noexcept {
        (void)core->share().release();
        if (pending->attach(this) != nullptr) (void)resume();
    }

    void drop() noexcept override {
        const typename Core::ref held(core);
        held->on_executor_closed();
        delete this;
    }

private:
    continuation* resume() noexcept final {
        post(core->get_executor(), this);
        return nullptr;
    }

    void run() noexcept final { typename Core::ref(core)->resume(*this); }
};

struct job_discarder {
    void operator()(auto* job) const noexcept { job->discard(); }
};

/// A job that has not been queued yet.
template <class Core>
using job_ptr = std::unique_ptr<runner_job<Core>, job_discarder>;

/// What a task, trigger or action may take as its argument. It stays valid until the future that
/// the callable returned has settled, so continuations on the runner's executor may use it too.
template <class Core>
class runner_context {
public:
    using key_type = typename Core::key_type;

    explicit runner_context(runner_job<Core>& job) noexcept : job_(job) {}
    runner_context(const runner_context&) = delete;
    runner_context& operator=(const runner_context&) = delete;
    ~runner_context() = default;

    /// The key that the task holds. Throws `errc::no_state` in a trigger or an action.
    [[nodiscard]] const key_type& key() const { return lane().key; }

    [[nodiscard]] epoch_id epoch() const noexcept { return job_.epoch->id; }

    /// Queues a task that belongs to this one's epoch and goes before every task of `key` that was
    /// submitted later than this one. It skips admission; beyond `max_derived` it throws
    /// `errc::queue_full`.
    template <std::move_constructible F>
    void derive(key_type key, F callable);

    // These need `with_event_timers`.

    /// Sets a timer for the task's key. Returns false if there is one at that time already. If the
    /// time is not above `watermark()`, it fires as soon as this task has finished.
    bool set_timer(event_time time) { return job_.core->timers().set(lane(), time); }

    /// Returns false if the key has no timer at that time.
    bool delete_timer(event_time time) { return job_.core->timers().erase(lane(), time); }

    /// The watermark that this task would see if everything ran one at a time.
    [[nodiscard]] event_time watermark() const { return job_.core->timers().watermark_of(job_); }

private:
    [[nodiscard]] typename Core::lane& lane() const {
        if (job_.lane == nullptr) raise(errc::no_state, "a trigger or an action holds no key");
        return *job_.lane;
    }

    runner_job<Core>& job_;
};

template <class F, class Core>
concept takes_context = !std::invocable<F&> && std::invocable<F&, runner_context<Core>&>;

template <class F, class Core>
concept job_callable = std::invocable<F&> || takes_context<F, Core>;

template <class Core, job_callable<Core> F>
using job_return_t =
    typename std::conditional_t<std::invocable<F&>, std::invoke_result<F&>,
                                std::invoke_result<F&, runner_context<Core>&>>::type;

template <class Core, job_callable<Core> F>
using job_value_t = unwrapped_t<job_return_t<Core, F>>;

/// Takes the place of a member that a job has no use for. `Slot` lets several share an address.
template <int Slot>
struct absent {
    absent() = default;
    explicit absent(auto& /*ignored*/) noexcept {}
};

template <class Core, job_callable<Core> F, bool WantsResult>
class job_of final : public runner_job<Core> {
    using base = runner_job<Core>;
    using value = job_value_t<Core, F>;
    using returned = job_return_t<Core, F>;
    // What comes at once is put in a future only if it has to be kept for the caller.
    using outcome = std::conditional_t<
        any_future<returned>, returned,
        future<std::conditional_t<WantsResult || any_lazy<returned>, value, void>>>;

public:
    job_of(Core& home, F&& callable) : callable_(std::move(callable)) { this->core = &home; }

    future<value> promise_result()
        requires WantsResult
    {
        return this->core->promises().make(receipt_);
    }

    bool start() noexcept override {
        try {
            if constexpr (any_future<returned>) {
                outcome_ = future_access::take(call());
            } else if constexpr (any_lazy<returned>) {
                outcome_ = future_access::take(start_here(this->core->get_executor(), call()));
            } else if constexpr (WantsResult && !std::is_void_v<value>) {
                outcome_ = future_access::take(make_ready_future<value>(call()));
            } else {
                (void)call();
                return true;
            }
        } catch (...) {
            outcome_ = failed_with(std::current_exception());
        }
        if (outcome_->is_ready()) return true;
        this->await(outcome_);
        return false;
    }

    typename base::ending finish() noexcept override {
        auto ended = std::move(outcome_);
        auto caller = dispose();
        if (!ended) {
            if constexpr (WantsResult && std::is_void_v<value>) {
                if (caller) caller.set_outcome_of([] {});
            }
            return {};
        }
        const read_outcome read(ended);
        typename base::ending how{.failure = read->failure()};
        if constexpr (WantsResult) {
            how.was_delivered = static_cast<bool>(caller);
            if (caller) caller.set_result(std::move(*read));
        }
        return how;
    }

    void discard() noexcept override {
        if constexpr (WantsResult) {
            if (auto caller = dispose()) caller.set_failure(stock_failure<errc::cancelled>());
        } else {
            dispose();
        }
    }

    void* replaceable_input() noexcept override { return &outcome_; }

private:
    void drop() noexcept override {
        // The caller's future is about to fail with this very failure, so it is not unread.
        if (WantsResult &&
            outcome_->outcome().failure() == stock_failure<errc::executor_closed>()) {
            outcome_.release()->discard();
        }
        base::drop();
    }

    decltype(auto) call() {
        if constexpr (takes_context<F, Core>) {
            return callable_(context_);
        } else {
            return callable_();
        }
    }

    static reader_of<outcome> failed_with(std::exception_ptr failure) {
        using future_type = std::remove_cvref_t<outcome>;
        return future_access::take(
            make_failed_future<typename future_type::value_type, typename future_type::policy_type>(
                std::move(failure)));
    }

    /// Returns the promise of the result, if there is one to keep.
    auto dispose() noexcept {
        const std::unique_ptr<job_of> self(this);
        if constexpr (WantsResult) {
            return this->core->promises().redeem(receipt_);
        } else {
            return absent<0>{};
        }
    }

    reader_of<outcome> outcome_;  // null after a plain success
    [[no_unique_address]] F callable_;
    [[no_unique_address]] std::conditional_t<takes_context<F, Core>, runner_context<Core>,
                                             absent<1>>
        context_{static_cast<base&>(*this)};
    [[no_unique_address]] std::conditional_t<WantsResult, pledges::receipt<value>, absent<2>>
        receipt_{};
};

template <class F, class Core>
consteval bool check_job_callable() {
    static_assert(job_callable<F, Core>,
                  "tidegate::keyed_runner: a task or an action must be callable with no arguments "
                  "or with a keyed_runner::context&. Capture what it needs.");
    return job_callable<F, Core>;
}

/// `job_value_t` for signatures, where a wrong callable would otherwise give "no matching call".
template <class Core, class F>
struct checked_job {
    static_assert(check_job_callable<F, Core>());
    using value = job_value_t<Core, F>;
};

template <class Core, std::move_constructible F>
job_ptr<Core> make_job(Core& core, F callable) {
    if constexpr (check_job_callable<F, Core>()) {
        return job_ptr<Core>(new job_of<Core, F, false>(core, std::move(callable)));
    }
}

/// A job, and a future of its result.
template <class Core, job_callable<Core> F>
std::pair<job_ptr<Core>, future<job_value_t<Core, F>>> make_job_with_result(Core& core,
                                                                            F callable) {
    auto* job = new job_of<Core, F, true>(core, std::move(callable));
    job_ptr<Core> owned(job);
    return {std::move(owned), job->promise_result()};
}

template <class Core>
template <std::move_constructible F>
void runner_context<Core>::derive(key_type key, F callable) {
    Core& core = *job_.core;
    core.derive(job_, std::move(key), make_job(core, std::move(callable)));
}

}  // namespace tidegate::detail
