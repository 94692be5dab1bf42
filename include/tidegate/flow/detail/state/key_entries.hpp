// Turns a key's slot into entries of the back end, and back. One entry has the key's timers and its
// state, and each large collection among those has an entry for each item.
// docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/saved/state_layout.hpp>
#include <tidegate/flow/detail/state/key_slot.hpp>

namespace tidegate::detail {

class entry_sink {
public:
    virtual ~entry_sink() = default;
    /// No value erases. `replaced` is about the size of the name and value that go, or 0 for none.
    virtual void write(key_group group, std::string_view name,
                       std::optional<std::string_view> value, std::size_t replaced) = 0;
};

/// How a stage's entries are stored, and how those of the checkpoint differ from that.
struct stage_storage {
    [[nodiscard]] bool is_converting() const noexcept {
        return now.generation != before.generation;
    }

    std::string mark{};
    stored_stage now{};
    stored_stage before{};
    std::function<std::string(std::string_view)> upgrade{};
    bool has_unlisted_timers = false;
    event_time watermark = start_of_time;  // from which a new time to live counts
    std::atomic<std::uint64_t>* next_id = nullptr;
};

template <class = on_use>
class key_entries final : item_keeper {
public:
    explicit key_entries(stage_storage given)
        : storage(std::move(given)),
          key_prefix_(entry_prefix(storage.mark, storage.now.id, entry_kind::key)),
          item_prefix_(entry_prefix(storage.mark, storage.now.id, entry_kind::item)) {
        value_.keeper = this;
    }

    /// Valid until the next call.
    const std::string& name_of(std::string_view key) {
        return name_.assign(key_prefix_).append(key);
    }

    void write(key_slot& slot, std::string_view key, key_group group, entry_sink& sink) {
        sink_ = &sink;
        group_ = group;
        before_.clear();
        now_.clear();
        if (slot.has_items) before_ = std::move(apart_.extract(&slot).mapped());
        const std::size_t replaced = slot.is_stored ? name_of(key).size() + slot.stored_size : 0;
        if (slot.has_state || !slot.timers.empty()) {
            const std::string_view value = encode(slot);
            sink.write(group, name_of(key), value, replaced);
            slot.stored_size = static_cast<std::uint32_t>(value.size());
            slot.is_stored = true;
        } else if (slot.is_stored) {
            sink.write(group, name_, std::nullopt, replaced);
            slot.stored_size = 0;
            slot.is_stored = false;
        }
        for (collection& each : before_) {
            if (!each.is_kept) erase_items(each, each.items.first, each.items.end);
        }
        keep_collections(slot);
    }

    /// Whether `read` would convert the entry.
    [[nodiscard]] bool is_old(std::string_view value) {
        return read_head(value).generation != storage.now.generation;
    }

    /// Visits the names of the items that `read` will ask for, in that order.
    void for_each_item(std::string_view value, std::invocable<std::string> auto visit) {
        (void)read_head(value);
        for (const collection& each : now_) {
            for (auto index = each.items.first; index < each.items.end; ++index) {
                visit(numbered_entry(item_prefix_, each.items.id, index));
            }
        }
    }

    using item_finder = std::function<std::optional<std::string_view>(const std::string& name)>;

    /// Returns whether it has converted the entry, which must then be written again.
    bool read(key_slot& slot, std::string_view value, const item_finder& find_item) {
        const head found = read_head(value);
        const std::string whole = now_.empty() ? "" : with_items(found.body, find_item);
        const std::string_view body = now_.empty() ? found.body : whole;
        body_size_ = body.size();
        byte_reader in(text_as_bytes(body), what);
        in.keeper = this;
        if ((found.flags & has_timer) != 0) slot.timers.decode(in, (found.flags & has_later) != 0);

        const bool converts = found.generation != storage.now.generation;
        if ((found.flags & has_state) == 0) {
            in.expect_end();
        } else if (converts && storage.upgrade) {
            slot.decode_state(byte_reader(text_as_bytes(storage.upgrade(in.get_rest())), what));
        } else {
            slot.decode_state(in);
        }
        slot.is_stored = true;
        slot.stored_size = static_cast<std::uint32_t>(value.size());
        slot.is_listed = !slot.timers.empty() && !(converts && storage.has_unlisted_timers);
        slot.listed_for = slot.timers.first().time;
        keep_collections(slot);
        if (converts) change_time_to_live(slot);
        return converts;
    }

