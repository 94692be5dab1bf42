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
        void commit(sink& to, checkpoint_id id, std::size_t first, std::size_t end) const {
            call_to_end([&] { return to.commit(id, rows.subspan(first, end - first)); });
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
        place.commit(to, 1, 0, 1);
        place.expect_rows(to, 1);
        place.commit(to, 2, 1, 2);
        place.commit(to, 5, 2, place.rows.size());
        place.expect_rows(to, place.rows.size());
        place.expect_rows(to, place.rows.size());
    }

    static void rows_outlive_the_sink(trial& place) {
        for (std::size_t run = 0; run < 2; ++run) {
            sink to = place.open();
            place.commit(to, run + 1, 2 * run, 2 * run + 2);
        }
        sink restarted = place.open();
        place.expect_rows(restarted, 4);
    }

    /// An id comes again with the rest of a commit that failed, and after a fall-back.
    static void ids_may_repeat(trial& place) {
        sink to = place.open();
        place.commit(to, 7, 0, 1);
        place.commit(to, 7, 1, 2);
        place.commit(to, 6, 2, 3);
        place.expect_rows(to, 3);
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
                place.commit(to, run + 1, 2 * run, 2 * run + 2);
                expect_count(to, 2 * run + 2, "after a commit");
            }
        }
    }

    static void repeats_are_harmless(trial& place) {
        if constexpr (!counts_its_rows<sink>) {
            {
                sink to = place.open();
                place.commit(to, 1, 0, 2);
                place.commit(to, 1, 0, 2);
            }
            sink restarted = place.open();
            place.commit(restarted, 1, 0, 2);
            place.commit(restarted, 2, 1, 4);
            place.expect_rows(restarted, 4);
        }
    }

    static constexpr auto promises = std::to_array<promise_check<trial>>({
        {"a commit adds its rows", commits_add_rows},
        {"committed rows survive a restart, even with no flush", rows_outlive_the_sink},
        {"new rows are taken whatever their id", ids_may_repeat},
        {"committed_rows counts the rows of every run", rows_are_counted},
        {"an idempotent sink ignores rows that it has", repeats_are_harmless},
    });
};

}  // namespace tidegate::detail::conformance
