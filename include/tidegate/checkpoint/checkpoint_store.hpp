// Where checkpoints become final: each is one manifest that appears whole or not at all.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/manifest_log.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// Keeps a job's checkpoints in a directory of any file system. It has one writer at a time: the
/// last to call `take_over` fences out the others.
///
/// Thread safety: any thread. The work runs on `io`, one call at a time; to order two calls, wait
/// for the first one's future.
/// Lifetime: calls that were made go on after the store is destroyed.
class checkpoint_store {
public:
    /// Further calls fail with `errc::queue_full`.
    static constexpr std::size_t max_pending_calls = 64;

    checkpoint_store(any_executor io, any_file_system files, std::string directory,
                     checkpoint_store_options options = {})
        : io_(std::move(io)),
          shared_(std::make_shared<shared>(
              detail::manifest_directory(std::move(files), std::move(directory), options.checksum,
                                         stop_.get_token()),
              std::move(options.retention))) {}

    checkpoint_store(const checkpoint_store&) = delete;
    checkpoint_store& operator=(const checkpoint_store&) = delete;

    /// Only reads. Fails with `errc::damaged` if there were checkpoints and none is whole, and with
    /// `errc::newer_format` rather than pass over a later release's.
    future<recovery_point> latest() {
        return call([](detail::manifest_log& log) { return log.latest().point; });
    }

    /// Like `latest`, but becomes the writer and removes what earlier writers left unfinished. If
    /// the checkpoint has other `settings`, it fails with `errc::incompatible` and changes nothing.
    future<recovery_point> take_over(std::vector<job_setting> settings = {}) {
        return call([settings = std::move(settings)](detail::manifest_log& log) {
            return log.take_over(settings);
        });
    }

    /// Makes the checkpoint durable, retires older ones, and gives the ids of those that remain,
    /// in rising order. Its id must be above the latest, and its files must be written and synced.
    ///
    /// After a failure, `errc::fenced` included, the checkpoint may have been published all the
    /// same: leave its files to the store. A failure to retire goes to the hook for unread ones.
    future<std::vector<checkpoint_id>> publish(checkpoint_manifest checkpoint) {
        return call([checkpoint = std::move(checkpoint)](detail::manifest_log& log) mutable {
            return log.publish(std::move(checkpoint));
        });
    }

    /// Removes the state files that no retained checkpoint names, such as an aborted one's. Call it
    /// only while no checkpoint is being written.
    future<void> sweep() {
        return call([](detail::manifest_log& log) { log.sweep(); });
    }

    /// A function that throws `errc::fenced` once another writer has taken over. It blocks, on any
    /// thread. A back end asks it before it changes state that lives outside the store.
    [[nodiscard]] std::function<void()> writer_check() const {
        return [state = shared_] {
            const std::lock_guard lock(state->mutex);
            state->log.check_claim();
        };
    }

    [[nodiscard]] checkpoint_store_status status() const { return {shared_->pending, closed_}; }

    /// Later calls fail with `errc::closed`.
    void close() noexcept { closed_ = true; }

    /// Asks the calls that were made to end with `errc::cancelled`. Later ones fail with that too.
    void cancel() noexcept {
        stop_.request_stop();
        close();
    }

private:
    struct shared {
        shared(detail::manifest_directory directory, checkpoint_retention retention)
            : log(std::move(directory), std::move(retention)) {}

        std::mutex mutex;
        detail::manifest_log log;
        std::atomic<std::size_t> pending = 0;
    };

    struct pending_call {
        explicit pending_call(std::shared_ptr<shared> of) : state(std::move(of)) {
            ++state->pending;
        }
        pending_call(pending_call&&) noexcept = default;
        ~pending_call() {
            if (state) --state->pending;
        }

        std::shared_ptr<shared> state;
    };

    template <std::invocable<detail::manifest_log&> Work>
    future<std::invoke_result_t<Work, detail::manifest_log&>> call(Work work) {
        pending_call counted(shared_);
        if (closed_ || shared_->pending > max_pending_calls) {
            return make_failed_future<std::invoke_result_t<Work, detail::manifest_log&>>(refusal());
        }
        return async(io_, [counted = std::move(counted), work = std::move(work)]() mutable {
            const pending_call running = std::move(counted);
            const std::lock_guard lock(running.state->mutex);
            return work(running.state->log);
        });
    }

    [[nodiscard]] std::exception_ptr refusal() const {
        if (stop_.stop_requested()) return detail::stock_failure<errc::cancelled>();
        if (closed_) return detail::make_failure(errc::closed, "checkpoint_store is closed");
        return detail::make_failure(errc::queue_full,
                                    "checkpoint_store has max_pending_calls waiting; wait for one");
    }

    any_executor io_;
    std::stop_source stop_;
    std::atomic<bool> closed_ = false;
    std::shared_ptr<shared> shared_;
};

}  // namespace tidegate
