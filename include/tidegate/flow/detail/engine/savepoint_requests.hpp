// The savepoints that a running job has been asked for. Each waits for the next checkpoint, and the
// store then keeps that checkpoint until it has been copied.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/store_options.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/flow/detail/savepoint/calls.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

/// Any thread may use it.
template <class Use = on_use>
class savepoint_requests : public std::enable_shared_from_this<savepoint_requests<Use>> {
public:
    struct request {
        saved_point to;
        deferred<promise<checkpoint_id>, Use> done{};
    };

    future<checkpoint_id> ask(saved_point to) {
        if (!to) raise(errc::invalid_argument, "save() takes a tidegate::savepoint_in(directory)");
        request added{std::move(to)};
        future<checkpoint_id> answer = added.done.get_future();
        std::unique_lock lock(mutex_);
        if (!is_closed_) {
            waiting_.push_back(std::move(added));
            return answer;
        }
        lock.unlock();
        refuse(added);
        return answer;
    }

    [[nodiscard]] bool has_waiting() {
        const std::lock_guard lock(mutex_);
        return !waiting_.empty();
    }

    std::vector<request> take_waiting() {
        const std::lock_guard lock(mutex_);
        return std::exchange(waiting_, {});
    }

    /// Comes before the checkpoint after `id` is published. Calls `on_end` as each copy ends.
    void copy(std::vector<request> requests, const storage_site& job, checkpoint_id id,
              const std::function<void()>& on_end) {
        for (request& each : requests) {
            change([&] { copying_.push_back(id); });
            (void)each.to.calls->save(job, id, each.to)
                .handle(inline_executor{},
                        [self = this->shared_from_this(), done = std::move(each.done), id,
                         on_end](result<checkpoint_id> outcome) mutable {
                            done.set_result(std::move(outcome));
                            auto& ids = self->copying_;
                            self->change([&] { ids.erase(std::ranges::find(ids, id)); });
                            on_end();
                        });
        }
    }

    [[nodiscard]] bool is_copying() {
        const std::lock_guard lock(mutex_);
        return !copying_.empty();
    }

    /// Returns the requests that were waiting. Later ones fail.
    std::vector<request> close() {
        change([&] { is_closed_ = true; });
        return take_waiting();
    }

    static void refuse(request& unserved) {
        unserved.done.set_exception(make_failure(
            errc::closed, "the job has ended; make its savepoint with tidegate::make_savepoint"));
    }

    /// The options, with a retention that also keeps what is being copied.
    checkpoint_store_options keeping_copies(checkpoint_store_options options) {
        if (!options.retention) return options;
        options.retention = [self = this->shared_from_this(), keeps = std::move(options.retention)](
                                checkpoint_id id, std::size_t newer) {
            if (keeps(id, newer)) return true;
            const std::lock_guard lock(self->mutex_);
            return std::ranges::find(self->copying_, id) != self->copying_.end();
        };
        return options;
    }

private:
    void change(std::invocable auto work) {
        const std::lock_guard lock(mutex_);
        work();
    }

    std::mutex mutex_;
    std::vector<request> waiting_;
    std::vector<checkpoint_id> copying_;
    bool is_closed_ = false;
};

}  // namespace tidegate::detail
