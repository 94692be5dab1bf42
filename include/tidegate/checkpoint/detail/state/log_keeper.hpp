// The blocking work of a state log: restoring it, and writing its snapshots.
//
// A store removes the files that no retained checkpoint names, and a log cannot tell whether a
// snapshot was published until it is told. So the log builds only on its *base*: the files of the
// checkpoint that was last restored or completed. Every snapshot names all of the base, even files
// that it has replaced, and the changes since the base stay in memory. Whatever becomes of a
// snapshot, the next one can then be made.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/backend_position.hpp>
#include <tidegate/checkpoint/detail/state/group_table.hpp>
#include <tidegate/checkpoint/detail/state/log_plan.hpp>
#include <tidegate/checkpoint/detail/state/log_reader.hpp>
#include <tidegate/checkpoint/detail/state/memory_snapshot.hpp>
#include <tidegate/checkpoint/detail/state/same_store.hpp>
#include <tidegate/files/detail/if_found.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// The writes to one key group between two snapshots. Neighbours may belong to different threads.
struct alignas(64) group_writes {
    byte_writer changes;
    live_count growth;
    bool is_torn = false;  // memory ran out in the middle of a change
};

/// `hand_over` and `has_lost_files` are for the log's owner. The rest is called on its strand.
template <class Use = on_use>
class log_keeper {
public:
    using writes = deferred<std::vector<group_writes>, Use>;
    using group_callback = std::function<void(key_group, group_table<Use>&&)>;

    log_keeper(const key_group_range& groups, any_file_system files, std::uint64_t inline_below)
        : groups_(groups),
          inline_below_(inline_below),
          files_(std::move(files)),
          records_(groups.size()) {}

    /// Swaps the writes for empty ones. They wait here and not in a task, which may be dropped.
    void hand_over(checkpoint_id id, writes& from, bool starts_over) {
        const std::lock_guard lock(mutex_);
        spare_.resize(groups_.size());
        inbox_.push_back({id, starts_over, {}});
        inbox_.back().groups = std::exchange(from, std::exchange(spare_, {}));
    }

    [[nodiscard]] bool has_lost_files() const noexcept { return has_lost_files_; }

    void restore(const std::vector<snapshot_part>& parts, const snapshot_location& where,
                 const group_callback& on_group) {
        for (const snapshot_part& part : parts)
            layer_finder<Use>(part, where, groups_).add_to(base_);
        log_reader<Use> reader(base_, files_, where.stop, [](auto...) { return true; });
        byte_writer stored;
        for (key_group group = groups_.first; group < groups_.end; ++group) {
            stored.clear();
            reader.read(group, stored);
            if (stored.bytes().empty()) continue;
            group_table<Use> table = replay(stored.bytes());
            table.for_each([&](std::string_view key, std::string_view value) {
                record_of(group).live.add(key.size() + value.size());
            });
            if (table.size() > 0) on_group(group, std::move(table));
        }
        is_restored_ = true;
    }

    saved_state snapshot(checkpoint_id id, const snapshot_location& where) {
        if (!is_restored_) backend_position::refuse_unrestored();
        unconfirmed_.reset();
        take_writes(id);
        drop_replaced_segments();
        const bool moves = !has_base_in(where, std::exchange(awaits_notice_, true));
        if (!moves) files_ = where.files;
        // Only reading all of the base can show that a fault in it has gone.
        const log_plan<Use> plan(base_, groups_, records_, moves || has_lost_files_, credit_);
        std::optional<log_layer<Use>> written = write_layer(id, where, plan);
        has_lost_files_ = false;

        const bool made_file = written && written->file() != nullptr;
        log_layers<Use> layers;
        deferred<std::vector<state_handle>, Use> spares;
        for (std::size_t i = 0; i < base_.size(); ++i) {
            log_layer<Use> layer = base_[i];
            std::erase_if(layer.segments,
                          [&](const auto& each) { return plan.takes(i, each.group); });
            if (!layer.segments.empty()) {
                layers.push_back(std::move(layer));
            } else if (made_file && !moves && layer.file() != nullptr) {
                spares.push_back(std::move(layer.handle));
            }
        }
        if (written) layers.push_back(std::move(*written));
        saved_state saved = describe_layers(id, groups_, layers, spares);
        unconfirmed_ = {id, std::move(layers), where.files};
        if (!made_file) build_on_latest();  // the store has nothing new to remove
        return saved;
    }

