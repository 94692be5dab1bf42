// The job of a callable that returns a `lazy`.
#pragma once

#include <exception>
#include <type_traits>
#include <utility>

#include <tidegate/core/unread_failure.hpp>
#include <tidegate/future/detail/coroutine_chain.hpp>
#include <tidegate/order/detail/runner/callable_job.hpp>

namespace tidegate::detail {

/// The job runs the coroutine itself. So the coroutine needs no future, and the key is free as soon
/// as the coroutine returns.
template <class Types, job_callable<Types> F, bool WantsResult>
class coroutine_job final : public callable_job<Types, F, WantsResult>, coroutine_host {
    using value = job_value_t<Types, F>;

public:
    using callable_job<Types, F, WantsResult>::callable_job;

    [[gnu::always_inline]] bool start() noexcept override {
        try {
            chain_.begin(*this, this->call());
        } catch (...) {
            chain_.outcome.failure = std::current_exception();
            return true;
        }
        this->core->hold_for_job();
        if (!chain_.advance()) return false;
        this->core->release_for_job();  // the caller has a reference of its own
        return true;
    }

    [[gnu::always_inline]] job_ending finish() noexcept override {
        if constexpr (WantsResult) {
            result<value> outcome = std::move(chain_.outcome).as_result();
            auto caller = dispose_with_value();
            job_ending how{outcome.failure(), static_cast<bool>(caller)};
            if (caller) caller.set_result(std::move(outcome));
            return how;
        } else {
            job_ending how{.failure = std::move(chain_.outcome.failure)};
            if constexpr (any_result<value>) {
                if (!how.failure) how.failure = chain_.outcome.returned->failure();
            }
            dispose_with_value();
            return how;
        }
    }

private:
    /// The value goes first, since it may point into the callable's captures.
    [[gnu::always_inline]] auto dispose_with_value() noexcept {
        if constexpr (!std::is_void_v<value>) chain_.outcome.returned.reset();
        return this->dispose(this);
    }

    continuation* resume() noexcept override {
        post(this->core->get_executor(), this);
        return nullptr;
    }

    continuation* resume_in(executor_ref running) noexcept override {
        if (!running.is(this->core->get_executor())) return resume();
        run();
        return nullptr;
    }

    [[gnu::always_inline]] void run() noexcept override {
        if (chain_.advance()) this->report_end(*this);
    }

    void drop() noexcept override {
        chain_.abandon();
        if (!WantsResult) report_unread(stock_failure<errc::executor_closed>());
        this->report_drop();
    }

    void lend_executor(lent_executor& into) const override {
        lend(this->core->get_executor(), into);
    }

    coroutine_chain<value> chain_;
};

}  // namespace tidegate::detail
