// The timers of one key. Most keys have at most one, so the earliest needs no memory of its own.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <variant>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/flow/state_map.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

struct key_timer {
    /// The tag of the timer that ends a state's time to live. It comes after the user's timers.
    static constexpr std::int64_t expiry = INT64_MAX;

    event_time time = 0;
    std::int64_t tag = 0;

    static auto fields(auto& self) { return std::tie(self.time, self.tag); }
    friend auto operator<=>(const key_timer&, const key_timer&) = default;
};

constexpr event_time expiry_after(event_time last_use, event_time time_to_live) noexcept {
    return last_use > end_of_time - time_to_live ? end_of_time : last_use + time_to_live;
}

template <class Use = on_use>
class slot_timers {
public:
    [[nodiscard]] bool empty() const noexcept { return !has_first_; }
    [[nodiscard]] const key_timer& first() const noexcept { return first_; }

    [[nodiscard]] std::size_t size() const noexcept {
        return (has_first_ ? 1 : 0) + (later_ ? later_->timers.size() : 0);
    }

    /// Of the user's timers.
    [[nodiscard]] std::int64_t count() const noexcept {
        return static_cast<std::int64_t>(size()) - (expiry() ? 1 : 0);
    }

    [[nodiscard]] bool contains(const key_timer& timer) const {
        return has_first_ && (timer == first_ || (later_ && later_->timers.contains(timer)));
    }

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
        if (!has_first_ || timer != first_) return later_ && later_->erase(timer);
        pop();
        return true;
    }

    key_timer pop() {
        const key_timer popped = first_;
        has_first_ = later_ != nullptr && !later_->timers.empty();
        if (has_first_) later_->erase(first_ = later_->timers.begin()->first);
        if (later_ && later_->timers.empty()) later_.reset();
        return popped;
    }

    void clear() noexcept {
        has_first_ = false;
        later_.reset();
    }

    [[nodiscard]] std::optional<event_time> expiry() const noexcept {
        if (has_first_ && first_.tag == key_timer::expiry) return first_.time;
        return later_ ? later_->expiry : std::nullopt;
    }

    void set_expiry(std::optional<event_time> time) {
        if (const auto before = expiry()) erase({*before, key_timer::expiry});
        if (time) add({*time, key_timer::expiry});
    }

    [[nodiscard]] slot_timers copy() const {
        slot_timers same;
        if (has_first_) same.add(first_);
        if (later_) same.later_ = std::make_unique<later_timers>(*later_);
        return same;
    }

    /// Writes nothing if there are none, and the first alone if `size()` is 1.
    void encode(byte_writer& out) const {
        if (has_first_) codec<deferred<key_timer, Use>>::encode(first_, out);
        if (size() > 1) codec<timer_set>::encode(later_->timers, out);
    }

    void decode(byte_reader& in, bool has_later) {
        add(codec<deferred<key_timer, Use>>::decode(in));
        if (!has_later) return;
        later_ = std::make_unique<later_timers>();
        later_->timers = codec<timer_set>::decode(in);
        for (const auto& [timer, nothing] : later_->timers) {
            if (timer <= first_) in.fail("a key's timers are out of order");
            if (timer.tag == key_timer::expiry) later_->expiry = timer.time;
        }
    }

private:
    using timer_set = state_map<deferred<key_timer, Use>, std::monostate>;

    struct later_timers : pooled {
        bool erase(const key_timer& timer) {
            if (timer.tag == key_timer::expiry) expiry.reset();
            return timers.erase(timer);
        }

        timer_set timers;
        std::optional<event_time> expiry;  // if that timer is among these
    };

    bool add_another(key_timer timer) {
        if (!later_) later_ = std::make_unique<later_timers>();
        if (timer < first_) std::swap(timer, first_);
        if (timer.tag == key_timer::expiry) later_->expiry = timer.time;
        return later_->timers.try_emplace(timer).second;
    }

    key_timer first_;
    std::unique_ptr<later_timers> later_;
    bool has_first_ = false;
};

}  // namespace tidegate::detail
