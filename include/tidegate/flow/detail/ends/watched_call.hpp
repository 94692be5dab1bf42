// A check of a source that hangs must end with a sentence, and not hang too.
#pragma once

#include <chrono>
#include <concepts>
#include <future>
#include <stdexcept>
#include <stop_token>
#include <thread>
#include <utility>

#include <tidegate/core/clock.hpp>

namespace tidegate::detail::conformance {

/// Calls `work(stop)` on a thread of its own, and throws what it throws. The stop is requested
/// after `until_stop`. If `work` has not ended `patience` later, its thread is left behind, so
/// `work` must own all that it uses.
template <std::invocable<std::stop_token> Work>
void call_watched(Work work, duration until_stop, duration patience) {
    const auto has_ended = [](const std::future<void>& call, duration wait) {
        const time_point deadline = deadline_after(std::chrono::steady_clock::now(), wait);
        return call.wait_until(deadline) == std::future_status::ready;
    };
    std::packaged_task<void(std::stop_token)> call(std::move(work));
    std::future<void> ended = call.get_future();
    std::jthread thread(std::move(call));
    if (!has_ended(ended, until_stop)) thread.request_stop();
    if (!has_ended(ended, patience)) {
        thread.detach();
        throw std::runtime_error("a call did not return, even when it was asked to stop");
    }
    thread.join();
    ended.get();
}

}  // namespace tidegate::detail::conformance
