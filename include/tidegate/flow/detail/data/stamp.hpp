// A flow gives the results of one record at a time, however its work is spread over threads. A
// stamp says where a record stands in that order, and each part of a job takes its inputs by stamp.
//
// Everything that happens has one *cause*: a record that a source gave, or a timer that fired.
// Causes are ordered like this:
//
// 1. By time. A source's record has the watermark that its split had reached before the record. A
//    timer has its own time.
// 2. At one time, timers come before records. Timers go by stage, and then by key. The records of
//    different splits take turns.
//
// So watermarks need no messages of their own. A part that has reached a stamp has reached the
// stamp's time as a watermark.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

inline constexpr std::size_t max_splits = 4096;
/// No split has this number. It marks the records that were stamped again when the flow changed.
inline constexpr std::size_t carried_split = max_splits - 1;
inline constexpr std::size_t max_stages = 4096;
inline constexpr std::size_t max_edges = 65535;

struct stamp {
    event_time time = start_of_time;
    /// For a record: a 1 bit, the record's turn in its split (51 bits), and the split (12 bits).
    /// For a timer: a 0 bit, the stage (12 bits), and the rank of the timer's key (51 bits). The
    /// rank is 0 until the stage's collector has compared the keys of all its subtasks.
    std::uint64_t cause = 0;
    /// Orders the records that have one cause: the edge (16 bits), and a count of the sender's.
    /// While a timer has no rank, this stands for the timer's key.
    std::uint64_t order = 0;

    static constexpr std::uint64_t record_bit = std::uint64_t{1} << 63U;
    /// What `cause` grows by from one record of a split to the next.
    static constexpr std::uint64_t one_turn = max_splits;

    static constexpr stamp of_record(event_time watermark, std::uint64_t turn,
                                     std::size_t split) noexcept {
        return {watermark, record_bit | turn * one_turn | split, 0};
    }
    static constexpr std::uint64_t timers_of(std::size_t stage) noexcept { return stage << 51U; }
    static constexpr std::uint64_t first_of_edge(std::size_t edge) noexcept { return edge << 48U; }
    /// Comes after everything, even timers at the end of time.
    static constexpr stamp last() noexcept { return {end_of_time, UINT64_MAX, UINT64_MAX}; }

    [[nodiscard]] constexpr bool is_record() const noexcept { return cause >= record_bit; }
    [[nodiscard]] constexpr std::uint64_t turn() const noexcept {
        return (cause - record_bit) / one_turn;
    }
    [[nodiscard]] constexpr std::size_t split() const noexcept { return cause % one_turn; }
    [[nodiscard]] constexpr std::size_t stage() const noexcept { return cause >> 51U; }

    [[nodiscard]] constexpr bool has_cause_of(const stamp& other) const noexcept {
        return time == other.time && cause == other.cause;
    }
    /// The lowest stamp that has a later cause.
    [[nodiscard]] constexpr stamp after_cause() const noexcept { return {time, cause + 1, 0}; }

    /// The lowest event time for which later stages are still open.
    [[nodiscard]] constexpr event_time first_open_time() const noexcept {
        return is_record() && time != end_of_time ? time + 1 : time;
    }

    friend constexpr bool operator==(const stamp&, const stamp&) = default;
    friend constexpr bool operator<(const stamp& a, const stamp& b) noexcept {
        if (a.time != b.time) return a.time < b.time;
        return a.cause != b.cause ? a.cause < b.cause : a.order < b.order;
    }
};

}  // namespace tidegate::detail
