// The compiler checks the signatures of a source or a sink, but not what it does after a restart.
// These functions check that it keeps the promises of its concept. They need no test framework.
//
//     const auto open = [] { return tidegate::lines_of("three_lines.txt"); };
//     for (const std::string& broken : tidegate::check_source(open, {"a", "b", "c"})) {
//         std::cerr << broken << '\n';
//     }
#pragma once

#include <chrono>
#include <concepts>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/output.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/flow/detail/ends/output_checks.hpp>
#include <tidegate/flow/detail/ends/row_sink_checks.hpp>
#include <tidegate/flow/detail/ends/source_checks.hpp>
#include <tidegate/flow/sink.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate {

/// One line for each broken promise, so none if the source conforms. Blocks, and starts threads.
///
/// Each call of `open()` gives a new source, as a restart would, whose stream is `records`. An
/// endless source must be quiet after them. Check each split of a source by itself.
///
/// A check that takes longer than `patience` is asked to stop, and counts as broken. If a read
/// still does not return, its thread is left behind.
template <std::copy_constructible Open, flow_source Source = std::invoke_result_t<Open&>>
    requires std::equality_comparable<typename Source::record>
std::vector<std::string> check_source(Open open, std::vector<typename Source::record> records,
                                      duration patience = std::chrono::seconds(30)) {
    return detail::conformance::source_checks<Open, Source>::run(std::move(open),
                                                                 std::move(records), patience);
}

/// The same for a `row_sink`. Each check has a destination of its own, which starts empty and is
/// known by a short name of letters, digits and `-`. `open(name)` gives a new sink on it, as a
/// restart would, and `read(name)` gives the rows that it shows, in any order.
///
/// Throws `errc::invalid_argument` with fewer than four `rows`, which must all differ.
template <std::invocable<const std::string&> Open, std::invocable<const std::string&> Read,
          std::equality_comparable Row =
              typename std::invoke_result_t<Read&, const std::string&>::value_type>
    requires row_sink<std::invoke_result_t<Open&, const std::string&>, Row>
std::vector<std::string> check_sink(Open open, Read read, const std::vector<Row>& rows) {
    if (rows.size() < 4)
        detail::raise(errc::invalid_argument, "check_sink needs four rows or more");
    return detail::conformance::row_sink_checks<Open, Read, Row>::run(open, read, rows);
}

/// The same for a `committed_output`, which is given lines of text. `read(name)` gives all the
/// bytes that the destination shows, in order.
///
/// `open` may throw `errc::fenced` while an earlier output on that destination lives. One check
/// falls back to an older checkpoint, of which the output may tell the hook for unread failures.
template <std::invocable<const std::string&> Open, std::invocable<const std::string&> Read>
    requires committed_output<std::invoke_result_t<Open&, const std::string&>>
std::vector<std::string> check_sink(Open open, Read read) {
    return detail::conformance::output_checks<Open, Read>::run(open, read);
}

}  // namespace tidegate
