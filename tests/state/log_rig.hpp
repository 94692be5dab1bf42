// A job that keeps its state in a map and saves it through state logs, to a store that counts
// bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/detail/state/state_log.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/future/when_all.hpp>

#include "state/rig.hpp"

namespace state_test {

struct counting_files {
    struct counts {
        std::uint64_t read = 0;
        std::uint64_t written = 0;
        std::uint64_t created = 0;
    };

    struct reader {
        [[nodiscard]] std::uint64_t size() const { return file.size(); }
        std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
            const std::size_t count = file.read(offset, into);
            seen->read += count;
            return count;
        }

        any_file_reader file;
        std::shared_ptr<counts> seen;
    };

    struct writer {
        void write(std::span<const const_bytes> pieces) {
            for (const const_bytes piece : pieces) seen->written += piece.size();
            file.write(pieces);
        }
        void commit() { file.commit(); }

        any_file_writer file;
        std::shared_ptr<counts> seen;
    };

    [[nodiscard]] reader open(const std::string& path, const std::stop_token& stop) const {
        return {any_file_system(inner).open(path, stop), seen};
    }
    [[nodiscard]] writer create(const std::string& path, const write_options& options) const {
        ++seen->created;
        return {any_file_system(inner).create(path, options), seen};
    }
    [[nodiscard]] std::vector<file_info> list(const std::string& path,
                                              const std::stop_token& stop = {}) const {
        return inner.list(path, stop);
    }
    void remove(const std::string& path) const { inner.remove(path); }

    memory_file_system inner{};
    std::shared_ptr<counts> seen = std::make_shared<counts>();
};

inline std::set<std::string> files_in(const std::vector<saved_state>& saved) {
    std::set<std::string> paths;
    for (const saved_state& each : saved) {
        for (const state_handle& handle : each.handles) {
            if (const auto* file = std::get_if<whole_file>(&handle)) paths.insert(file->path);
        }
    }
    return paths;
}

/// The bytes that go into the manifest.
inline std::uint64_t manifest_bytes(const std::vector<saved_state>& saved) {
    std::uint64_t bytes = 0;
    for (const saved_state& each : saved) {
        bytes += each.description.size();
        for (const state_handle& handle : each.handles) {
            const auto* file = std::get_if<whole_file>(&handle);
            bytes += file != nullptr ? file->path.size() : size_of(handle);
        }
    }
    return bytes;
}

/// The store keeps one checkpoint, which is the hardest case for the logs.
struct log_job {
    using entries = std::map<std::string, std::string>;

    explicit log_job(key_group groups = 128, std::uint64_t inline_below = default_inline_below)
        : total(groups), options{inline_below} {
        resume(1);
    }

    /// Starts again from the published checkpoint as a job does: it restores with no directory, and
    /// then has a new one. Returns what was restored.
    entries resume(std::size_t subtasks) {
        entries found;
        logs.clear();
        where.directory.clear();
        for (std::size_t i = 0; i < subtasks; ++i) {
            const auto keep = [&](key_group group, detail::group_table<>&& table) {
                table.for_each([&](std::string_view key, std::string_view value) {
                    if (key_group_of(key, total) == group) found.emplace(key, value);
                });
            };
            logs.emplace_back(loop.get_executor(), options);
            loop.run_until(logs.back().restore(published_id, key_groups_of(i, subtasks, total),
                                               published, where, keep));
        }
        where.directory = root + "/state-" + std::to_string(100'000'000'000 + ++writers);
        id = published_id;
        state = found;
        return found;
    }

    void write(const std::string& key, const std::optional<std::string>& value) {
        const auto old = state.find(key);
        const std::size_t replaced = old == state.end() ? 0 : key.size() + old->second.size();
        const key_group group = key_group_of(key, total);
        logs[subtask_of(group, logs.size(), total)].write(group, key, value, estimate(replaced));
        if (value) {
            state[key] = *value;
        } else {
            state.erase(key);
        }
    }

    /// Writes the keys from `first` up to `end`.
    void fill(std::size_t first, std::size_t end, const std::optional<std::string>& value) {
        for (std::size_t i = first; i < end; ++i) write(std::to_string(i), value);
    }

    std::vector<saved_state> snapshot() {
        ++id;
        std::vector<future<saved_state>> saving;
        saving.reserve(logs.size());
        for (auto& log : logs) saving.push_back(log.snapshot(id, where));
        std::vector<saved_state> saved;
        saved.reserve(logs.size());
        for (auto& each : loop.run_until(when_all_settled(std::move(saving)))) {
            saved.push_back(std::move(each).value());
        }
        return saved;
    }

    void publish(checkpoint_id which, std::vector<saved_state> saved) {
        published_id = which;
        published = std::move(saved);
    }

    void notify() {
        for (auto& log : logs) log.completed(published_id, published_id);
    }

    /// Removes the files that neither the checkpoint nor a snapshot in `under_way` names.
    void sweep(const std::vector<saved_state>& under_way = {}) const {
        std::set<std::string> named = files_in(published);
        named.merge(files_in(under_way));
        for (const file_info& file : files.list(root)) {
            if (!named.contains(file.path)) files.remove(file.path);
        }
    }

    /// Returns the bytes that were written, those for the manifest included.
    std::uint64_t checkpoint() {
        const std::uint64_t before = files.seen->written;
        std::vector<saved_state> saved = snapshot();
        publish(id, std::move(saved));
        notify();
        sweep();
        return files.seen->written - before + manifest_bytes(published);
    }

    /// Checks that a restore gives the present state, and returns the bytes that it read.
    std::uint64_t restart(std::size_t subtasks = 1) {
        const entries expected = std::move(state);
        const std::uint64_t before = files.seen->read;
        const bool is_same = resume(subtasks) == expected;
        REQUIRE(is_same);
        return files.seen->read - before;
    }

    [[nodiscard]] std::uint64_t live_bytes() const {
        std::uint64_t bytes = 0;
        for (const auto& [key, value] : state) bytes += key.size() + value.size() + 2;
        return bytes;
    }

    [[nodiscard]] std::uint64_t disk_bytes() const {
        std::uint64_t bytes = 0;
        for (const file_info& file : files.list(root)) bytes += file.size;
        return bytes;
    }

    key_group total;
    memory_backend_options options;
    std::size_t (*estimate)(std::size_t) = [](std::size_t size) { return size; };
    counting_files files;
    std::string root = "store";
    snapshot_location where{files, ""};
    mailbox loop;
    std::vector<detail::state_log<>> logs;
    entries state;
    checkpoint_id id = 0;
    checkpoint_id published_id = 0;
    std::vector<saved_state> published;
    std::uint64_t writers = 0;
};

}  // namespace state_test
