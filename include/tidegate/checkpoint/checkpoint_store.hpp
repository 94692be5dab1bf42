// A checkpoint is many files, and a crash can come between any two. The store makes a checkpoint
// final with one manifest, which appears whole or not at all.
//
//     tidegate::checkpoint_store store{io.get_executor(), files, "orders"};
//     const tidegate::recovery_point from = store.take_over().get();
//     const tidegate::checkpoint_id last = from.checkpoint ? from.checkpoint->id : 0;
//     store.publish({.id = last + 1, .sources = {{"log", "17"}}}).get();
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/store/recovery.hpp>
#include <tidegate/checkpoint/detail/store/store_state.hpp>
#include <tidegate/checkpoint/recovery_plan.hpp>
#include <tidegate/checkpoint/store_options.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate {

/// Keeps a job's checkpoints in a directory of any file system. It has one writer at a time: the
/// last to call `take_over` fences out the others.
///
/// Thread safety: any thread. The work runs on `io`, one call at a time and in the order of the
/// calls. A call that waits for its turn holds no thread.
/// Lifetime: calls that were made go on after the store is destroyed.
class checkpoint_store {
public:
    /// Further calls fail with `errc::queue_full`.
    static constexpr std::size_t max_pending_calls = 64;

    template <class Use = detail::on_use>
    checkpoint_store(const any_executor& io, any_file_system files, std::string directory,
                     checkpoint_store_options options = {}) {
        const detail::manifest_directory<Use> root(std::move(files), std::move(directory),
                                                   options.checksum, stop_.get_token());
        shared_ = std::make_shared<state>(io, root, std::move(options.retention));
    }

    checkpoint_store(const checkpoint_store&) = delete;
    checkpoint_store& operator=(const checkpoint_store&) = delete;

    /// Only reads. Fails with `errc::damaged` if there were checkpoints and none is whole, and with
    /// `errc::newer_format` rather than pass over a later release's.
    template <class = detail::on_use>
    future<recovery_point> latest() {
        return call([](auto& log) { return log.latest().point; });
    }

    /// Like `latest`, but becomes the writer and removes what earlier writers left unfinished. If
    /// the checkpoint has other `settings`, it fails with `errc::incompatible` and changes nothing.
    template <class = detail::on_use>
    future<recovery_point> take_over(std::vector<job_setting> settings = {}) {
        return call([settings = std::move(settings)](auto& log) {
            detail::found_checkpoint found = log.claim({.settings = settings}, {});
            log.resume_from(found);
            return std::move(found.point);
        });
    }

    /// Like `take_over`, with the job's own checks before it and its restore after it. So a start
    /// that is refused does not fence out a running job, and damage inside a state file is passed
    /// over. Make no other call until the future is ready.
    template <class Use = detail::on_use>
    future<recovery_point> recover(recovery_plan plan) {
        detail::pending_store_call<Use> counted(shared_);
        if (is_refused()) return make_failed_future<recovery_point>(refusal());
        return spawn(shared_->calls.get_executor(), carry_out(std::move(counted), std::move(plan)));
    }

    /// Makes the checkpoint durable, retires older ones, and gives the ids of those that remain,
    /// in rising order. Its id must be above the latest, and its files must be written and synced.
    ///
    /// After a failure, `errc::fenced` included, the checkpoint may have been published all the
    /// same, and may even appear later: leave its files to the store. Unless it was fenced, this
    /// store is still the writer, and can `sweep` and publish any higher id. Ids may be skipped.
    /// A failure to retire older checkpoints goes to the hook for unread failures.
    template <class = detail::on_use>
    future<std::vector<checkpoint_id>> publish(checkpoint_manifest checkpoint) {
        return call([checkpoint = std::move(checkpoint)](auto& log) mutable {
            return log.publish(std::move(checkpoint));
        });
    }

    /// Removes the state files that no retained checkpoint names, such as an aborted one's. Call it
    /// only while no checkpoint is being written. It keeps the last one whose `publish` succeeded.
    template <class = detail::on_use>
    future<void> sweep() {
        return call([](auto& log) { log.sweep(); });
    }

    /// A function that throws `errc::fenced` once another writer has taken over. It blocks, on any
    /// thread. A back end asks it before it changes state that lives outside the store.
    template <class = detail::on_use>
    [[nodiscard]] std::function<void()> writer_check() const {
        return [shared = shared_] {
            auto directory = shared->unlisted;
            shared->log.own_claim().check(directory);
        };
    }

    template <class = detail::on_use>
    [[nodiscard]] checkpoint_store_status status() const {
        return {shared_->pending, closed_};
    }

    /// Later calls fail with `errc::closed`.
    void close() noexcept { closed_ = true; }

    /// Asks the calls that were made to end with `errc::cancelled`. Later ones fail with that too.
    void cancel() noexcept {
        stop_.request_stop();
        close();
    }

private:
    using state = detail::store_state<detail::on_use>;
    using pending_call = detail::pending_store_call<detail::on_use>;
    using log_type = detail::manifest_log<>;

    template <std::invocable<log_type&> Work>
    future<std::invoke_result_t<Work, log_type&>> call(Work work) {
        pending_call counted(shared_);
        if (is_refused())
            return make_failed_future<std::invoke_result_t<Work, log_type&>>(refusal());
        return async(shared_->calls.get_executor(),
                     [counted = std::move(counted), work = std::move(work)]() mutable {
                         const pending_call running = std::move(counted);
                         return work(running.state->log);
                     });
    }

    template <class Use>
    static detail::deferred<lazy<recovery_point>, Use> carry_out(
        detail::pending_store_call<Use> counted, recovery_plan plan) {
        const auto running = std::move(counted);
        detail::store_recovery<Use> steps(running.state->log, std::move(plan));
        co_return co_await steps.run();
    }

    template <class = detail::on_use>
    [[nodiscard]] bool is_refused() const {
        return closed_ || shared_->pending > max_pending_calls;
    }

    [[nodiscard]] std::exception_ptr refusal() const {
        if (stop_.stop_requested()) return detail::stock_failure<errc::cancelled>();
        if (closed_) return detail::make_failure(errc::closed, "checkpoint_store is closed");
        return detail::make_failure(errc::queue_full,
                                    "checkpoint_store has max_pending_calls waiting; wait for one");
    }

    std::stop_source stop_;
    std::atomic<bool> closed_ = false;
    std::shared_ptr<state> shared_;
};

}  // namespace tidegate
