// Logic that uses every kind of state: lists, maps, many timers and a time to live. It runs in a
// flow, and in a model that stores nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/flow.hpp>
#include <tidegate/testing.hpp>

namespace ledger {

struct order {
    int key = 0;
    int what = 0;
    int number = 0;
    tidegate::event_time time = 0;
    tidegate::event_time watermark = 0;  // that follows it

    TIDEGATE_FIELDS(key, what, number, time, watermark);
};

struct book {
    tidegate::state_list<std::string> lines;
    std::optional<tidegate::state_map<int, std::string>> totals;
    std::vector<tidegate::state_list<std::string>> closed;

    TIDEGATE_FIELDS(lines, totals, closed);
};

inline constexpr tidegate::event_time time_to_live = 60;

inline std::vector<order> random_orders(tidegate::seeded_random& random) {
    const auto below = [&](std::uint64_t end) { return static_cast<int>(random.below(end)); };
    const auto keys = random.pick<std::uint64_t>({2, 8, 60});
    std::vector<order> orders(random.below(300));
    tidegate::event_time watermark = 0;
    for (order& each : orders) {
        each = {below(keys), below(16), below(12), watermark + 1 + below(10)};
        each.watermark = watermark += random.pick({0, 0, 0, 0, 1, 1, 2, 3, 30});
    }
    return orders;
}

inline void emit_summary(auto& at, int key) {
    const book* const found = at.find_state();
    const std::string bytes = found != nullptr ? tidegate::encode(*found) : "";
    at.emit(std::to_string(key) + " at " + std::to_string(at.time()) + ": " +
            std::to_string(std::hash<std::string>{}(bytes)));
}

/// A few of these texts are enough for a collection to be stored apart.
inline void change(book& kept, const order& given) {
    const std::string text(300, static_cast<char>('a' + given.time % 26));
    auto& lines = kept.lines;
    auto& totals = kept.totals ? *kept.totals : kept.totals.emplace();
    if (given.what < 3 || lines.empty()) {
        for (int count = 0; count <= given.number / 3; ++count) lines.push_back(text);
    } else if (given.what == 3) {
        lines.change(static_cast<std::size_t>(given.number) % lines.size()) += '+';
    } else if (given.what == 4) {
        given.number < 8 ? lines.pop_front() : lines.pop_back();
    } else if (given.what < 8) {
        totals[given.number] += text;
    } else if (given.what == 8) {
        totals.erase(given.number);
    } else if (given.number < 4) {
        kept.closed.push_back(std::move(lines));
    } else if (given.number < 6) {
        kept.closed.push_back(lines);
    } else if (given.number == 6) {
        kept.totals.reset();
    } else if (!kept.closed.empty()) {
        std::swap(lines, kept.closed[0]);
    }
}

inline void on_order(auto& at, const order& given) {
    const tidegate::event_time round_time = (given.time / 20 + given.number % 4) * 20;
    if (given.what < 10) {
        change(at.state(), given);
    } else if (given.what < 13) {
        at.set_timer(round_time, given.key);
    } else if (given.what < 15) {
        at.delete_timer(round_time, given.key);
    } else if (given.number == 0) {
        at.erase();
    } else if (given.number == 1) {
        for (int later = 0; later < 300; ++later) at.set_timer(given.time + later, -(1LL << 40));
    }
    emit_summary(at, given.key);
}

inline void on_timer(auto& at, tidegate::timer_tag tag) {
    if (tag < 0 && at.time() % 50 != 0) return;
    emit_summary(at, static_cast<int>(tag % 100));
    if (tag % 2 == 1) at.state().lines.push_back("a timer");
}

/// Fires timers by time, then by key, then by tag. A state expires after the timers of its time.
class model {
public:
    static std::vector<std::string> run(const std::vector<order>& orders) {
        model at;
        for (const order& each : orders) {
            at.key_ = each.key;
            at.time_ = each.time;
            on_order(at, each);
            at.renew(true);
            at.advance_to(each.watermark);
        }
        at.advance_to(tidegate::end_of_time);
        return std::move(at.rows_);
    }

    [[nodiscard]] tidegate::event_time time() const { return time_; }
    book& state() { return books_[key_]; }
    [[nodiscard]] const book* find_state() const {
        return books_.contains(key_) ? &books_.at(key_) : nullptr;
    }
    void erase() { books_.erase(key_); }
    void set_timer(tidegate::event_time when, std::int64_t tag) {
        timers_.emplace(when, key_, tag);
    }
    void delete_timer(tidegate::event_time when, std::int64_t tag) {
        timers_.erase({when, key_, tag});
    }
    void emit(std::string row) { rows_.push_back(std::move(row)); }

private:
    void advance_to(tidegate::event_time watermark) {
        while (!timers_.empty() && std::get<0>(*timers_.begin()) <= watermark) {
            std::int64_t tag = 0;
            std::tie(time_, key_, tag) = timers_.extract(timers_.begin()).value();
            reached_ = std::max(reached_, time_);
            tag == INT64_MAX ? erase() : on_timer(*this, tag);
            renew(false);
        }
        reached_ = watermark;
    }

    void renew(bool is_record) {
        const auto before = expiries_.extract(key_);
        if (before) delete_timer(before.mapped(), INT64_MAX);
        if (find_state() == nullptr) return;
        tidegate::event_time expiry = std::max(time_, reached_) + time_to_live;
        if (before) expiry = is_record ? std::max(expiry, before.mapped()) : before.mapped();
        set_timer(expiries_[key_] = expiry, INT64_MAX);
    }

    int key_ = 0;
    tidegate::event_time time_ = 0;
    tidegate::event_time reached_ = tidegate::start_of_time;
    std::map<int, book> books_;
    std::map<int, tidegate::event_time> expiries_;
    std::set<std::tuple<tidegate::event_time, int, std::int64_t>> timers_;
    std::vector<std::string> rows_;
};

}  // namespace ledger
