// What a flow asks of a place that it reads from: give records, say where you are, go back there.
//
//     struct counter {
//         using record = int;
//         bool read(tidegate::source_input<int>& input, const std::stop_token&) {
//             input.add(next++);
//             return next < 100;
//         }
//         std::string position() const { return tidegate::encode(next); }
//         void resume(std::string_view at) { next = tidegate::decode<int>(at); }
//         int next = 0;
//     };
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/flow/detail/data/column.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {
namespace detail {

/// A watermark that a source gave after this many records of a read.
struct watermark_mark {
    std::size_t records_before = 0;
    event_time time = start_of_time;
};

/// What one read has given, without its type.
struct read_buffer {
    column* records = nullptr;
    std::vector<watermark_mark> watermarks{};
    std::size_t room = 1;
    bool is_behind = false;
    std::optional<std::uint64_t> backlog{};
};

/// Whether a read that was asked to stop may end with this failure.
inline bool answers_a_stop(const std::exception_ptr& failure) {
    const std::error_code code = error_code_of(failure);
    return code == errc::cancelled || code == std::errc::operation_canceled ||
           code == std::errc::interrupted;
}

}  // namespace detail

/// Takes what a source has read, in the order of the source's stream.
template <std::move_constructible Record>
class source_input {
public:
    explicit source_input(detail::read_buffer& buffer) noexcept
        : buffer_(buffer), records_(*buffer.records) {}

    /// How many records this read is asked for: at least 1. Far fewer cost speed. More are taken
    /// too, but an aligned checkpoint then has to wait for them.
    [[nodiscard]] std::size_t room() const noexcept { return buffer_.room; }

    void add(const Record& record) {
        records_.append<Record>([&] { return record; });
    }
    void add(Record&& record) {
        records_.append<Record>([&] { return std::move(record); });
    }

    /// Adds what `make()` returns, and saves moving a large record.
    template <std::invocable Make>
    [[gnu::always_inline]] void add_result_of(Make&& make) {
        records_.append<Record>(make);
    }

    /// Says that the records up to and including `time` have all been added. A watermark that does
    /// not rise is ignored.
    void add_watermark(event_time time) { buffer_.watermarks.push_back({records_.size(), time}); }

    /// Says that there may be records which this read cannot give, as while a connection is down.
    /// The split then does not count as idle.
    void mark_behind() noexcept { buffer_.is_behind = true; }

    /// Says how many records are left to read, for the job's status.
    void set_backlog(std::uint64_t records) noexcept { buffer_.backlog = records; }

private:
    detail::read_buffer& buffer_;
    detail::column& records_;
};

/// The calls come one at a time, and may block.
///
/// - `read(input, stop)` adds what there is, and returns false at the end of the stream. It may add
///   nothing, and is then called again after a pause. It may also wait for input, and must then
///   return or throw `errc::cancelled` when asked to stop.
/// - `position()` comes after each read, and gives the bytes from which to go on after that read.
/// - `resume(position)` comes first if there is a checkpoint. It throws to refuse.
///
/// Two members are optional:
///
/// - `static constexpr bool never_waits = true` lets the job read on its workers, which is faster.
/// - `bool endless() const` says that the stream may stay quiet and never end. An endless source
///   with no event time does not hold the others back.
template <class S>
concept flow_source =
    std::move_constructible<S> && requires(S& source, source_input<typename S::record>& input,
                                           const std::stop_token& stop, std::string_view position) {
        { source.read(input, stop) } -> std::same_as<bool>;
        { source.position() } -> std::convertible_to<std::string>;
        source.resume(position);
    };

/// Both options let the clock affect the results, so a run can no longer be repeated. Each record
/// still counts exactly once.
struct source_options {
    /// A split that has given nothing for this long no longer holds the watermark back. Its own
    /// watermark follows that of the other splits, so its next records may be late.
    duration idle_after = duration::max();
    /// While every split is idle, event time moves on with the clock, in milliseconds.
    bool time_follows_clock = false;
};

}  // namespace tidegate
