// All that a subtask keeps in memory for one key. A slot is used again for another key, and is
// freed only with its table, so a stale pointer to a slot can still be checked.
#pragma once

#include <cstdint>
#include <string>

#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/flow/detail/data/keys.hpp>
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
    virtual void decode_state(std::string_view encoded) = 0;
    virtual void clear_state() noexcept = 0;

    /// `slot` may be null.
    static void prefetch(const basic_key_slot* slot) noexcept {
        const auto address = reinterpret_cast<std::uintptr_t>(slot);
        prefetch_line<0>(address);
        prefetch_line<64>(address);
        prefetch_line<128>(address);
    }

    /// An integer key as a word, or the hash of any other key.
    std::uint64_t tag = 0;
    /// The slot's place among those that the back end has not seen yet.
    std::uint32_t changed_at = unchanged;

    bool has_state = false;
    bool is_loaded = false;        // otherwise only the back end knows the state
    bool is_stored = false;        // the back end has a value for the key
    bool needs_care = false;       // the call under way may have left a new timer, or nothing
    bool is_queued = false;        // the timer queue has the slot at `queued_for`
    bool is_firing = false;        // among the sorted slots of the time that is being fired
    bool is_fetching = false;      // a read of its state is on its way
    bool is_in_use = false;        // has a key
    bool is_listed_empty = false;  // to be freed at the next fetch, if it is still empty
    bool is_marked = false;        // for a moment, by a loop that must not take the slot twice

    /// Visits of logic that waits, running or queued.
    std::uint32_t visits = 0;
    /// The size of the encoded state when it was last read or written.
    std::uint32_t stored_size = 0;

    event_time queued_for = 0;
    slot_timers<> timers;
};

using key_slot = basic_key_slot<>;

/// The slot of a key that is not an integer.
template <class = on_use>
class byte_key_slot : public key_slot {
public:
    /// By the key's `<`, and then by the bytes.
    [[nodiscard]] virtual bool precedes(const byte_key_slot& other) const = 0;

    std::string encoded_key;
    timer_key::ref shared_key;  // made when a timer of the key first emits
};

}  // namespace tidegate::detail
