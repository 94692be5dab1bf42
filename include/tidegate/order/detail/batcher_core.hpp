// The state of a `batcher`: its batches, which are filled, queued, sent and then reused.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/core/detail/unique_function.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/batch.hpp>
#include <tidegate/order/batcher_options.hpp>
#include <tidegate/order/detail/owner_task.hpp>

namespace tidegate::detail {

/// The `batcher` and each batch in flight hold a reference. A lock guards the unsent requests. Only
/// the executor takes the lock, unless the executor closes and another thread fails the requests.
template <std::move_constructible Request, payload Response, serial_executor Executor>
class batcher_core : public ref_counted<batcher_core<Request, Response, Executor>> {
public:
    using back_end = unique_function<future<void>(batch<Request, Response>)>;

    batcher_core(Executor place, back_end serve, batcher_options options)
        : executor_(std::move(place)), serve_(std::move(serve)), options_(options) {}

    batcher_core(const batcher_core&) = delete;
    batcher_core& operator=(const batcher_core&) = delete;

    ~batcher_core() {
        while (batch_node* unused = pop(spare_)) delete unused;
    }

    void enter() const {
        if (!owner_.running_in_this_thread()) [[unlikely]] {
            raise(errc::wrong_thread,
                  "a batcher belongs to its executor; hop there first with then(executor, f)");
        }
    }

    future<Response> submit(Request&& request) {
        bool is_full = false;
        future<Response> answer = [&] {
            const std::lock_guard guard(lock_);
            if (refusal_ || queued_ >= options_.max_queued) [[unlikely]] {
                return refuse();
            }
            if (!filling_) start_filling();
            future<Response> added = filling_->add(std::move(request));
            ++queued_;
            is_full = --filling_room_ == 0;
            if (is_full) full_.push(filling_.release());
            return added;
        }();
        if (is_full) {
            send_batches(false);
        } else {
            flush_when_idle();
        }
        return answer;
    }

    /// Sends what the back end has room for.
    void send_batches(bool partial_too) noexcept {
        if (std::exchange(sending_, true)) return;
        const task_scope back_end_may_not_wait;
        while (has_room()) {
            batch_node* next = take_unsent(partial_too);
            if (next == nullptr) break;
            ++in_flight_;
            next->send();
        }
        sending_ = false;
    }

    [[nodiscard]] batcher_status status() {
        const std::lock_guard guard(lock_);
        return {.queued = queued_, .batches_in_flight = in_flight_};
    }

    /// Any thread.
    void refuse_with(const std::exception_ptr& cause) noexcept {
        const std::lock_guard guard(lock_);
        if (!refusal_) refusal_ = cause;
    }

    /// Any thread.
    void fail_unsent(const std::exception_ptr& cause) noexcept {
        refuse_with(cause);
        while (const std::unique_ptr<batch_node> unsent{take_unsent(true)}) unsent->fail_all(cause);
    }

    /// Any thread.
    void on_executor_closed() noexcept { fail_unsent(stock_failure<errc::executor_closed>()); }

private:
    /// A batch. The node is also the continuation of the back end's future, and the one task that
    /// delivers all the answers on the executor.
    class batch_node final : public task_node, public continuation {
    public:
        explicit batch_node(batcher_core& core) noexcept : core_(core) {}

        /// If this throws, nothing was added or promised.
        future<Response> add(Request&& request) {
            auto& caller = call_access::caller(calls.emplace_back(std::move(request)));
            try {
                return caller.open();
            } catch (...) {
                calls.pop_back();
                throw;
            }
        }

        void send() noexcept {
            (void)core_.share().release();  // until it is run or dropped
            try {
                served_ = future_access::take(core_.serve_(calls));
            } catch (...) {
                served_ = future_access::take(make_failed_future(std::current_exception()));
            }
            if (served_->attach(this) != nullptr) (void)resume();
        }

        void fail_all(const std::exception_ptr& cause) noexcept {
            for (auto& call : calls) call_access::caller(call).set_failure(cause);
        }

        std::vector<batch_call<Request, Response>> calls;

    private:
        continuation* resume() noexcept override {
            post(core_.executor_, this);
            return nullptr;
        }

        void run() noexcept override {
            const typename batcher_core::ref core(&core_);
            --core->in_flight_;
            core->send_batches(false);  // keeps the back end busy meanwhile
            if (const std::exception_ptr failure = read_outcome(served_)->failure()) {
                fail_all(failure);
            } else {
                deliver_all();
            }
            calls.clear();
            core->spare_.push(this);
            core->flush_when_idle();
        }

        void deliver_all() noexcept {
            const auto end = calls.end();
            for (auto call = calls.begin(); call != end; ++call) {
                if (end - call > 8) {
                    call_access::caller(call[8]).prefetch();
                    call_access::caller(call[4]).prefetch_consumer();
                }
                call_access::deliver(*call);
            }
        }

        void drop() noexcept override {
            const typename batcher_core::ref core(&core_);
            const std::unique_ptr<batch_node> self(this);
            fail_all(stock_failure<errc::executor_closed>());
            core->on_executor_closed();
        }

        batcher_core& core_;
        reader_of<future<void>> served_;
    };

    static batch_node* pop(task_queue& nodes) noexcept {
        return static_cast<batch_node*>(nodes.pop());
    }

    [[nodiscard]] bool has_room() const noexcept {
        return in_flight_ < options_.max_batches_in_flight;
    }

    [[gnu::noinline]] void start_filling() {
        filling_.reset(spare_.empty() ? new batch_node(*this) : pop(spare_));
        filling_room_ = options_.max_batch;
    }

    batch_node* take_unsent(bool partial_too) noexcept {
        const std::lock_guard guard(lock_);
        batch_node* next = pop(full_);
        if (next == nullptr && partial_too && queued_ != 0) next = filling_.release();
        if (next != nullptr) queued_ -= next->calls.size();
        return next;
    }

    // While the back end has no room, no flush is needed: the next batch to be answered calls this
    // again.
    void flush_when_idle() noexcept {
        if (!flush_posted_ && has_room()) post_flush();
    }

    [[gnu::noinline]] void post_flush() noexcept {
        if (status().queued == 0) return;
        flush_posted_ = true;
        task_node* flush = make_owner_task(*this, [](batcher_core& core) {
            core.flush_posted_ = false;
            core.send_batches(true);
        });
        if constexpr (requires { executor_.on_idle(task{}); }) {
            call_or_report([&] { executor_.on_idle(task(flush)); });
        } else {
            post(executor_, flush);
        }
    }

    [[gnu::noinline]] future<Response> refuse() const {
        if (refusal_) return make_failed_future<Response>(refusal_);
        return make_failed_future<Response>(
            error(errc::queue_full,
                  std::to_string(queued_) +
                      " requests wait for the batcher's back end, which is max_queued"));
    }

    const Executor executor_;
    const owner_of_t<Executor> owner_ = owner_of(executor_);
    back_end serve_;
    const batcher_options options_;
    task_queue spare_;
    std::size_t in_flight_ = 0;
    bool sending_ = false;
    bool flush_posted_ = false;

    spin_lock lock_;
    std::unique_ptr<batch_node> filling_;
    std::size_t filling_room_ = 0;
    task_queue full_;
    std::size_t queued_ = 0;
    std::exception_ptr refusal_;
};

}  // namespace tidegate::detail
