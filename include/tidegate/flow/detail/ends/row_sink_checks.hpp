// The promises of the `row_sink` concept, each as a check that throws if it is broken.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <tidegate/flow/detail/ends/sink_trial.hpp>

namespace tidegate::detail::conformance {

template <class Open, class Read, class Row>
class row_sink_checks {
public:
    static std::vector<std::string> run(Open& open, Read& read, const std::vector<Row>& rows) {
        return run_sink_checks<trial>(promises, {{open, read}, rows});
    }

private:
    using sink = typename sink_trial<Open, Read>::sink;

    struct trial : sink_trial<Open, Read> {
        void commit(sink& to, std::size_t first, std::size_t end) const {
            call_to_end([&] { return to.commit(first, rows.subspan(first, end - first)); });
        }

        void expect_rows(sink& through, std::size_t count) {
            const auto found = this->contents(through);
            expect(found.size() == count, "it shows " + std::to_string(found.size()) +
                                              " rows, and was given " + std::to_string(count));
            expect(std::is_permutation(found.begin(), found.end(), rows.begin()),
                   "it shows other rows than it was given");
        }

        std::span<const Row> rows;
    };

    static void commits_add_rows(trial& place) {
        sink to = place.open();
        place.expect_rows(to, 0);
        place.commit(to, 0, 1);
        place.expect_rows(to, 1);
        place.commit(to, 1, 2);
        place.commit(to, 2, place.rows.size());
        place.expect_rows(to, place.rows.size());
        place.expect_rows(to, place.rows.size());
    }

    static void rows_outlive_the_sink(trial& place) {
        for (std::size_t run = 0; run < 2; ++run) {
            sink to = place.open();
            place.commit(to, 2 * run, 2 * run + 2);
        }
        sink restarted = place.open();
        place.expect_rows(restarted, 4);
    }

    /// As when a fenced job commits between its successor's question and commit.
    static void late_commits_add_nothing(trial& place) {
        if constexpr (counts_its_rows<sink>) {
            sink to = place.open();
            place.commit(to, 0, 2);
            try {
                place.commit(to, 0, 2);
            } catch (...) {  // to refuse is as good as to leave the rows out
            }
            place.commit(to, 2, 3);
            place.expect_rows(to, 3);
        }
    }

    static void rows_are_counted(trial& place) {
        if constexpr (counts_its_rows<sink>) {
            const auto expect_count = [](sink& of, std::uint64_t given, const char* when) {
                const std::uint64_t count = of.committed_rows();
                expect(count == given, "it counts " + std::to_string(count) + " of " +
                                           std::to_string(given) + " rows " + when);
            };
            for (std::size_t run = 0; run < 2; ++run) {
                sink to = place.open();
                expect_count(to, 2 * run, "when it is opened");
                place.commit(to, 2 * run, 2 * run + 2);
                expect_count(to, 2 * run + 2, "after a commit");
            }
        }
    }

    static void repeats_are_harmless(trial& place) {
        if constexpr (!counts_its_rows<sink>) {
            {
                sink to = place.open();
                place.commit(to, 0, 2);
                place.commit(to, 0, 2);
            }
            sink restarted = place.open();
            place.commit(restarted, 0, 2);
            place.commit(restarted, 1, 4);
            place.expect_rows(restarted, 4);
        }
    }

    static constexpr auto promises = std::to_array<promise_check<trial>>({
        {"a commit adds its rows", commits_add_rows},
        {"committed rows survive a restart, even with no flush", rows_outlive_the_sink},
        {"rows below the count are not stored again", late_commits_add_nothing},
        {"committed_rows counts the rows of every run", rows_are_counted},
        {"an idempotent sink ignores rows that it has", repeats_are_harmless},
    });
};

}  // namespace tidegate::detail::conformance
