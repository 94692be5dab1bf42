// A checkpoint store's directory as last listed: numbered records, state files and damage notes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include <tidegate/checkpoint/detail/store/manifest_format.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/detail/if_found.hpp>
#include <tidegate/files/detail/path_parts.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// The files that a checkpoint names, each with the fewest bytes that it must have.
template <class Use = on_use>
auto files_named_by(const checkpoint_manifest& checkpoint) {
    deferred<std::map<std::string, std::uint64_t>, Use> files;
    const auto need = [&](const std::string& path, std::uint64_t size) {
        if (std::uint64_t& least = files[path]; least < size) least = size;
    };
    for (const saved_state& state : checkpoint.states) {
        for (const state_handle& handle : state.handles) {
            if (const auto* file = std::get_if<whole_file>(&handle)) need(file->path, file->size);
            if (const auto* part = std::get_if<file_range>(&handle)) {
                need(part->path, part->offset + part->size);
            }
        }
    }
    return files;
}

/// Knows `manifest-NUMBER`, `damaged-NUMBER` and `state-WRITER/...`, and ignores anything else.
template <class Use = on_use>
class manifest_directory {
    using record_type = deferred<manifest_record, Use>;

public:
    struct state_file {
        std::uint64_t writer;
        std::uint64_t size;
    };

    manifest_directory(any_file_system files, std::string root, any_checksum checksum,
                       std::stop_token stop)
        : files_(std::move(files)),
          root_(std::move(root)),
          checksum_(checksum),
          stop_(std::move(stop)) {
        if (root_.empty()) raise(errc::invalid_argument, "checkpoint_store: name a directory");
        if (!root_.ends_with('/')) root_ += '/';
    }

    /// Brings `records`, `noted_damaged` and `state_files` up to date.
    void list() {
        auto found = files_.list(root_, stop_);
        records_.clear();
        noted_damaged_.clear();
        state_files_.clear();
        for (auto& file : found) {
            const std::string_view name = std::string_view(file.path).substr(root_.size());
            if (const auto number = number_in(name, "manifest-")) {
                records_.insert(*number);
            } else if (const auto damaged = number_in(name, "damaged-")) {
                noted_damaged_.insert(*damaged);
            } else if (const auto writer = writer_of(name)) {
                state_files_.emplace(std::move(file.path), state_file{*writer, file.size});
            }
        }
    }

    [[nodiscard]] const std::string& root() const noexcept { return root_; }
    [[nodiscard]] const auto& records() const noexcept { return records_; }
    [[nodiscard]] std::uint64_t newest() const { return records_.empty() ? 0 : *records_.rbegin(); }
    [[nodiscard]] const auto& state_files() const noexcept { return state_files_; }

    /// The numbers of the records that a writer has passed over, and that the store keeps.
    [[nodiscard]] const auto& noted_damaged() const noexcept { return noted_damaged_; }

    [[nodiscard]] std::string record_path(std::uint64_t number) const {
        return numbered("manifest-", number);
    }
    [[nodiscard]] std::string damage_note_path(std::uint64_t number) const {
        return numbered("damaged-", number);
    }
    [[nodiscard]] std::string state_directory(std::uint64_t writer) const {
        return numbered("state-", writer);
    }

    [[nodiscard]] record_type read(std::uint64_t number) const {
        const std::string path = record_path(number);
        const std::string file = read_file(files_, path, stop_);
        const const_bytes bytes = text_as_bytes(file);
        const byte_reader fields = unframe(manifest_format, bytes, path, checksum_);
        auto record = decode<record_type>(fields, manifest_codec<Use>(root_, version_in(bytes)));
        if (record.number != number) raise_damaged(path, 0, "it is a copy of another record");
        return record;
    }

    /// Empty if the record is gone or damaged.
    [[nodiscard]] std::optional<record_type> read_if_whole(std::uint64_t number) const {
        try {
            return read(number);
        } catch (const error& failure) {
            if (failure.code() != errc::damaged && failure.code() != errc::not_found) throw;
            return std::nullopt;
        }
    }

