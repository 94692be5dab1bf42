// The form in which any back end's state can go to any other: the memory back end's files. They are
// read one key group at a time, and written with a bounded buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/log_reader.hpp>
#include <tidegate/checkpoint/detail/state/memory_snapshot.hpp>
#include <tidegate/flow/detail/savepoint/stored_job.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class portable_reader {
public:
    portable_reader(const stored_job<Use>& from, const storage_site& site) {
        const snapshot_location where = from.location(site);
        const key_group_range all{0, from.key_groups, from.key_groups};
        for (const snapshot_part& part :
             parts_to_restore<Use>(memory_kind, from.manifest.id, all, from.job.states)) {
            layer_finder<Use>(part, where, all).add_to(layers_);
        }
        reader_.emplace(layers_, site.files, site.stop, [](auto...) { return true; });
    }
    portable_reader(const portable_reader&) = delete;
    portable_reader& operator=(const portable_reader&) = delete;

    /// One change for each of the group's entries, valid until the next call. Ask for each group in
    /// rising order.
    const_bytes read(key_group group) {
        stored_.clear();
        reader_->read(group, stored_);
        merged_.clear();
        merger_.merge(stored_.bytes(), change_merger<Use>::erasures::drop, merged_);
        return merged_.bytes();
    }

    /// Checks the whole of each file, though a restore reads only the segments that are in use.
    static void verify(const stored_job<Use>& saved, const storage_site& site) {
        checkpoint_manifest states;
        states.states = saved.job.states;
        for (const auto& [path, size] : files_named_by<Use>(states)) {
            frame_reader file(site.files.open(path, site.stop), path, memory_state_format);
            while (file.next()) throw_if_stopped(site.stop);
        }
    }

private:
    log_layers<Use> layers_;
    std::optional<log_reader<Use>> reader_;
    change_merger<Use> merger_;
    byte_writer stored_;
    byte_writer merged_;
};

/// Takes entries in any order, and an entry more than once.
template <class Use = on_use>
class portable_writer {
public:
    /// Both must outlive it.
    portable_writer(const stored_job<Use>& of, const snapshot_location& where)
        : job_(of), where_(where), changes_(of.key_groups), layers_(of.job.states.size()) {}

    void add(const state_access& entry) {
        if (entry.group >= changes_.size() || !entry.value) {
            raise(errc::protocol_error, "a scan must give a value and one of the job's key groups");
        }
        put_change(changes_[entry.group], {entry.key, *entry.value});
        count(entry.key.size() + entry.value->size() + 2);
    }

    void add(key_group group, const_bytes changes) {
        changes_[group].put_encoded(bytes_as_text(changes));
        count(changes.size());
    }

    std::vector<saved_state> finish() {
        write_files();
        std::vector<saved_state> states(layers_.size());
        for (std::size_t index = 0; index < states.size(); ++index) {
            states[index] =
                describe_layers<Use>(job_.manifest.id, job_.groups_of(index), layers_[index], {});
        }
        return states;
    }

private:
    static constexpr std::size_t most_held = std::size_t{32} << 20U;
    static constexpr std::uint64_t inline_below = 4096;

    void count(std::size_t bytes) {
        held_ += bytes;
        if (held_ >= most_held) write_files();
    }

    void write_files() {
        for (std::size_t index = 0; index < layers_.size(); ++index) {
            const key_group_range groups = job_.groups_of(index);
            const std::string name = snapshot_file_stem(job_.manifest.id, groups);
            layer_writer<Use> file(where_, join_path(where_.directory, name), groups, inline_below,
                                   buffer_);
            for (key_group group = groups.first; group < groups.end; ++group) {
                const byte_writer taken = std::exchange(changes_[group], {});
                file.add(group, {taken.bytes()});
            }
            if (auto layer = file.commit()) layers_[index].push_back(std::move(*layer));
        }
        held_ = 0;
    }

    const stored_job<Use>& job_;
    const snapshot_location& where_;
    std::vector<byte_writer> changes_;  // for each key group
    std::size_t held_ = 0;
    std::vector<log_layers<Use>> layers_;  // for each of the job's states
    std::vector<std::byte> buffer_;
};

}  // namespace tidegate::detail
