// The calls of a subtask's logic that are waiting for something, the oldest first.
#pragma once

#include <cstddef>
#include <stop_token>
#include <unordered_map>
#include <utility>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/flow/detail/stage_core.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class running_calls {
public:
    [[nodiscard]] bool empty() const noexcept { return oldest_ == nullptr; }
    [[nodiscard]] key_visit* oldest() const noexcept { return oldest_; }

    void add(key_visit& visit, time_point now) noexcept {
        visit.is_in_call = true;
        visit.waits_since = now;
        visit.newer = nullptr;
        visit.older = std::exchange(newest_, &visit);
        (visit.older != nullptr ? visit.older->newer : oldest_) = &visit;
    }

    void remove(key_visit& visit) noexcept {
        visit.is_in_call = false;
        (visit.older != nullptr ? visit.older->newer : oldest_) = visit.newer;
        (visit.newer != nullptr ? visit.newer->older : newest_) = visit.older;
    }

    // A call that can time out by itself has a stop token of its own. A key has one call at a time.

    std::stop_source stop_of(const key_slot& slot) {
        return stops_.try_emplace(&slot).first->second;
    }

    void forget_stop(const key_slot& slot) {
        if (!stops_.empty()) stops_.erase(&slot);
    }

    void stop_all() {
        for (auto& [slot, source] : std::exchange(stops_, {})) source.request_stop();
    }

private:
    key_visit* oldest_ = nullptr;
    key_visit* newest_ = nullptr;
    deferred<std::unordered_map<const key_slot*, std::stop_source>, Use> stops_;
};

}  // namespace tidegate::detail
