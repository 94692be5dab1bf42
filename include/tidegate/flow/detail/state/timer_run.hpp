// One sorted run of a `timer_index`. It is written at its back and read from its front, a page at a
// time, and each page is an entry of the back end. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/flow/detail/state/key_entries.hpp>

namespace tidegate::detail {

/// Says that a key's earliest timer has this time. A negative count withdraws such a note.
struct timer_note {
    event_time time = 0;
    std::int64_t count = 0;
    std::string_view key;

    void put(byte_writer& out) const {
        codec<event_time>::encode(time, out);
        codec<std::int64_t>::encode(count, out);
        out.put_string(key);
    }

    static timer_note get(byte_reader& in) {
        return {codec<event_time>::decode(in), codec<std::int32_t>::decode(in), in.get_string()};
    }
};

/// What the runs of one index share.
struct run_pages {
    std::string prefix;
    std::size_t size;  // at which a page is full
    key_form form;
    entry_sink& sink;
};

/// The notes of a page from `offset` on.
inline byte_reader notes_of(const std::optional<std::string>& page, std::uint64_t offset) {
    constexpr std::string_view what = "a page of timers";
    if (!page || offset >= page->size()) raise_damaged(what, offset, "it is missing or cut short");
    return byte_reader(text_as_bytes(*page).subspan(offset), what, offset);
}

template <class = on_use>
class timer_run {
public:
    /// `key` is a slot of no table, for the run to decode keys into.
    timer_run(const stored_run& from, const run_pages& pages, key_slot& key)
        : stored(from), first_key(key), pages_(pages) {}

    [[nodiscard]] bool empty() const noexcept { return stored.notes == 0; }
    /// Whether `first` and `first_key` are known.
    [[nodiscard]] bool has_page() const noexcept { return page_.has_value(); }

    [[nodiscard]] std::string page_name() const {
        return numbered_entry(pages_.prefix, stored.id, stored.page);
    }

    void set_page(std::optional<std::string> page) {
        page_ = std::move(page);
        read_first();
    }

    void push_back(const timer_note& note) {
        if (stored.notes++ == 0) stored.earliest = note.time;
        stored.withdrawals += note.count < 0 ? 1 : 0;
        note.put(last_page_);
        if (last_page_.bytes().size() >= pages_.size) end_page();
    }

    /// Writes what has been added. If the run has no other page, it keeps this one.
    void end_page() {
        if (last_page_.bytes().empty()) return;
        std::string page = std::exchange(last_page_, {}).take();
        const std::uint64_t number = stored.end_page++;
        pages_.sink.write(stored.group, numbered_entry(pages_.prefix, stored.id, number), page, 0);
        if (number == stored.page) set_page(std::move(page));
    }

    void pop_front() {
        --stored.notes;
        stored.withdrawals -= first.count < 0 && stored.withdrawals != 0 ? 1 : 0;
        stored.offset = after_first_;
        if (stored.offset < page_->size() && !empty()) return read_first();
        pages_.sink.write(stored.group, page_name(), std::nullopt, page_->size());
        page_.reset();
        ++stored.page;
        stored.offset = 0;
    }

    stored_run stored;
    timer_note first;
    key_slot& first_key;
    bool is_merging = false;

private:
    void read_first() {
        byte_reader in = notes_of(page_, stored.offset);
        first = timer_note::get(in);
        if (first.time < stored.earliest) in.fail("its times are out of order");
        after_first_ = page_->size() - in.get_rest().size();
        stored.earliest = first.time;
        if (pages_.form != key_form::bytes) {
            first_key.tag = word_of_key(pages_.form, first.key);
            return;
        }
        static_cast<byte_key_slot<>&>(first_key).encoded_key.assign(first.key);
        first_key.set_key();
    }

    const run_pages& pages_;
    std::optional<std::string> page_;
    std::size_t after_first_ = 0;
    byte_writer last_page_;
};

}  // namespace tidegate::detail