    /// For a slot that leaves memory.
    void forget(key_slot& slot) {
        if (slot.has_items) apart_.erase(&slot);
        slot.has_items = false;
    }

    const stage_storage storage;

private:
    static constexpr std::string_view what = "a key's stored state";

    // The low bits of an entry's first number. The generation is above them.
    static constexpr std::uint64_t has_state = 1;
    static constexpr std::uint64_t has_timer = 2;
    static constexpr std::uint64_t has_later = 4;
    static constexpr std::uint64_t has_collections = 8;
    static constexpr std::uint64_t one_generation = 16;

    struct collection {
        item_range items{};
        std::size_t offset = 0;  // of its items in the body
        std::size_t bytes = 0;   // of its items' names and values, about
        bool is_kept = false;    // by the write under way

        [[nodiscard]] std::size_t bytes_of_one() const noexcept {
            return bytes / std::max<std::size_t>(items.end - items.first, 1) + 1;
        }
    };

    struct head {
        std::uint64_t generation = 0;
        std::uint64_t flags = has_state;
        std::string_view body;
    };

    // Writing.

    std::string_view encode(const key_slot& slot) {
        const std::uint64_t flags =
            storage.now.generation * one_generation + (slot.has_state ? has_state : 0) +
            (slot.timers.empty() ? 0 : has_timer) + (slot.timers.size() > 1 ? has_later : 0);
        begin_value(flags);
        body_start_ = value_.bytes().size();
        slot.timers.encode(value_);
        if (slot.has_state) slot.encode_state(value_);
        if (now_.empty()) return bytes_as_text(value_.bytes());

        const std::string body(bytes_as_text(value_.bytes()).substr(body_start_));
        begin_value(flags + has_collections);
        value_.put_number(now_.size());
        for (const auto& [items, offset, bytes, is_kept] : now_) {
            for (const std::uint64_t number : {offset, items.id, items.first, items.end}) {
                value_.put_number(number);
            }
        }
        value_.put_encoded(body);
        return bytes_as_text(value_.bytes());
    }

    void begin_value(std::uint64_t flags) {
        value_.clear();
        if (!storage.mark.empty()) value_.put_encoded(storage.mark);
        value_.put_number(flags);
    }

    /// Its index in `before_`, or the size of that.
    [[nodiscard]] std::size_t index_of(std::uint64_t id) const noexcept {
        const auto found = std::partition_point(
            before_.begin(), before_.end(), [&](const auto& each) { return each.items.id < id; });
        const bool is_there = found != before_.end() && found->items.id == id;
        return is_there ? static_cast<std::size_t>(found - before_.begin()) : before_.size();
    }

    [[nodiscard]] bool has(const item_range& stored) const override {
        const std::size_t index = index_of(stored.id);
        return index < before_.size() && before_[index].items == stored && !before_[index].is_kept;
    }

    std::uint64_t new_id() override { return (*storage.next_id)++; }

    void begin_items(const item_range& items) override {
        replacing_ = {};
        if (const std::size_t index = index_of(items.id); index < before_.size()) {
            before_[index].is_kept = true;
            replacing_ = before_[index];
        }
        const auto [id, first, end] = replacing_.items;
        const std::size_t erased = erase_items(replacing_, first, std::min(end, items.first)) +
                                   erase_items(replacing_, std::max(first, items.end), end);
        now_.push_back({items, value_.bytes().size() - body_start_,
                        replacing_.bytes - std::min(erased, replacing_.bytes)});
    }

    void put_item(std::uint64_t index) override {
        collection& of = now_.back();
        const std::string name = numbered_entry(item_prefix_, of.items.id, index);
        const std::size_t replaced =
            replacing_.items.contains(index) ? replacing_.bytes_of_one() : 0;
        sink_->write(group_, name, bytes_as_text(scratch.bytes()), replaced);
        of.bytes += name.size() + scratch.bytes().size();
        of.bytes -= std::min(replaced, of.bytes);
    }

