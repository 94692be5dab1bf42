// The files of a `result_store`, and the blocking steps that take an id from state to state.
//
//     absent --create--> dirty --mark_clean--> clean --erase--> absent
//                        result                result + mark
//
// A file system can create a file only where none is, but cannot rename one. So the result is never
// moved or rewritten: it holds the id from first to last, and a mark beside it says "clean". A
// crash inside `erase` leaves the mark alone, which still holds the id, or else the next result of
// that id would be born clean.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/files/detail/if_found.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/results/detail/entry_name.hpp>
#include <tidegate/results/detail/exclusion_probe.hpp>
#include <tidegate/results/result_options.hpp>

namespace tidegate::detail {

inline constexpr file_format result_format{"TGRESULT", 1, "a result store's file"};

/// Any thread. It remembers nothing about an entry, so other processes may share the directory.
template <class = on_use>
class result_files {
public:
    /// Takes the fields that follow the id.
    using field_reader = std::function<void(byte_reader)>;

    /// One of an entry's two files.
    struct part {
        std::string_view suffix;
        std::uint32_t frame_kind;
    };
    static constexpr part result_part{".tg-result", 1};
    static constexpr part mark_part{".tg-clean", 2};

    result_files(any_file_system files, std::string directory, result_store_options options,
                 std::stop_token stop)
        : files_(std::move(files)),
          prefix_(std::move(directory)),
          options_(std::move(options)),
          stop_(std::move(stop)) {
        if (prefix_.empty()) {
            raise(errc::invalid_argument, "result_store: the directory has no name");
        }
        if (!prefix_.ends_with('/')) prefix_ += '/';
    }

    [[nodiscard]] const any_file_system& file_system() const noexcept { return files_; }
    [[nodiscard]] const std::string& prefix() const noexcept { return prefix_; }
    [[nodiscard]] const result_store_options& options() const noexcept { return options_; }
    [[nodiscard]] const std::stop_token& stop() const noexcept { return stop_; }

    // Each looks in the order that makes its answer true of some moment during the call.
    [[nodiscard]] bool has_clean(const std::string& id) const { return has(id, mark_part); }
    [[nodiscard]] bool has_dirty(const std::string& id) const {
        return !has_clean(id) && has(id, result_part);
    }
    [[nodiscard]] bool has_any(const std::string& id) const {
        return has(id, result_part) || has_clean(id);
    }

    void create(const std::string& id, const std::function<void(byte_writer&)>& put_result) const {
        check_exclusion();
        if (!has_clean(id) && publish(id, result_part, put_result)) return;
        sync_names();
        raise(errc::already_exists,
              "the id '" + escape_id(id) + "' has a result in '" + prefix_ + "' already");
    }

    void mark_clean(const std::string& id) const {
        if (has_clean(id)) return sync_names();
        // It is read through, so that nothing damaged or foreign is ever given up for removal.
        if (!load(id, result_part)) {
            sync_names();
            raise(errc::not_found,
                  "the id '" + escape_id(id) + "' has no result in '" + prefix_ + "'");
        }
        if (options_.retention.keep_for(id).count() <= 0) {
            return remove(id, result_part);
        }
        const auto put_time = [&](byte_writer& out) {
            codec<std::int64_t>::encode(options_.clock.since_epoch().count(), out);
        };
        // Losing a race to another mark is as good as winning it.
        if (!publish(id, mark_part, put_time)) sync_names();
    }

    /// Nothing if the entry is not clean.
    [[nodiscard]] std::optional<std::chrono::milliseconds> clean_since(
        const std::string& id) const {
        std::optional<std::chrono::milliseconds> time;
        load(id, mark_part, [&](byte_reader in) { time.emplace(decode<std::int64_t>(in)); });
        return time;
    }

    /// For a clean entry, and for one sweep at a time.
    void erase(const std::string& id) const {
        if (load(id, result_part)) remove(id, result_part);
        remove(id, mark_part);
    }

    /// Comes before a write that only one process may win. Once it has passed, it does no I/O.
    void check_exclusion() const {
        if (excludes_) return;
        if (files_.storage_of(prefix_) == storage_kind::unknown) {
            probe_exclusion(files_, prefix_, options_.clock.since_epoch(), stop_);
        }
        excludes_ = true;
    }

