// The timers of one key. Most keys have at most one, so the earliest needs no memory of its own.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/flow/detail/state/pool_allocator.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

struct key_timer {
    event_time time = 0;
    std::int64_t tag = 0;

    friend auto operator<=>(const key_timer&, const key_timer&) = default;
};

template <class = on_use>
class slot_timers {
public:
    [[nodiscard]] bool empty() const noexcept { return !has_first_; }
    [[nodiscard]] const key_timer& first() const noexcept { return first_; }

    /// False if the key has that timer already.
    bool add(key_timer timer) {
        if (!has_first_) {
            first_ = timer;
            return has_first_ = true;
        }
        return timer != first_ && add_another(timer);
    }

    /// False if the key has no such timer.
    bool erase(const key_timer& timer) {
        if (!has_first_ || timer != first_) return later_ && later_->timers.erase(timer) != 0;
        pop();
        return true;
    }

    key_timer pop() noexcept {
        const key_timer popped = first_;
        has_first_ = later_ != nullptr && !later_->timers.empty();
        if (has_first_) {
            first_ = *later_->timers.begin();
            later_->timers.erase(later_->timers.begin());
        }
        if (later_ && later_->timers.empty()) later_.reset();
        return popped;
    }

    void for_each(std::invocable<const key_timer&> auto visit) const {
        if (has_first_) visit(first_);
        if (!later_) return;
        for (const key_timer& each : later_->timers) visit(each);
    }

    [[nodiscard]] slot_timers copy() const {
        slot_timers same;
        for_each([&](const key_timer& each) { same.add(each); });
        return same;
    }

private:
    struct later_timers : pooled {
        std::set<key_timer, std::less<>, pool_allocator<key_timer>> timers;
    };

    bool add_another(key_timer timer) {
        if (!later_) later_ = std::make_unique<later_timers>();
        if (timer < first_) std::swap(timer, first_);
        return later_->timers.insert(timer).second;
    }

    key_timer first_;
    std::unique_ptr<later_timers> later_;
    bool has_first_ = false;
};

}  // namespace tidegate::detail
