// Deals a checkpoint's queued records to the parts of a job, whatever their number.
//
// The subtasks that saved them may have stood at different stamps. That needs no care here: every
// record and timer has a stamp of its own, and a subtask takes whatever it is given in their order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/network.hpp>
#include <tidegate/flow/detail/evolve/job_evolution.hpp>
#include <tidegate/flow/detail/saved/version_1.hpp>
#include <tidegate/flow/detail/savepoint/calls.hpp>

namespace tidegate::detail {

/// Gives the checkpoint in the numbers and the types of `plan`. Blocks to read the channel state.
template <class = on_use>
saved_job read_saved_job(const checkpoint_manifest& manifest, flow_plan& plan,
                         const job_options& chosen, const any_file_system& files,
                         channel_reader_options options) {
    const job_entries<> entries(manifest, files, std::move(options));
    if (entries.find(savepoint_entry) != nullptr) {
        raise(errc::incompatible,
              "the job's checkpoint directory is a savepoint, which a job would use up. Give the "
              "job a new directory, and start it from the savepoint");
    }
    const const_bytes framed = text_as_bytes(entries.entry("job").description);
    const byte_reader record = unframe(job_format, framed, entries.name);
    job_evolution<> changes(manifest, entries, plan, chosen);
    const bool is_version_1 = plan.is_keyed_job && version_in(framed) == 1;
    saved_job job = is_version_1
                        ? version_1_reader<>(entries, plan.stages[0].input.form).read(record)
                        : read_version_2(entries, record);
    std::move(changes).apply(job);
    return job;
}

template <class = on_use>
class job_loader {
public:
    job_loader(const job_control<>& control, job_network<>& network, checkpoint_id id)
        : control_(control), network_(network), name_("checkpoint " + std::to_string(id)) {}

    void load(saved_job& job) {
        for (const auto& each : network_.sources.splits) {
            each->progress = job.record.splits[each->number];
            each->position = job.positions[each->number];
        }
        for (const auto& stage : network_.stages) {
            for (const auto& each : stage.subtasks) each->restore_watermarks(job.record.watermarks);
        }
        load_queued(std::exchange(job.queued, {}));
    }

private:
    /// A saved record, and where it goes.
    struct placed {
        job_part<>* part;
        std::size_t input;
        const queued_record* record;
        stamp at;
    };

    void require(bool holds) const {
        if (!holds)
            raise(errc::damaged, name_ + " is damaged: it has a record with no place to go");
    }

    [[nodiscard]] subtask<>& subtask_for(std::uint64_t stage, const std::string& key) const {
        require(stage < network_.stages.size());
        const key_route route = control_.owners.route_of(hash_of_key(key));
        return *network_.stages[stage].subtasks[control_.owners.subtask_for(route.group)];
    }

    placed place(const queued_record& record) {
        const bool is_known_cause = record.at.is_record()
                                        ? record.at.split() < network_.sources.splits.size()
                                        : record.at.stage() < network_.stages.size();
        const bool is_carried = record.at.is_record() && record.at.split() == carried_split;
        require(is_known_cause || is_carried);
        placed found{nullptr, record.input, &record, record.at};
        if (record.kind == part_kind::subtask) {
            found.part = &subtask_for(record.index, record.key);
        } else if (record.kind == part_kind::sink) {
            require(record.index < network_.sinks.size());
            found.part = network_.sinks[record.index].get();
        } else {
            place_result(found);
        }
        // Records whose edge is gone have one more input, after those that have a sender.
        const auto& inputs = found.part->inputs.all();
        if (found.input == inputs.size() && inputs.back().sender) found.part->inputs.add(nullptr);
        require(found.input < found.part->inputs.all().size() &&
                record.column < found.part->kinds().size());
        if (record.kind != part_kind::collector && record.at.is_record() && !is_carried) {
            require(record.at < network_.sources.splits[record.at.split()]->frontier());
        }
        return found;
    }

    /// The results of all the old subtasks go into one more input of the collector.
    void place_result(placed& result) {
        const queued_record& record = *result.record;
        require(record.index < network_.stages.size());
        collector<>& to = *network_.stages[record.index].results;
        result.part = &to;
        result.input = control_.options.subtasks;
        if (to.inputs.all().size() == result.input) to.inputs.add(nullptr);
        if (!to.order().counts_keys(record.at)) return;
        result.at.order = keys_.size();
        keys_.emplace_back(
            control_.plan.stages[record.index].maker->make_timer_key(record.timer_key));
    }

    void load_queued(const std::vector<queued_record>& records) {
        std::vector<placed> all;
        all.reserve(records.size());
        for (const queued_record& each : records) all.push_back(place(each));
        const auto channel_of = [](const placed& each) {
            const part_id& id = each.part->id();
            return std::tuple(id.kind, id.index, id.subtask, each.input);
        };
        std::stable_sort(all.begin(), all.end(), [&](const placed& a, const placed& b) {
            if (channel_of(a) != channel_of(b)) return channel_of(a) < channel_of(b);
            return a.part->order()(a.at, keys_, b.at, keys_);
        });
        for (auto first = all.begin(); first != all.end();) {
            const placed& head = *first;
            auto batch = std::make_unique<batch_of_records>(head.part->kinds());
            for (; first != all.end() && channel_of(*first) == channel_of(head); ++first) {
                add(*batch, *first);
            }
            auto& input = head.part->inputs.all()[head.input];
            const std::size_t count = batch->headers.size();
            input.channel.send(batch, count, input.sender ? stamp{} : stamp::last());
        }
    }

    void add(batch_of_records& batch, const placed& one) const {
        const queued_record& record = *one.record;
        const key_form form = one.part->kinds()[record.column].form;
        record_header header{one.at, record.time};
        header.column = static_cast<std::uint16_t>(record.column);
        if (form != key_form::none) {
            header.key =
                form == key_form::bytes ? batch.add_key(record.key) : word_of_key(form, record.key);
            const key_route route = control_.owners.route_of(hash_of_key(record.key));
            header.hash = route.hash;
            header.group = route.group;
        }
        if (one.part->order().counts_keys(one.at)) {
            header.at.order = batch.timer_keys.size();
            batch.timer_keys.push_back(keys_[one.at.order]->share());
        }
        batch.headers.push_back(header);
        batch.columns[record.column].append_decoded(
            byte_reader(text_as_bytes(record.value), name_));
    }

    const job_control<>& control_;
    job_network<>& network_;
    const std::string name_;
    std::vector<timer_key::ref> keys_;
};

}  // namespace tidegate::detail