    /// Checks the whole file. False if there is none.
    bool load(const std::string& id, part which, const field_reader& take = {}) const {
        const std::string path = path_of(id, which);
        std::optional<any_file_reader> file = try_open(path);
        if (!file) return false;
        frame_reader reader(std::move(*file), path, result_format, options_.checksum);
        const std::optional<frame_view> frame = reader.next();
        if (!frame || frame->kind != which.frame_kind) {
            reader.fail(frame_header_size, "it does not hold what its suffix says");
        }
        byte_reader fields = reader.fields_of(*frame);
        if (fields.get_string() != id) fields.fail("it holds another id than its name says");
        if (take) take(fields);
        if (const auto extra = reader.next()) reader.fail(extra->offset, "it has a frame too many");
        return true;
    }

    [[nodiscard]] std::vector<file_info> list() const {
        std::vector<file_info> listed = files_.list(prefix_, stop_);
        sync_names();
        return listed;
    }

    /// What lies between the directory and `suffix`; empty if the file has another suffix.
    [[nodiscard]] std::string_view stem_of(const file_info& file, std::string_view suffix) const {
        const std::string_view name = std::string_view(file.path).substr(prefix_.size());
        return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : "";
    }

    /// Sorted. Files that no id could have made are somebody else's.
    [[nodiscard]] std::vector<std::string> ids_with(part which,
                                                    const std::vector<file_info>& listed) const {
        std::vector<std::string> ids;
        for (const file_info& file : listed) {
            if (auto id = id_of_stem(stem_of(file, which.suffix))) ids.push_back(std::move(*id));
        }
        std::sort(ids.begin(), ids.end());
        return ids;
    }

    /// Sorted, and found from names alone.
    [[nodiscard]] std::vector<std::string> dirty_ids() const {
        const std::vector<file_info> listed = list();
        const std::vector<std::string> clean = ids_with(mark_part, listed);
        std::vector<std::string> ids = ids_with(result_part, listed);
        std::erase_if(ids, [&](const std::string& id) {
            return std::binary_search(clean.begin(), clean.end(), id);
        });
        return ids;
    }

private:
    [[nodiscard]] std::string path_of(const std::string& id, part which) const {
        return (prefix_ + entry_stem(id)).append(which.suffix);
    }

    [[nodiscard]] bool has(const std::string& id, part which) const {
        return try_open(path_of(id, which)).has_value();
    }

    [[nodiscard]] std::optional<any_file_reader> try_open(const std::string& path) const {
        auto file = if_found([&] { return files_.open(path, stop_); });
        if (settled_doubts_ != doubts_) sync_names();
        return file;
    }

    /// A change whose process was killed, or whose call failed, may show and not be durable. An
    /// answer that rests on such a change must not turn false after a loss of power.
    void sync_names() const {
        const std::uint64_t doubts = doubts_;
        if (options_.sync) files_.sync_directory(prefix_);
        settled_doubts_ = doubts;
    }

    /// The sync keeps a loss of power from bringing back a result without its mark, which would be
    /// dirty again, or a mark beside the id's next result, which would be born clean.
    void remove(const std::string& id, part which) const try {
        files_.remove(path_of(id, which));
        sync_names();
    } catch (...) {
        ++doubts_;
        throw;
    }

    /// False if the file was there first.
    [[nodiscard]] bool publish(const std::string& id, part which,
                               const std::function<void(byte_writer&)>& put_fields) const try {
        byte_writer fields;
        fields.put_string(id);
        put_fields(fields);
        std::optional<frame_writer> file;
        try {
            file.emplace(files_.create(path_of(id, which), {.sync = options_.sync, .stop = stop_}),
                         result_format, options_.checksum);
            file->write(which.frame_kind, fields.bytes());
            file->commit();
            return true;
        } catch (const error& failure) {
            if (failure.code() != errc::already_exists) throw;
            if (file || has(id, which)) return false;
            // What exists is in the way of the directory, and must not pass for a duplicate.
            raise(errc::io_error, "cannot write in '" + prefix_ + "': " + failure.what());
        }
    } catch (...) {
        ++doubts_;
        throw;
    }

    any_file_system files_;
    std::string prefix_;
    result_store_options options_;
    std::stop_token stop_;
    mutable std::atomic<bool> excludes_{false};
    // One doubt is for the processes before this one, and one for each change that has failed.
    mutable std::atomic<std::uint64_t> doubts_{1};
    mutable std::atomic<std::uint64_t> settled_doubts_{0};
};

}  // namespace tidegate::detail
