// The job of a callable that returns a plain value, a future, or work that becomes a future.
#pragma once

#include <exception>
#include <type_traits>
#include <utility>

#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/detail/runner/callable_job.hpp>

namespace tidegate::detail {

/// The job is the continuation of that future, so waiting for it allocates nothing.
template <class Types, job_callable<Types> F, bool WantsResult>
class future_job final : public callable_job<Types, F, WantsResult>, continuation {
    using value = job_value_t<Types, F>;
    using returned = job_return_t<Types, F>;
    // A value that the callable returns directly is put in a future only if the caller wants the
    // value.
    using outcome = std::conditional_t<
        any_future<returned>, returned,
        future<std::conditional_t<WantsResult || indirect_work<returned>, value, void>>>;

public:
    using callable_job<Types, F, WantsResult>::callable_job;

    [[gnu::always_inline]] bool start() noexcept override {
        try {
            if constexpr (any_future<returned>) {
                outcome_ = future_access::take(this->call());
            } else if constexpr (indirect_work<returned>) {
                outcome_ =
                    future_access::take(future_of_work(this->core->get_executor(), this->call()));
            } else if constexpr (any_result<returned> && WantsResult && !std::is_void_v<value>) {
                outcome_ = future_access::take(make_ready_future<value>(this->call().value()));
            } else if constexpr (any_result<returned>) {
                (void)this->call().value();
                return true;
            } else if constexpr (WantsResult && !std::is_void_v<value>) {
                outcome_ = future_access::take(make_ready_future<value>(this->call()));
            } else {
                (void)this->call();
                return true;
            }
        } catch (...) {
            outcome_ = failed_with(std::current_exception());
        }
        if (outcome_->is_ready()) return true;
        this->core->hold_for_job();
        if (outcome_->attach(this) != nullptr) post(this->core->get_executor(), this);
        return false;
    }

    [[gnu::always_inline]] job_ending finish() noexcept override {
        auto ended = std::move(outcome_);
        [[maybe_unused]] auto caller = this->dispose(this);
        if (!ended) {
            if constexpr (WantsResult && std::is_void_v<value>) {
                if (caller) caller.set_outcome_of([] {});
            }
            return {};
        }
        const read_outcome read(ended);
        job_ending how{.failure = read->failure()};
        if constexpr (WantsResult) {
            how.was_delivered = static_cast<bool>(caller);
            if (caller) caller.set_result(std::move(*read));
        } else if constexpr (any_work<returned> && any_result<value>) {
            if (!how.failure) how.failure = read->value().failure();
        }
        return how;
    }

private:
    void* replaceable_input() noexcept override { return &outcome_; }

    // If the task that finished the future is one of the runner's executor, there is no hop to
    // make.
    continuation* resume() noexcept override {
        const auto& home = this->core->get_executor();
        using traits = serial_traits<typename Types::policy::executor_type>;
        is_at_end_of_task() && traits::is_in_task(home) ? run() : post(home, this);
        return nullptr;
    }

    continuation* resume_in(executor_ref running) noexcept override {
        if (!running.is(this->core->get_executor())) return resume();
        run();
        return nullptr;
    }

    void run() noexcept override { this->report_end(*this); }

    void drop() noexcept override {
        // The caller's future is about to fail with this very failure, so it is not unread.
        if (WantsResult &&
            outcome_->outcome().failure() == stock_failure<errc::executor_closed>()) {
            outcome_.release()->discard();
        }
        outcome_.reset();
        this->report_drop();
    }

    static reader_of<outcome> failed_with(std::exception_ptr failure) {
        using future_type = std::remove_cvref_t<outcome>;
        return future_access::take(
            make_failed_future<typename future_type::value_type, typename future_type::policy_type>(
                std::move(failure)));
    }

    reader_of<outcome> outcome_;  // null after a plain success
};

}  // namespace tidegate::detail
