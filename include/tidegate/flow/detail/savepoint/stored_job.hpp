// What a job's manifest says, for a reader that does not have the job's program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/checkpoint/detail/store/manifest_directory.hpp>
#include <tidegate/flow/detail/evolve/saved_graph.hpp>
#include <tidegate/flow/detail/saved/version_1.hpp>
#include <tidegate/flow/detail/savepoint/calls.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class stored_job {
public:
    /// Blocks to read the queued records, which verifies them.
    stored_job(checkpoint_manifest given, std::string store, const storage_site& site)
        : manifest(std::move(given)), store_id(std::move(store)) {
        const job_entries<Use> entries(manifest, site.files,
                                       {.checksum = site.checksum, .stop = site.stop});
        if (entries.find("job") == nullptr) {
            raise(errc::incompatible, entries.name + " is not of a flow or a keyed_job");
        }
        const const_bytes framed = text_as_bytes(entries.entry("job").description);
        const byte_reader record = unframe(job_format, framed, entries.name);
        const bool is_version_1 = version_in(framed) == 1;
        job = is_version_1 ? version_1_reader<Use>(entries, key_form::bytes).read(record)
                           : read_version_2(entries, record);
        const saved_state* mark = entries.find(savepoint_entry);
        is_savepoint = mark != nullptr;
        identity = is_savepoint ? mark->description : identity_of(framed);
        read_key_groups(entries.name);
        if (is_version_1) {
            parts_ = {{part_role::stage, "logic"}, {part_role::sink, "output"}};
        } else {
            saved_graph<Use> graph(entries.fields_of("graph"));
            is_keyed_job_ = graph.is_keyed_job;
            parts_ = std::move(graph.parts);
        }
        if (manifest.sources.size() != job.record.splits.size()) {
            raise(errc::damaged, entries.name + " is damaged: it lacks a source's position");
        }
    }

    /// The key groups of one of `job.states`. A restore takes any range, and is quickest with this.
    [[nodiscard]] key_group_range groups_of(std::size_t state) const {
        return groups_of_backend(state, job.states.size(), job.record.subtasks, key_groups);
    }

    /// Empty for a back end that does not ship with the library.
    [[nodiscard]] std::string backend() const {
        const std::string& description = job.states[0].description;
        if (!description.starts_with(state_description_format.magic)) return {};
        return decode<deferred<snapshot_part, Use>>(unframe(state_description_format,
                                                            text_as_bytes(description),
                                                            job.states[0].name))
            .kind;
    }

    [[nodiscard]] snapshot_location location(const storage_site& site) const {
        return {site.files, {}, site.copiers, site.stop, site.confirm_writer, store_id};
    }

    /// Adds to what the directory's listing says.
    void describe(checkpoint_info& info) const {
        info.is_savepoint = is_savepoint;
        info.is_finished = job.record.is_finished();
        info.backend = backend();
        info.queued_records = job.queued.size();
        for (const auto& [path, size] : files_named_by<Use>(manifest)) info.bytes += size;
        for (std::size_t index = 0; index < manifest.sources.size(); ++index) {
            const split_progress& read = job.record.splits[index];
            info.sources.push_back({manifest.sources[index].name, manifest.sources[index].position,
                                    read.records, read.watermark, read.has_ended});
        }
        for (const graph_part& each : parts_) {
            if (each.role == part_role::stage) {
                info.stages.push_back({each.name, each.kind, shape("key", each),
                                       shape("record", each), shape("state", each)});
            } else if (each.role == part_role::sink && each.index < job.record.rows.size()) {
                info.sinks.push_back({each.name, job.record.rows[each.index]});
            }
        }
    }

    checkpoint_manifest manifest;
    std::string store_id;
    saved_job job;
    key_group key_groups = 0;
    bool is_savepoint = false;
    /// The same for a checkpoint and for its savepoints, wherever they are.
    std::string identity;

private:
    [[nodiscard]] std::string identity_of(const_bytes record) const {
        return store_id + '/' + std::to_string(manifest.id) + '/' +
               std::to_string(add_to_digest(0, record));
    }

    void read_key_groups(const std::string& name) {
        for (const job_setting& each : manifest.settings) {
            if (each.name == "key_groups")
                key_groups = to_number<key_group>(each.value).value_or(0);
        }
        if (key_groups < job.record.subtasks || key_groups > max_key_groups) {
            raise(errc::damaged, name + " is damaged: no job can have its number of key groups");
        }
    }

    [[nodiscard]] std::string shape(const std::string& what, const graph_part& stage) const {
        const std::string name = is_keyed_job_ ? what : what + " of " + stage.name;
        for (const type_shape& each : manifest.shapes) {
            if (each.name == name) return each.shape;
        }
        return {};
    }

    std::vector<graph_part> parts_;
    bool is_keyed_job_ = true;
};

}  // namespace tidegate::detail
