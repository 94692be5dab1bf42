// One node for each call in a chain: the callable, the executor's task and the next future's state.
#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/detail/traits.hpp>

namespace tidegate::detail {

/// Passes the result of a future that a callable returned to the state that stands for the call.
template <class Reader, payload T, future_policy Policy>
class forward_node final : public continuation, public allocated_by<typename Policy::allocation> {
public:
    [[nodiscard]] static continuation* connect(Reader source, future_state<T, Policy>& target) {
        auto* node = new forward_node(std::move(source), target);
        return node->source_->attach(node);
    }

    continuation* resume() noexcept override {
        future_state<T, Policy>& target = target_;
        target.store_from(std::move(source_));
        delete this;
        return target.publish();
    }

    void* replaceable_input() noexcept override { return &source_; }

private:
    forward_node(Reader&& source, future_state<T, Policy>& target) noexcept
        : source_(std::move(source)), target_(target) {}

    Reader source_;
    future_state<T, Policy>& target_;
};

/// A state that is produced by calling an `F`. Each way to settle it destroys the callable first,
/// so that its captures go on its executor and before anyone can see the result. Each returns the
/// continuation that is due, and may free the node.
template <payload T, future_policy Policy, std::move_constructible F>
class call_state : public future_state<T, Policy> {
public:
    call_state(const call_state&) = delete;
    call_state& operator=(const call_state&) = delete;
    ~call_state() override {}  // NOLINT(modernize-use-equals-default): callable_ is gone by now

protected:
    explicit call_state(F&& callable) : callable_(std::move(callable)) {}

    /// Settles with what `call(callable)` returns, throws, or promises by returning a future.
    template <std::invocable<F&&> Call>
    continuation* settle_by(Call call) noexcept {
        const auto work = [&]() -> decltype(auto) { return call(std::move(callable_)); };
        if constexpr (any_future<decltype(work())>) {
            using reader = reader_of<decltype(work())>;
            reader inner;
            try {
                inner = future_access::take(work());
            } catch (...) {
                this->store_failure(std::current_exception());
            }
            if (inner) return settle_from(std::move(inner));
        } else {
            this->store_outcome_of(work);
        }
        return finish();
    }

    /// Settles with the result of another state, now or when it comes.
    template <class Reader>
    continuation* settle_from(Reader source) noexcept {
        if (source->is_ready()) {
            this->store_from(std::move(source));
            return finish();
        }
        std::destroy_at(std::addressof(callable_));
        if constexpr (std::same_as<Reader, state_reader<T, Policy>>) {
            if (continuation* due = nullptr; this->redirect_to(source, due)) return due;
        }
        try {
            return forward_node<Reader, T, Policy>::connect(std::move(source), *this);
        } catch (...) {
            this->store_failure(std::current_exception());
        }
        return this->publish();
    }

    continuation* settle_failed(std::exception_ptr failure) noexcept {
        this->store_failure(std::move(failure));
        return finish();
    }

private:
    continuation* finish() noexcept {
        std::destroy_at(std::addressof(callable_));
        return this->publish();
    }

    union {
        F callable_;
    };
};

/// The node of `async`.
template <payload T, future_policy Policy, std::invocable F>
class async_node final : public call_state<T, Policy, F>, public task_node {
public:
    explicit async_node(F&& callable) : call_state<T, Policy, F>(std::move(callable)) {}

    void run() noexcept override {
        end_task_with(this->settle_by([](F&& f) -> decltype(auto) { return std::move(f)(); }));
    }

    void drop() noexcept override {
        resume_chain(this->settle_failed(stock_failure<errc::executor_closed>()));
    }
};

/// Which outcomes of its input a continuation's callable receives. The others pass it by.
enum class takes { value, failure, either };

template <takes Takes, class F, payload In>
decltype(auto) call_with(F&& callable, result<In>& input) {
    if constexpr (Takes == takes::either) {
        return std::forward<F>(callable)(std::move(input));
    } else if constexpr (Takes == takes::failure) {
        return std::forward<F>(callable)(std::exception_ptr(input.failure()));
    } else if constexpr (std::is_void_v<In>) {
        return std::forward<F>(callable)();
    } else {
        return std::invoke(std::forward<F>(callable), std::move(input.value()));
    }
}

/// What the two nodes of `then`, `recover` and `handle` share. Every way to settle uses up the
/// input, so freeing the node has nothing to destroy.
template <takes Takes, payload In, payload Out, future_policy Policy, class F>
class then_state : public call_state<Out, Policy, F>, public continuation {
public:
    then_state(const then_state&) = delete;
    then_state& operator=(const then_state&) = delete;
    ~then_state() override {}  // NOLINT(modernize-use-equals-default): input_ is null by now

    void start(state_reader<In, Policy> input) noexcept {
        resume_chain((*std::construct_at(&input_, std::move(input)))->attach(this));
    }

    void* replaceable_input() noexcept final { return &input_; }

protected:
    explicit then_state(F&& callable) : call_state<Out, Policy, F>(std::move(callable)) {}

    continuation* settle() noexcept {
        if constexpr (Takes == takes::value) {
            if (!input_->outcome().has_value()) return pass_failure_on();
        } else if constexpr (Takes == takes::failure) {
            if (input_->outcome().has_value()) return this->settle_from(std::move(input_));
        }
        // Returns by value, as the callable may return a reference into the input.
        return this->settle_by([this](F&& callable) {
            const read_outcome input(input_);
            return call_with<Takes>(std::move(callable), *input);
        });
    }

    continuation* settle_closed() noexcept {
        const std::exception_ptr& closed = stock_failure<errc::executor_closed>();
        // A failure that can go no further is reported as unread, unless it is this very one.
        if (input_->outcome().failure() == closed) input_.release()->discard();
        input_.reset();
        return this->settle_failed(closed);
    }

private:
    [[gnu::cold, gnu::noinline]] continuation* pass_failure_on() noexcept {
        std::exception_ptr failure = read_outcome(input_)->failure();
        return this->settle_failed(std::move(failure));
    }

    union {
        state_reader<In, Policy> input_;
    };
};

/// A continuation that is its executor's task.
template <takes Takes, payload In, payload Out, future_policy Policy, executor Executor, class F>
class then_node final : public then_state<Takes, In, Out, Policy, F>, public task_node {
public:
    then_node(Executor&& place, F&& callable)
        : then_node::then_state(std::move(callable)), executor_(std::move(place)) {}

    continuation* resume() noexcept override {
        post(std::move(executor_), this);
        return nullptr;
    }

    continuation* resume_in(executor_ref running) noexcept override {
        return running.is(executor_) ? this->settle() : resume();
    }

    void run() noexcept override { end_task_with(this->settle()); }
    void drop() noexcept override { resume_chain(this->settle_closed()); }

private:
    [[no_unique_address]] Executor executor_;
};

/// An inline continuation needs no task.
template <takes Takes, payload In, payload Out, future_policy Policy, class F>
class then_node<Takes, In, Out, Policy, inline_executor, F> final
    : public then_state<Takes, In, Out, Policy, F> {
public:
    then_node(inline_executor /*place*/, F&& callable)
        : then_node::then_state(std::move(callable)) {}

    continuation* resume() noexcept override { return this->settle(); }
};

}  // namespace tidegate::detail
