// The windows, panes or sessions that one key has open, by their start. Most keys have just one,
// and most records belong to the newest, so the newest needs no memory of its own.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/codec.hpp>
#include <tidegate/flow/detail/typed/heap_size.hpp>
#include <tidegate/flow/detail/typed/time_arithmetic.hpp>
#include <tidegate/flow/state_map.hpp>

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

    [[nodiscard, gnu::always_inline]] window newest() noexcept {
        return newest_ ? window{newest_->first, std::addressof(newest_->second)} : window{};
    }

    [[nodiscard]] window oldest() { return older_ ? view(older_->all.begin()) : newest(); }

    /// The newest window that starts at or before `time`, and the oldest that starts after it.
    [[nodiscard]] std::pair<window, window> around(event_time time) {
        if (!newest_ || newest_->first <= time) return {newest(), {}};
        if (!older_) return {{}, newest()};
        older_map& all = older_->all;
        const auto after = all.upper_bound(time);
        return {after == all.begin() ? window{} : view(std::prev(after)),
                after == all.end() ? newest() : view(after)};
    }

    /// There must be no window with that start. Other windows may move.
    Value& add(event_time start, Value value) {
        if (newest_) {
            if (!older_) older_ = std::make_unique<older_windows>();
            older_map& all = older_->all;
            if (start < newest_->first)
                return all.change(all.try_emplace(start, std::move(value)).first);
            all.try_emplace(newest_->first, std::move(newest_->second));
        }
        return newest_.emplace(start, std::move(value)).second;
    }

    /// There must be a window with that start. Other windows may move.
    void erase(event_time start) {
        if (!older_) return newest_.reset();
        older_map& all = older_->all;
        const auto gone = start == newest_->first ? std::prev(all.end()) : all.find(start);
        if (start == newest_->first) newest_.emplace(gone->first, std::move(all.change(gone)));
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
    friend codec<open_windows>;

    using older_map = state_map<event_time, Value>;

    struct older_windows : pooled {
        older_map all;
    };

    window view(typename older_map::const_iterator entry) {
        return {entry->first, std::addressof(older_->all.change(entry))};
    }

    std::optional<std::pair<event_time, Value>> newest_;
    std::unique_ptr<older_windows> older_;  // null if there are none
};

}  // namespace tidegate::detail

/// @cond
template <class Value>
struct tidegate::codec<tidegate::detail::open_windows<Value>> {
    using windows = detail::open_windows<Value>;
    using newest = std::optional<std::pair<event_time, Value>>;
    using older = typename windows::older_map;
    using stored_as = std::pair<newest, older>;

    static void encode(const windows& open, byte_writer& out) {
        codec<newest>::encode(open.newest_, out);
        open.older_ ? codec<older>::encode(open.older_->all, out) : out.put_number(0);
    }

    static windows decode(byte_reader& in) {
        windows open;
        if (newest found = codec<newest>::decode(in)) open.newest_.emplace(std::move(*found));
        older all = codec<older>::decode(in);
        if (all.empty()) return open;
        if (!open.newest_ || std::prev(all.end())->first >= open.newest_->first) {
            in.fail("a key's windows are out of order");
        }
        open.older_ = std::make_unique<typename windows::older_windows>();
        open.older_->all = std::move(all);
        return open;
    }

    static std::size_t heap_size(const windows& open) {
        return detail::heap_size(open.newest_) +
               (open.older_ ? sizeof(older) + detail::heap_size(open.older_->all) : 0);
    }
};
/// @endcond
