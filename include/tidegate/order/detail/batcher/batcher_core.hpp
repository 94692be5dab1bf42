// Sends the batches of a `batcher` to its back end, delivers their answers, and reuses them.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>

#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/batch.hpp>
#include <tidegate/order/batcher_options.hpp>
#include <tidegate/order/detail/batcher/call_buffer.hpp>
#include <tidegate/order/detail/batcher/unsent_batches.hpp>

namespace tidegate::detail {

/// The `batcher`, a posted flush and each batch in flight hold a reference. Only the executor may
/// use this class, except for fail_unsent() and the destructor.
template <std::move_constructible Request, payload Response, serial_executor Executor>
class batcher_core : public ref_counted<batcher_core<Request, Response, Executor>> {
public:
    using ref = typename ref_counted<batcher_core>::ref;
    using request_type = Request;
    using response_type = Response;
    using back_end = unique_function<future<void>(batch<Request, Response>)>;

    batcher_core(Executor place, back_end serve, batcher_options options)
        : executor_(std::move(place)),
          unsent_(options),
          serve_(std::move(serve)),
          max_in_flight_(options.max_batches_in_flight) {}

    batcher_core(const batcher_core&) = delete;
    batcher_core& operator=(const batcher_core&) = delete;

    ~batcher_core() {
        while (task_node* unused = spare_.pop()) delete static_cast<batch_node*>(unused);
    }

    [[gnu::always_inline]] void enter() const {
        if (!owner_.running_in_this_thread()) [[unlikely]] {
            raise(errc::wrong_thread,
                  "a batcher belongs to its executor; hop there first with then(executor, f)");
        }
    }

    // These two move the request into a batch, and call `bind` with its `batch_caller`. If they
    // throw, nothing was added.

    /// Does no more than that. Returns false, with nothing changed, if more has to be done.
    [[gnu::always_inline]] bool add_quickly(Request& request, const auto& bind) {
        return unsent_.add_without_lock(request, bind);
    }

    /// Returns why the request is refused, or null.
    [[gnu::noinline]] std::exception_ptr add_slowly(Request& request, const auto& bind) {
        const auto make_batch = [this] {
            return spare_.empty() ? new batch_node(*this) : static_cast<batch_node*>(spare_.pop());
        };
        auto added = unsent_.add(request, bind, make_batch, has_room());
        if (added.filled_batch || added.needs_flush) {
            // A closed executor destroys a waiting coroutine at once, which may own the batcher.
            const ref held = this->share();
            added.filled_batch ? send_batches(false) : post_flush();
        }
        return std::move(added.refusal);
    }

    [[gnu::always_inline]] future<Response> submit(Request&& request) {
        future<Response> answer;
        if (add_quickly(request, opener(answer))) [[likely]] {
            return answer;
        }
        return submit_slowly(std::move(request));
    }

    /// Sends what the back end has room for.
    void send_batches(bool partial_too) noexcept {
        if (std::exchange(sending_, true)) return;
        const task_scope back_end_may_not_wait;
        while (has_room()) {
            batch_node* next = unsent_.take(partial_too);
            if (next == nullptr) break;
            ++in_flight_;
            next->send();
        }
        sending_ = false;
    }

    [[nodiscard]] batcher_status status() {
        return {.queued = unsent_.size(), .batches_in_flight = in_flight_};
    }

    void close() noexcept { unsent_.close(); }

    void fail_unsent(const std::exception_ptr& cause) noexcept {
        unsent_.cancel(cause, owner_.running_in_this_thread());
    }

private:
    /// A batch. The node is also the continuation of the back end's future, and the one task that
    /// delivers all the answers on the executor.
    class batch_node final : public task_node,
                             public continuation,
                             public call_buffer<Request, Response> {
    public:
        explicit batch_node(batcher_core& core) noexcept : core_(core) {}

        void send() noexcept {
            (void)core_.share().release();  // until it is run or dropped
            try {
                served_ = future_access::take(core_.serve_(this->calls()));
            } catch (...) {
                served_ = future_access::take(make_failed_future(std::current_exception()));
            }
            if (served_->attach(this) != nullptr) (void)resume();
        }

        void fail_all(const std::exception_ptr& cause) noexcept {
            this->consume(
                [&cause](auto* call, auto* /*end*/) { call_access::caller(*call).fail(cause); });
        }

    private:
        continuation* resume() noexcept override {
            post(core_.executor_, this);
            return nullptr;
        }

        void run() noexcept override {
            const ref core(&core_);
            --core->in_flight_;
            core->send_batches(false);  // keeps the back end busy meanwhile
            if (const std::exception_ptr failure = read_outcome(served_)->failure()) {
                fail_all(failure);
            } else {
                deliver_all();
            }
            core->spare_.push(this);
            // While the back end has no room, the next batch to be answered sees to the flush.
            if (core->has_room() && core->unsent_.claim_flush()) core->post_flush();
        }

        void deliver_all() noexcept {
            const executor_ref running(&core_.executor_);
            this->consume([running](auto* call, const auto* end) {
                if (end - call > 4) [[likely]] {
                    call_access::caller(call[4]).prefetch();
                    call_access::caller(call[2]).prefetch_consumer();
                }
                call_access::deliver(*call, running);
            });
        }

        void drop() noexcept override {
            const ref core(&core_);
            const std::unique_ptr<batch_node> self(this);
            fail_all(stock_failure<errc::executor_closed>());
            core->fail_unsent(stock_failure<errc::executor_closed>());
        }

        batcher_core& core_;
        reader_of<future<void>> served_;
    };

    /// Sends a batch that is not full. At most one is posted at a time.
    struct flush_task final : task_node {
        explicit flush_task(batcher_core& of) noexcept : core(of) {}

        void run() noexcept override {
            const ref held(&core);
            held->unsent_.end_flush();
            held->send_batches(true);
        }

        void drop() noexcept override {
            const ref held(&core);
            held->fail_unsent(stock_failure<errc::executor_closed>());
            held->unsent_.end_flush();
        }

        batcher_core& core;
    };

    static auto opener(future<Response>& answer) noexcept {
        return [&answer](auto& caller) { answer = caller.open_future(); };
    }

    [[gnu::noinline]] future<Response> submit_slowly(Request request) {
        future<Response> answer;
        if (std::exception_ptr refusal = add_slowly(request, opener(answer))) {
            return make_failed_future<Response>(std::move(refusal));
        }
        return answer;
    }

    [[nodiscard]] bool has_room() const noexcept { return in_flight_ < max_in_flight_; }

    void post_flush() noexcept {
        (void)this->share().release();  // until it is run or dropped
        if constexpr (requires { executor_.on_idle(task{}); }) {
            call_or_report([this] { executor_.on_idle(task(static_cast<task_node*>(&flush_))); });
        } else {
            post(executor_, &flush_);
        }
    }

    const Executor executor_;
    const owner_of_t<Executor> owner_ = owner_of(executor_);
    unsent_batches<batch_node, serial_traits<Executor>::drops_serially> unsent_;
    back_end serve_;
    const std::size_t max_in_flight_;
    flush_task flush_{*this};
    task_queue spare_;
    std::size_t in_flight_ = 0;
    bool sending_ = false;
};

}  // namespace tidegate::detail
