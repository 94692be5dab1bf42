// The end of a run of fused code: puts each record into the batch of the part that will take it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include <tidegate/flow/detail/data/batch.hpp>

namespace tidegate::detail {

struct key_route {
    std::uint32_t hash = 0;
    std::uint16_t group = 0;
    std::uint16_t batch = 0;  // an index of the writer's `batches`
};

/// Each `add` adds a record's header, and returns the column to which the caller adds the value.
template <class = on_use>
class basic_edge_writer {
public:
    virtual ~basic_edge_writer() = default;

    /// For a sink.
    [[gnu::always_inline]] column& add(const stamp& at, event_time time) {
        return add(*batches[0], at, time, 0, {});
    }

    /// For an integer key. Keys come again so often that remembering their routes beats hashing.
    [[gnu::always_inline]] column& add(const stamp& at, event_time time, std::uint64_t word) {
        recent_key& recent = recent_[word * 0x9E3779B97F4A7C15U >> 56U];
        if (recent.word != word) [[unlikely]] {
            recent = {word, route_of(word)};
        }
        return add(*batches[recent.route.batch], at, time, word, recent.route);
    }

    column& add(const stamp& at, event_time time, std::string_view encoded_key) {
        const key_route route = route_of(encoded_key);
        batch_of_records& to = *batches[route.batch];
        return add(to, at, time, to.add_key(encoded_key), route);
    }

    batch_of_records* const* batches = nullptr;
    std::uint16_t column_index = 0;
    /// A split numbers what it sends. A subtask leaves that to its collector, and has 0 in both.
    std::uint64_t next_order = 0;
    std::uint64_t order_step = 0;

protected:
    [[nodiscard]] virtual key_route route_of(std::uint64_t word) const = 0;
    [[nodiscard]] virtual key_route route_of(std::string_view encoded_key) const = 0;

    void forget_recent_keys() { recent_.fill({0, route_of(std::uint64_t{0})}); }

private:
    struct recent_key {
        std::uint64_t word;
        key_route route;
    };

    [[gnu::always_inline]] column& add(batch_of_records& to, const stamp& at, event_time time,
                                       std::uint64_t key, const key_route& route) {
        record_header& header = to.headers.add();
        header.at = at;
        header.at.order += std::exchange(next_order, next_order + order_step);
        header.time = time;
        header.key = key;
        header.hash = route.hash;
        header.group = route.group;
        header.column = column_index;
        return to.columns[column_index];
    }

    std::array<recent_key, 256> recent_{};
};

using edge_writer = basic_edge_writer<>;

}  // namespace tidegate::detail
