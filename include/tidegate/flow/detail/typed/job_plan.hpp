// The flow that a `keyed_job` is: a source, one keyed stage, and a sink of text.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <tidegate/flow/detail/typed/ends.hpp>
#include <tidegate/flow/detail/typed/job_adapter.hpp>
#include <tidegate/flow/detail/typed/time_arithmetic.hpp>
#include <tidegate/flow/detail/typed/typed_stage.hpp>
#include <tidegate/flow/job_logic.hpp>

namespace tidegate::detail {

/// Fills an empty `plan`, and moves from the three objects.
template <job_logic Logic, job_source<Logic> Source, committed_output Output>
void make_job_plan(flow_plan& plan, Source& source, Logic& logic, Output& output,
                   const std::string& header) {
    using key = typename Logic::key;
    using input = with_its_key<key, typename Logic::record>;
    using adapter = job_adapter<Logic, job_task<key, typename Logic::state>>;
    plan.is_keyed_job = true;

    const std::size_t records = plan.add_source("source", unsaved_type<input>, {});
    plan.add_split(
        new typed_reader<Source, job_input<key, typename Logic::record>>(std::move(source)));
    stage_limits limits;
    if constexpr (has_time_to_live<Logic>) {
        limits.time_to_live =
            checked_span(logic.expire_after(), 1, "the logic's", "expire_after()");
    }
    by_its_key<Logic> to_stage{record_times<Logic>(logic)};
    const std::size_t stage =
        add_stage<false>(plan, "logic", {}, adapter{std::move(logic)}, limits);
    plan.add_edge(new fused_step<empty_chain<input>, by_its_key<Logic>>({}, std::move(to_stage)),
                  records, true, stage);

    const element_type& text = saved_type<std::string>;
    const std::size_t results = plan.add_stream(stage, text, "the results");
    const std::size_t sink =
        plan.add_sink("output", new text_writer<Output>(std::move(output)), text, {}, header);
    plan.add_edge(new fused_step<empty_chain<std::string>, into_sink>({}, {}), results, false,
                  sink);
}

}  // namespace tidegate::detail
