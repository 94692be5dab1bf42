// Compares a job's types with the shapes in its checkpoint, and converts what has changed.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/codec/conversion_planner.hpp>
#include <tidegate/flow/detail/evolve/graph_match.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

/// The conversion of one stored type. Any thread may use it, while the job's options live.
template <class = on_use>
struct type_change {
    [[nodiscard]] bool changes_bytes() const noexcept { return steps.changes_bytes; }

    [[gnu::cold]] std::string operator()(std::string_view stored) const {
        try {
            return steps(stored);
        } catch (...) {
            fail();
        }
    }

    /// For the bytes that a `row_writer` has prepared.
    [[nodiscard, gnu::cold]] std::string of_rows(std::string_view stored) const {
        try {
            byte_writer out;
            for (byte_reader in(text_as_bytes(stored)); !in.at_end();) {
                out.put_number(in.get_number(0));
                steps.run(in, out);
            }
            return std::move(out).take();
        } catch (...) {
            fail();
        }
    }

    conversion<> steps;
    std::string subject;  // such as `the state of stage "views"`

private:
    /// Whatever the cause's code was, it must not send the job back to an older checkpoint.
    [[noreturn]] void fail() const {
        std::throw_with_nested(
            error(errc::incompatible,
                  "the upgrade of " + subject + " failed, and the checkpoint is as it was: " +
                      std::string(without_prefix(describe(std::current_exception())))));
    }
};

/// A type whose shape was not stored is taken on trust, and gains one at the next checkpoint.
template <class = on_use>
class type_changes {
public:
    [[gnu::cold]] type_changes(const graph_match<>& graphs, const std::vector<type_shape>& stored,
                               const flow_plan& plan, const job_options& options)
        : records(graphs.now.parts.size()),
          states(plan.stages.size()),
          graphs_(graphs),
          stored_(stored),
          options_(options) {
        for (std::size_t part = 0; part < records.size(); ++part) {
            const graph_part& present = graphs.now.parts[part];
            if (graphs.old_part[part] == no_index) continue;
            if (present.role == part_role::sink && !plan.is_keyed_job) {
                records[part] = compare(part, "row", plan.sinks[present.index].row_type);
            } else if (present.role == part_role::stage) {
                const stage_plan& stage = plan.stages[present.index];
                check_key(part, stage.key_shape);
                records[part] = compare(part, "record", stage.record_type);
                states[present.index] = compare(part, "state", stage.state_type);
            }
        }
    }

    std::vector<type_change<>> records;  // for each part, of what it is given
    std::vector<type_change<>> states;   // for each stage
    /// What the job's next checkpoint remembers, each type's oldest first.
    std::vector<type_shape> former_shapes;
    bool has_any = false;

private:
    [[nodiscard]] const type_shape* find(std::size_t part, const std::string& what) const {
        const saved_graph<>& now = graphs_.now;
        const std::string name = now.is_keyed_job ? what : what + " of " + now.parts[part].name;
        for (const type_shape& each : stored_) {
            if (each.name == name) return &each;
        }
        return nullptr;
    }

    [[nodiscard]] std::string subject(std::size_t part, const std::string& what) const {
        if (graphs_.now.is_keyed_job) return "the job's " + what;
        return "the " + what + " of " + graphs_.now.title(part);
    }

    /// A key's bytes choose its key group and its place in the back end.
    [[gnu::cold]] void check_key(std::size_t part, const std::string& now) const {
        const type_shape* stored = find(part, "key");
        const bool keeps_form =
            graphs_.now.parts[part].form == graphs_.old.parts[graphs_.old_part[part]].form;
        if (stored == nullptr || (keeps_form && can_read_shape(stored->shape, now))) return;
        graphs_.refuse("stores " + subject(part, "key") + " as " + stored->shape +
                       ", and this program has " + now +
                       ". A key's type cannot change; change it " + "back or, " +
                       graphs_.how_to_replace(part));
    }

    [[gnu::cold]] type_change<> compare(std::size_t part, const std::string& what,
                                        const described_type& now) {
        const type_shape* stored = find(part, what);
        if (stored == nullptr) return {};
        // A return to a former shape forgets the later ones, so that they can be deployed again.
        bool is_return = false;
        for (const type_shape& each : graphs_.old.former_shapes) {
            if (each.name != stored->name) continue;
            is_return = is_return || each.shape == now.shape;
            if (!is_return) former_shapes.push_back(each);
        }
        if (stored->shape == now.shape) return {};
        if (!is_return) former_shapes.push_back(*stored);
        has_any = true;
        return {conversion_planner<>::plan(
                    stored->shape, now,
                    {graphs_.now.parts[part].name, options_.upgrades, options_.drop, is_return},
                    graphs_.name + " stores " + subject(part, what) + " as " + stored->shape +
                        ", and this program has " + now.shape),
                subject(part, what)};
    }

    const graph_match<>& graphs_;
    const std::vector<type_shape>& stored_;
    const job_options& options_;
};

}  // namespace tidegate::detail
