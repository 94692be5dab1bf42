// What a flow asks of a place that it writes typed rows to. The rows of a checkpoint are stored
// with that checkpoint, and come to the sink only once the checkpoint is final.
//
//     struct totals_table {
//         void commit(std::uint64_t first_row, std::span<const total> rows) {
//             db->insert_if_count_is(first_row, rows);  // in one transaction, or it throws
//         }
//         std::uint64_t committed_rows() const { return db->count(); }
//         database* db;
//     };
//     totals.write("totals", totals_table{&db});
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>

#include <tidegate/core/clock.hpp>

namespace tidegate {

/// A sink that stores its rows together with their number, so that a crash leaves both or neither.
/// After a crash or a failed commit, the job asks for that number and leaves out the rows that the
/// sink has. A new job refuses a sink that has any.
///
/// A job that has been fenced may still commit once, between its successor's question and commit.
/// So where `first_row` is below the number, `commit` throws or leaves out the rows that it has.
template <class S>
concept counts_its_rows = requires(S& sink) {
    { sink.committed_rows() } -> std::convertible_to<std::uint64_t>;
};

/// A sink that has `static constexpr bool idempotent = true`, since it does no harm to give it rows
/// again, as with writes that replace a key's value.
template <class S>
concept ignores_repeats = S::idempotent;

/// `commit(first_row, rows)` returns once the rows are durable. A sink's rows are numbered from 0
/// over all runs of its job. `commit` may block, its calls come one at a time, and it is never
/// given no rows. If it throws, it is called again after a pause.
template <class S, class Row>
concept commits_rows = requires(S& sink, std::uint64_t first_row, std::span<const Row> rows) {
    sink.commit(first_row, rows);
};

/// What `stream::write` takes for typed rows.
template <class S, class Row>
concept row_sink = std::move_constructible<S> && commits_rows<S, Row> &&
                   (counts_its_rows<S> || ignores_repeats<S>);

/// A sink or an output whose commits are durable at once, and visible only after `flush()`. The job
/// calls that when `flush_after()` has passed since a commit, and when it ends.
template <class S>
concept flushes_later = requires(S& sink) {
    sink.flush();
    { sink.flush_after() } -> std::convertible_to<duration>;
};

/// For a stream of text that goes to a `committed_output`, such as an `output_file`.
struct output_options {
    /// The first bytes of a new output.
    std::string header{};
};

}  // namespace tidegate