    /// Returns about how many bytes it has erased.
    std::size_t erase_items(const collection& of, std::uint64_t first, std::uint64_t end) {
        std::size_t bytes = 0;
        for (; first < end; ++first, bytes += of.bytes_of_one()) {
            sink_->write(group_, numbered_entry(item_prefix_, of.items.id, first), std::nullopt,
                         of.bytes_of_one());
        }
        return bytes;
    }

    void keep_collections(key_slot& slot) {
        slot.has_items = !now_.empty();
        if (now_.empty()) return;
        std::sort(now_.begin(), now_.end(),
                  [](const auto& a, const auto& b) { return a.items.id < b.items.id; });
        apart_.insert_or_assign(&slot, now_);
    }

    // Reading.

    /// Lists the entry's collections in `now_`.
    head read_head(std::string_view value) {
        now_.clear();
        if (!value.starts_with(storage.mark)) return {.body = value};
        byte_reader in(text_as_bytes(value.substr(storage.mark.size())), what);
        const std::uint64_t number = in.get_number();
        const std::uint64_t generation = number / one_generation;
        if (generation != storage.now.generation && generation != storage.before.generation) {
            in.fail("it is of another checkpoint's types");
        }
        for (auto left = (number & has_collections) != 0 ? in.get_count() : 0; left > 0; --left) {
            const std::size_t offset = in.get_number(value.size());
            const item_range items{in.get_number(), in.get_number(), in.get_number()};
            const bool is_in_order = now_.empty() || now_.back().offset < offset;
            if (!is_in_order || items.id == 0 || items.end - items.first > UINT32_MAX ||
                items.end < items.first) {
                in.fail("it lists a collection that cannot be");
            }
            now_.push_back({items, offset});
        }
        return {generation, number, in.get_rest()};
    }

    /// Gives the bytes that the body would have with every collection in place.
    std::string with_items(std::string_view body, const item_finder& find_item) {
        std::string whole;
        std::size_t copied = 0;
        for (collection& each : now_) {
            if (each.offset > body.size()) raise_damaged(what, body.size(), "it is cut short");
            whole += body.substr(copied, each.offset - copied);
            copied = std::exchange(each.offset, whole.size());
            for (auto index = each.items.first; index < each.items.end; ++index) {
                const std::string name = numbered_entry(item_prefix_, each.items.id, index);
                const std::optional<std::string_view> item = find_item(name);
                if (!item) raise_damaged(what, copied, "an entry of a list or a map is missing");
                whole += *item;
                each.bytes += name.size() + item->size();
            }
        }
        return whole += body.substr(copied);
    }

    [[nodiscard]] item_range items_at(byte_reader in, std::uint64_t count) const override {
        const std::size_t offset = body_size_ - in.get_rest().size();
        const auto found = std::partition_point(
            now_.begin(), now_.end(), [&](const collection& each) { return each.offset < offset; });
        const bool is_there = found != now_.end() && found->offset == offset &&
                              found->items.end - found->items.first == count;
        return is_there ? found->items : item_range{};
    }

    void change_time_to_live(key_slot& slot) const {
        const std::optional<event_time> expiry = slot.timers.expiry();
        const event_time last_use =
            expiry ? *expiry - storage.before.time_to_live : storage.watermark;
        // With no watermark yet, the time to live counts from the key's next record.
        const bool expires =
            slot.has_state && storage.now.time_to_live != 0 && last_use != start_of_time;
        slot.timers.set_expiry(expires
                                   ? std::optional(expiry_after(last_use, storage.now.time_to_live))
                                   : std::nullopt);
    }

    const std::string key_prefix_;
    const std::string item_prefix_;
    std::unordered_map<const key_slot*, std::vector<collection>> apart_;  // each by id

    // Of the entry that is being read or written.
    std::vector<collection> before_;
    std::vector<collection> now_;
    collection replacing_;
    entry_sink* sink_ = nullptr;
    key_group group_ = 0;
    std::string name_;
    byte_writer value_;
    std::size_t body_start_ = 0;
    std::size_t body_size_ = 0;
};

}  // namespace tidegate::detail