    /// False if a record with that number exists.
    [[nodiscard]] bool try_write(const record_type& record) const {
        byte_writer fields;
        manifest_codec<Use>(root_).encode(record, fields);
        try {
            const write_options options{.sync = true, .stop = stop_};
            frame_writer file(files_.create(record_path(record.number), options), manifest_format,
                              checksum_);
            file.write(only_frame, fields.bytes());
            file.commit();
            return true;
        } catch (const error& failure) {
            if (failure.code() != errc::already_exists) throw;
            return false;
        }
    }

    /// The note's text is for the operator. The store goes by its name alone.
    void note_damage(std::uint64_t number, const std::string& cause) {
        if (noted_damaged_.contains(number)) return;
        write_file(files_, damage_note_path(number),
                   cause + "\nThe checkpoint's files are kept until you remove this note.\n",
                   {.overwrite = true, .sync = true, .stop = stop_});
        noted_damaged_.insert(number);
    }

    /// The store compares paths as text. If a checkpoint spelt a path differently from the listing,
    /// the store would take the file for unused and remove it.
    void check_spelling(const checkpoint_manifest& checkpoint) const {
        for (const auto& [path, least] : files_named_by<Use>(checkpoint)) {
            if (path.starts_with(root_)) {
                (void)join_path(root_, std::string_view(path).substr(root_.size()));
                continue;
            }
            const std::string plain = normal_form_of(path);
            for (auto at = plain.find("state-"); at != plain.npos;
                 at = plain.find("state-", at + 1)) {
                const auto ours = state_files_.find(root_ + plain.substr(at));
                if (ours == state_files_.end()) continue;
                raise(errc::invalid_argument, "a checkpoint must name '" + path + "' as '" +
                                                  ours->first + "', which is how its store does");
            }
        }
    }

    /// What is wrong with the files in the store that the checkpoint names, if anything is.
    [[nodiscard]] std::optional<std::string> fault_in(const checkpoint_manifest& checkpoint) const {
        for (const auto& [path, least] : files_named_by<Use>(checkpoint)) {
            if (!path.starts_with(root_)) continue;
            const std::optional<std::uint64_t> size = size_of(path);
            if (!size) return "'" + path + "' is missing";
            if (*size < least) {
                return "'" + path + "' is cut short at offset " + std::to_string(*size) + " of " +
                       std::to_string(least);
            }
        }
        return std::nullopt;
    }

    void remove(const std::string& path) const { files_.remove(path); }

    /// Makes durable which records and state directories there are.
    void sync() const { files_.sync_directory(root_); }

    void remove_empty_state_directories(std::uint64_t below_writer) const {
        files_.remove_empty_directories(root_, [&](std::string_view name) {
            return number_in(name, "state-").value_or(UINT64_MAX) < below_writer;
        });
    }

private:
    static constexpr std::size_t digits = 12;  // so that names sort as their numbers do

    [[nodiscard]] std::string numbered(std::string_view prefix, std::uint64_t number) const {
        const std::string text = std::to_string(number);
        if (text.size() > digits) raise(errc::invalid_argument, "'" + root_ + "' is full");
        return (root_ + std::string(prefix)).append(digits - text.size(), '0').append(text);
    }

    static std::optional<std::uint64_t> number_in(std::string_view name, std::string_view prefix) {
        if (!name.starts_with(prefix) || name.size() != prefix.size() + digits) return std::nullopt;
        const auto number = to_number(name.substr(prefix.size()));
        return number == 0U ? std::nullopt : number;
    }

    static std::optional<std::uint64_t> writer_of(std::string_view name) {
        const std::size_t slash = name.find('/');
        if (slash == std::string_view::npos) return std::nullopt;
        return number_in(name.substr(0, slash), "state-");
    }

    // A listing may miss a file that was made while it ran, so such a file is asked for by name.
    [[nodiscard]] std::optional<std::uint64_t> size_of(const std::string& path) const {
        if (const auto listed = state_files_.find(path); listed != state_files_.end()) {
            return listed->second.size;
        }
        return if_found([&] { return files_.open(path, stop_).size(); });
    }

    deferred<any_file_system, Use> files_;
    std::string root_;  // ends with a slash
    any_checksum checksum_;
    std::stop_token stop_;
    deferred<std::set<std::uint64_t>, Use> records_;
    deferred<std::set<std::uint64_t>, Use> noted_damaged_;
    std::map<std::string, state_file> state_files_;
};

}  // namespace tidegate::detail
