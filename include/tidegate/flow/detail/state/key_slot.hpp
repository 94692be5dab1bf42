// All that a subtask keeps in memory for one key. A slot is used again for another key, and is
// freed only with its table, so a stale pointer to a slot can still be checked.
#pragma once

#include <cstddef>
#include <cstdint>

#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/flow/detail/data/keys.hpp>
#include <tidegate/flow/detail/state/key_bytes.hpp>
#include <tidegate/flow/detail/state/slot_timers.hpp>

namespace tidegate::detail {

/// A class derived from this holds the typed key and state.
template <class = on_use>
class basic_key_slot {
public:
    static constexpr std::uint32_t unchanged = UINT32_MAX;

    virtual ~basic_key_slot() = default;

    /// Makes the typed key from `tag`, or from the bytes of a `byte_key_slot`.
    virtual void set_key() = 0;
    virtual void encode_state(byte_writer& out) const = 0;
    /// These two also set `has_state`.
    virtual void decode_state(byte_reader in) = 0;
    virtual void clear_state() noexcept = 0;
    /// About how much memory the key and the state own.
    [[nodiscard]] virtual std::size_t heap_size() const = 0;

    /// `slot` may be null.
    static void prefetch(const basic_key_slot* slot) noexcept {
        const auto address = reinterpret_cast<std::uintptr_t>(slot);
        prefetch_line<0>(address);
        prefetch_line<64>(address);
        prefetch_line<128>(address);
    }

    /// An integer key as a word, or the hash of any other key.
    std::uint64_t tag = 0;
    event_time queued_for = 0;
    event_time listed_for = 0;
    [[no_unique_address]] slot_timers<> timers;  // the flags fill its padding

    bool has_state = false;
    bool is_loaded = false;   // otherwise only the back end knows the state and the timers
    bool needs_care = false;  // the call under way may have left a new timer or state, or none
    bool is_queued = false;   // the timer queue has the slot at `queued_for`
    bool is_firing = false;   // among the sorted slots of the time that is being fired

    bool is_stored : 1 = false;    // the back end has an entry for the key
    bool is_counted : 1 = false;   // among the stage's keys
    bool has_key : 1 = false;      // one that is not an integer
    bool has_items : 1 = false;    // some of its collections are stored apart
    bool is_listed : 1 = false;    // the timer index has the key at `listed_for`
    bool is_noted : 1 = false;     // a note for the timer index still needs its key
    bool is_fetching : 1 = false;  // a read of its entry is on its way
    bool is_wanted : 1 = false;    // by the pager's round
    bool is_recent : 1 = false;    // wanted since the pager last thought of evicting it
    bool is_marked : 1 = false;    // for a moment, by a loop that must not take the slot twice

    /// Its place among the slots that the back end has not seen yet, with the stage's `era`.
    std::uint32_t changed_at = unchanged;
    /// Visits of logic that waits, running or queued.
    std::uint32_t visits = 0;
    /// The size of its entry when that was last read or written.
    std::uint32_t stored_size = 0;
    /// What it counts for in the memory budget.
    std::uint32_t weight = 0;
};

using key_slot = basic_key_slot<>;

/// The slot of a key that is not an integer.
template <class = on_use>
class byte_key_slot : public key_slot {
public:
    /// By the key's `<`, and then by the bytes.
    [[nodiscard]] virtual bool precedes(const byte_key_slot& other) const = 0;

    key_bytes encoded_key;
};

/// The order in which the timers of one time fire.
struct key_order {
    template <class Use = on_use>
    bool operator()(const basic_key_slot<Use>& a, const basic_key_slot<Use>& b) const {
        if (!has_byte_keys) return a.tag < b.tag;
        return static_cast<const byte_key_slot<Use>&>(a).precedes(
            static_cast<const byte_key_slot<Use>&>(b));
    }

    bool has_byte_keys;
};

}  // namespace tidegate::detail
