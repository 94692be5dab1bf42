// The unit in which records cross from one thread to another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/flow/detail/data/column.hpp>
#include <tidegate/flow/detail/data/keys.hpp>
#include <tidegate/flow/detail/data/plain_vector.hpp>
#include <tidegate/flow/detail/data/stamp.hpp>

namespace tidegate::detail {

struct record_header {
    stamp at;
    event_time time = start_of_time;  // the record's own
    std::uint64_t key = 0;            // an integer key, or where the key's bytes are in the batch
    std::uint32_t hash = 0;
    std::uint16_t group = 0;
    std::uint16_t column = 0;
};

/// The records on one edge: their type, and the form of their keys.
struct record_kind {
    const element_type* type = nullptr;
    key_form form = key_form::none;
};

/// Records in the order of their stamps. A batch for a stage or a sink has one column. A batch of a
/// subtask's results has a column for each edge that leaves the stage.
template <class = on_use>
struct basic_batch {
    explicit basic_batch(const std::vector<record_kind>& kinds) {
        columns.reserve(kinds.size());
        for (const record_kind& kind : kinds) columns.emplace_back(*kind.type);
    }

    /// Returns the `key` of the record's header.
    std::uint64_t add_key(std::string_view encoded) {
        if (key_bytes.size() + encoded.size() > UINT32_MAX) [[unlikely]] {
            raise(errc::invalid_argument, "the keys of one read have more than 4 GiB");
        }
        const std::uint64_t place = key_bytes.size() << 32U | encoded.size();
        key_bytes += encoded;
        return place;
    }

    [[nodiscard]] std::string_view key_of(const record_header& record) const noexcept {
        return {key_bytes.data() + (record.key >> 32U), record.key & UINT32_MAX};
    }

    [[nodiscard]] std::string encoded_key(const record_header& record, key_form form) const {
        if (form == key_form::none) return {};
        if (form == key_form::bytes) return std::string(key_of(record));
        return encode_key_word(form, record.key);
    }

    /// Keeps the memory.
    void clear() noexcept {
        headers.clear();
        for (column& each : columns) each.clear();
        key_bytes.clear();
        timer_keys.clear();
    }

    plain_vector<record_header> headers;
    std::vector<column> columns;
    std::string key_bytes;
    /// The keys that the `order` of an unranked timer's stamp counts. Empty for integer keys.
    std::vector<timer_key::ref> timer_keys;
};

using batch_of_records = basic_batch<>;

/// Orders the results of one stage, whose own timers have no rank yet.
struct result_order {
    using keys = std::vector<timer_key::ref>;

    template <class = on_use>
    bool operator()(const stamp& a, const keys& keys_of_a, const stamp& b,
                    const keys& keys_of_b) const {
        if (!counts_keys(a) || !a.has_cause_of(b)) return a < b;
        return keys_of_a[a.order]->precedes(*keys_of_b[b.order]);
    }

    /// Whether the stamp's `order` is an index of `timer_keys`.
    [[nodiscard]] bool counts_keys(const stamp& at) const noexcept {
        return form == key_form::bytes && at.cause == own_timers;
    }

    std::uint64_t own_timers = 0;
    key_form form = key_form::none;
};

}  // namespace tidegate::detail
