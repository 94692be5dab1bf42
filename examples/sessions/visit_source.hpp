// The timed rows of a CSV file, as the source of a flow.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/field_names.hpp>
#include <tidegate/flow/source.hpp>

#include "support/options.hpp"
#include "support/row_reader.hpp"
#include "support/window_assigner.hpp"

namespace sessions {

struct visit {
    std::string key;
    std::string group;
    std::int64_t time = 0;
    std::uint64_t line = 0;

    TIDEGATE_FIELDS(key, group, time, line);
};

/// The input, and what the user is told about it. It outlives the job, for the summary.
class csv_input {
public:
    /// A wrong file or column is refused here, before the outputs or the checkpoints are touched.
    explicit csv_input(const support::window_options& options);

    void report_start(const tidegate::recovery_point& from) const;

    /// Prints the summary. Throws std::runtime_error if most rows were late.
    void report_end(std::uint64_t windows) const;

private:
    friend struct visit_source;

    support::window_rules rules_;
    support::row_reader reader_;
    support::window_assigner tally_;  // counts the rows, and names the strays
    bool ended_ = false;
};

struct visit_source {
    using record = visit;

    bool read(tidegate::source_input<visit>& input, const std::stop_token& stop);
    [[nodiscard]] std::string position() const;
    void resume(std::string_view position);

    csv_input& csv;
};

}  // namespace sessions
