// The windows, panes or sessions that one key has open, by their start. Most keys have just one,
// and most records belong to the newest, so the newest needs no memory of its own.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/codec.hpp>
#include <tidegate/flow/detail/typed/time_map.hpp>

namespace tidegate::detail {

template <class Value>
class open_windows {
public:
    /// `value` is null if there is no such window.
    struct window {
        event_time start = 0;
        Value* value = nullptr;
    };

    open_windows() = default;
    open_windows(open_windows&&) noexcept = default;
    open_windows(const open_windows& other) : newest_(other.newest_) {
        if (other.older_) older_ = std::make_unique<older_windows>(*other.older_);
    }
    ~open_windows() = default;

    [[nodiscard]] bool empty() const noexcept { return !newest_; }

    [[nodiscard]] std::size_t size() const noexcept {
        return (newest_ ? 1 : 0) + (older_ ? older_->all.size() : 0);
    }

    [[nodiscard, gnu::always_inline]] window newest() noexcept {
        return newest_ ? view(*newest_) : window{};
    }

    [[nodiscard]] window oldest() noexcept {
        return older_ ? view(*older_->all.begin()) : newest();
    }

    /// The newest window that starts at or before `time`, and the oldest that starts after it.
    [[nodiscard]] std::pair<window, window> around(event_time time) noexcept {
        if (!newest_ || newest_->first <= time) return {newest(), {}};
        if (!older_) return {{}, newest()};
        time_map<Value>& all = older_->all;
        const auto after = all.upper_bound(time);
        return {after == all.begin() ? window{} : view(*std::prev(after)),
                after == all.end() ? newest() : view(*after)};
    }

    /// There must be no window with that start. Other windows may move.
    Value& add(event_time start, Value value) {
        if (newest_) {
            if (!older_) older_ = std::make_unique<older_windows>();
            if (start < newest_->first)
                return older_->all.emplace(start, std::move(value)).first->second;
            older_->all.emplace(newest_->first, std::move(newest_->second));
        }
        return newest_.emplace(start, std::move(value)).second;
    }

    /// There must be a window with that start. Other windows may move.
    void erase(event_time start) {
        if (!older_) return newest_.reset();
        time_map<Value>& all = older_->all;
        const auto gone = start == newest_->first ? std::prev(all.end()) : all.find(start);
        if (start == newest_->first) newest_.emplace(gone->first, std::move(gone->second));
        all.erase(gone);
        if (all.empty()) older_.reset();
    }

    /// Calls `visit(start, value)` for the windows that start before `end`, the oldest first.
    void for_each_before(event_time end, auto visit) const {
        if (older_) {
            for (const auto& [start, value] : older_->all) {
                if (start >= end) return;
                visit(start, value);
            }
        }
        if (newest_ && newest_->first < end) visit(newest_->first, newest_->second);
    }

private:
    struct older_windows : pooled {
        time_map<Value> all;
    };

    static window view(auto& entry) noexcept { return {entry.first, std::addressof(entry.second)}; }

    std::optional<std::pair<event_time, Value>> newest_;
    std::unique_ptr<older_windows> older_;  // null if there are none
};

}  // namespace tidegate::detail

/// @cond
template <class Value>
struct tidegate::codec<tidegate::detail::open_windows<Value>> {
    using windows = detail::open_windows<Value>;
    using stored_as = detail::time_map<Value>;

    static void encode(const windows& open, byte_writer& out) {
        out.put_number(open.size());
        open.for_each_before(end_of_time, [&](event_time start, const Value& value) {
            codec<event_time>::encode(start, out);
            codec<Value>{}.encode(value, out);
        });
    }

    static windows decode(byte_reader& in) {
        windows open;
        for (std::size_t left = in.get_count(); left > 0; --left) {
            const event_time start = codec<event_time>::decode(in);
            open.add(start, codec<Value>{}.decode(in));
        }
        return open;
    }
};
/// @endcond