    /// A notice for an earlier snapshot than the latest is no use: the latest does not name its
    /// file, which the store may therefore remove.
    void completed(checkpoint_id id) {
        awaits_notice_ = false;
        if (unconfirmed_ && unconfirmed_->id == id) build_on_latest();
    }

private:
    /// Fresh memory costs page faults, so a job's logs keep buffers for this many bytes of changes.
    static constexpr std::size_t reused_bytes = std::size_t{16} << 20U;

    struct delivery {
        checkpoint_id id;
        bool starts_over;
        writes groups;
    };

    struct written_snapshot {
        checkpoint_id id;
        log_layers<Use> layers;
        any_file_system files;
    };

    /// For one key group at a time.
    struct workspace {
        change_merger<Use> merger;
        byte_writer stored;
        byte_writer merged;
        std::size_t most_bytes = 0;
    };

    using erasures = typename change_merger<Use>::erasures;

    group_record& record_of(key_group group) noexcept { return records_[group - groups_.first]; }

    static group_table<Use> replay(const_bytes changes) {
        group_table<Use> table;
        for (byte_reader in(changes, "a key group's changes"); !in.at_end();) {
            if (const auto [key, value] = get_change(in); value) {
                table.load(key, *value);
            } else {
                table.erase(key);
            }
        }
        return table;
    }

    /// If this throws, the next call goes on with what is left.
    void take_writes(checkpoint_id id) {
        for (std::unique_lock lock(mutex_); !inbox_.empty() && inbox_.front().id <= id;) {
            const bool starts_over = std::exchange(inbox_.front().starts_over, false);
            const std::span<group_writes> groups = inbox_.front().groups;
            lock.unlock();
            if (starts_over) {
                base_.clear();
                records_ = decltype(records_)(groups_.size());
                has_lost_files_ = false;
            }
            for (std::size_t i = 0; i < groups.size(); ++i) take(groups[i], records_[i]);
            lock.lock();
            emptied_ = std::move(inbox_.front().groups);
            inbox_.erase(inbox_.begin());
        }
    }

    void take(group_writes& from, group_record& record) {
        if (from.changes.bytes().empty()) return;
        if (record.changes.bytes().empty()) {
            std::swap(record.changes, from.changes);
        } else {
            // With no notices, the changes would otherwise grow with every snapshot.
            record.changes.put_encoded(bytes_as_text(from.changes.bytes()));
            byte_writer merged;
            work_.merger.merge(record.changes.bytes(), erasures::keep, merged);
            work_.most_bytes = std::max(work_.most_bytes, record.changes.bytes().size());
            record.changes = std::move(merged);
            release(from.changes);
        }
        record.live += std::exchange(from.growth, {});
    }

    /// An assignment of an empty buffer would keep the memory.
    static void release(byte_writer& buffer) noexcept {
        const byte_writer freed = std::exchange(buffer, {});
    }

    void build_on_latest() {
        base_ = std::move(unconfirmed_->layers);
        files_ = unconfirmed_->files;
        unconfirmed_.reset();
        recycle_buffers();
    }

    void recycle_buffers() {
        for (std::size_t i = 0; i < records_.size(); ++i) {
            group_record& record = records_[i];
            record.is_whole = false;
            if (record.changes.bytes().empty()) continue;
            if (i < emptied_.size() &&
                record.changes.bytes().size() <= reused_bytes / groups_.total) {
                record.changes.clear();
                std::swap(record.changes, emptied_[i].changes);
            }
            release(record.changes);
        }
        const std::lock_guard lock(mutex_);
        if (spare_.empty()) spare_.swap(emptied_);
    }

    void drop_replaced_segments() {
        for (log_layer<Use>& layer : base_) {
            std::erase_if(layer.segments,
                          [&](const log_segment& each) { return record_of(each.group).is_whole; });
        }
        std::erase_if(base_, [](const log_layer<Use>& layer) { return layer.segments.empty(); });
    }

    /// A store refuses a checkpoint that names a missing file, so a missing notice raises a doubt.
    [[nodiscard]] bool has_base_in(const snapshot_location& where, bool is_in_doubt) const {
        return std::ranges::all_of(base_, [&](const log_layer<Use>& layer) {
            const whole_file* file = layer.file();
            if (file == nullptr) return true;
            if (!is_same_store(folder_of(file->path), where.directory)) return false;
            return (!is_in_doubt && where.files.is_copy_of(files_)) ||
                   if_found([&] { return where.files.open(file->path, where.stop).size(); }) ==
                       file->size;
        });
    }

    std::optional<log_layer<Use>> write_layer(checkpoint_id id, const snapshot_location& where,
                                              const log_plan<Use>& plan) {
        log_reader<Use> reader(base_, files_, where.stop, [&](std::size_t layer, key_group group) {
            return plan.takes(layer, group);
        });
        layer_writer<Use> file(where, join_path(where.directory, snapshot_file_stem(id, groups_)),
                               groups_, inline_below_, file_buffer_);
        for (key_group group = groups_.first; group < groups_.end; ++group) {
            read_group(reader, group);
            write_group(file, group, plan);
        }
        if (work_.most_bytes > reused_bytes / 4 * groups_.size() / groups_.total) {
            const workspace freed = std::exchange(work_, {});
        }
        return file.commit();
    }

    void read_group(log_reader<Use>& reader, key_group group) try {
        work_.stored.clear();
        reader.read(group, work_.stored);
    } catch (const error& failure) {
        if (failure.code() == errc::damaged || failure.code() == errc::not_found ||
            failure.code() == errc::newer_format) {
            has_lost_files_ = true;
        }
        throw;
    }

    void write_group(layer_writer<Use>& file, key_group group, const log_plan<Use>& plan) {
        group_record& record = record_of(group);
        const const_bytes changes = record.changes.bytes();
        work_.most_bytes = std::max(work_.most_bytes, work_.stored.bytes().size());
        // Merging many new changes with a few stored ones would drop next to nothing.
        if (!plan.rewrites(group) && 4 * work_.stored.bytes().size() <= changes.size()) {
            return file.add(group, {work_.stored.bytes(), changes});
        }
        const bool is_whole = plan.takes_all(group);
        work_.stored.put_encoded(bytes_as_text(changes));
        work_.most_bytes = std::max(work_.most_bytes, work_.stored.bytes().size());
        work_.merged.clear();
        const live_count live = work_.merger.merge(
            work_.stored.bytes(), is_whole ? erasures::drop : erasures::keep, work_.merged);
        file.add(group, {work_.merged.bytes()});
        if (!is_whole) return;
        record.live = live;
        // With no notices, nothing else would ever drop the erasures from memory.
        if (2 * work_.merged.bytes().size() < changes.size()) {
            const byte_writer freed = std::exchange(record.changes, byte_writer(work_.merged));
            record.is_whole = true;
        }
    }

    const key_group_range groups_;
    const std::uint64_t inline_below_;
    bool is_restored_ = false;
    std::atomic<bool> has_lost_files_ = false;

    log_layers<Use> base_;
    any_file_system files_;  // where the base is
    deferred<std::vector<group_record>, Use> records_;
    std::optional<written_snapshot> unconfirmed_;  // the latest
    bool awaits_notice_ = false;
    std::uint64_t credit_ = 0;

    workspace work_;
    deferred<std::vector<std::byte>, Use> file_buffer_;
    writes emptied_;

    std::mutex mutex_;  // guards the next two
    std::vector<delivery> inbox_;
    writes spare_;
};

}  // namespace tidegate::detail
