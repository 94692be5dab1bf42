// A small job for the conformance checks: subtasks, a store, and a model of what they should hold.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>

namespace tidegate::detail::conformance {

/// The file of a handle that has one.
inline const std::string* path_of(const state_handle& handle) noexcept {
    if (const auto* file = std::get_if<whole_file>(&handle)) return &file->path;
    if (const auto* range = std::get_if<file_range>(&handle)) return &range->path;
    return nullptr;
}

class state_trial {
public:
    static constexpr key_group total = 8;

    struct record {
        std::vector<saved_state> saved;
        tree contents;
    };

    state_trial(state_backend_factory factory, const any_file_system& files, std::string directory,
                std::string name = "conformance")
        : make(std::move(factory)),
          job(std::move(name)),
          parent(std::move(directory)),
          place(files, parent) {}
    state_trial(const state_trial&) = delete;
    state_trial& operator=(const state_trial&) = delete;

    ~state_trial() {
        subtasks.clear();
        loop.poll();
    }

    static state_access read(const std::string& key) {
        return {key_group_of(key, total), false, key};
    }

    static state_access write(const std::string& key, std::optional<std::string> value) {
        return {key_group_of(key, total), true, key, std::move(value)};
    }

    template <class T>
    T wait(future<T> pending) {
        return loop.run_until(std::move(pending));
    }

    any_state_backend fresh() { return make(loop.get_executor(), job); }

    /// Drops the subtasks, as a kill would, and restores `count` new ones.
    void resume(checkpoint_id id, std::size_t count) {
        subtasks.clear();
        for (std::size_t i = 0; i < count; ++i) subtasks.push_back(fresh());
        restore(id);
    }

    /// Restores the subtasks that are there.
    void restore(checkpoint_id id) {
        const record from = id == 0 ? record{} : kept.at(id);
        for (std::size_t i = 0; i < subtasks.size(); ++i) {
            wait(subtasks[i].restore(id, key_groups_of(i, subtasks.size(), total), from.saved,
                                     where));
        }
        model = from.contents;
        kept.erase(kept.upper_bound(id), kept.end());
        sweep();
    }

    /// How one new subtask fares with `saved`.
    std::exception_ptr try_restore(checkpoint_id id, const std::vector<saved_state>& saved,
                                   key_group groups = total) {
        return failure_of([&] { wait(fresh().restore(id, {0, groups, groups}, saved, where)); });
    }

    /// Sends each subtask its share, and does not wait.
    void send(const state_batch& accesses) {
        for (std::size_t i = 0; i < subtasks.size(); ++i) {
            state_batch share;
            state_batch expected;
            for (const state_access& access : accesses) {
                if (subtask_of(access.group, subtasks.size(), total) != i) continue;
                share.push_back(access);
                expected.push_back(follow(access));
            }
            sent_.emplace_back(subtasks[i].apply(std::move(share)), std::move(expected));
        }
    }

    /// Writes `count` keys, and erases a third of them, in a way that differs with `seed`.
    void change(std::size_t seed, std::size_t count = 60) {
        state_batch changes;
        for (std::size_t i = seed; i < seed + count; ++i) {
            changes.push_back(write("key " + std::to_string(i * 7 % (2 * count)), std::nullopt));
            if (i % 3 != seed % 3) changes.back().value = sample((i + seed) % 50, seed);
        }
        send(changes);
    }

    /// Waits for what was sent, and compares its reads with the model.
    void settle() {
        std::vector<std::pair<result<state_batch>, state_batch>> answered;
        for (auto& [pending, expected] : std::exchange(sent_, {})) {
            const auto answer = [&, &pending = pending] { return wait(std::move(pending)); };
            answered.emplace_back(result<state_batch>::of(answer), std::move(expected));
        }
        for (const auto& [answer, expected] : answered) {
            const state_batch& found = answer.value();
            expect(found.size() == expected.size(), "a batch came back with another length");
            for (std::size_t i = 0; i < found.size(); ++i) {
                if (expected[i].writes || found[i].value == expected[i].value) continue;
                expect(false, "'" + expected[i].key.substr(0, 40) + "' was read wrongly");
            }
        }
    }

    /// Reads every key that was ever written.
    void verify() {
        state_batch reads;
        for (const std::string& key : touched_) reads.push_back(read(key));
        send(reads);
        settle();
    }

    /// Takes a snapshot, and calls `meanwhile` before it waits for that.
    record snapshot(
        checkpoint_id id, const std::function<void()>& meanwhile = [] {}) {
        record taken{{}, model};
        std::vector<future<saved_state>> saving;
        saving.reserve(subtasks.size());
        for (const auto& each : subtasks) saving.push_back(each.snapshot(id, where));
        meanwhile();
        for (auto& each : saving) taken.saved.push_back(wait(std::move(each)));
        settle();
        return taken;
    }

    /// Keeps the newest `count` checkpoints.
    void publish(checkpoint_id id, record taken, std::size_t count = 2) {
        kept[id] = std::move(taken);
        while (kept.size() > count) kept.erase(kept.begin());
        for (const auto& each : subtasks) each.completed(id, kept.begin()->first);
    }

    void checkpoint(checkpoint_id id) {
        publish(id, snapshot(id));
        sweep();
    }

    [[nodiscard]] std::set<std::string> named_files() const {
        std::set<std::string> named;
        for (const auto& [id, each] : kept) {
            for (const saved_state& saved : each.saved) {
                for (const state_handle& handle : saved.handles) {
                    if (const std::string* path = path_of(handle)) named.insert(*path);
                }
            }
        }
        return named;
    }

    /// Removes the files that no kept checkpoint names.
    void sweep() const {
        const std::set<std::string> named = named_files();
        for (const file_info& file : place.files.list(place.root)) {
            expect(file.path.rfind('/') == place.root.size(), "'" + file.path + "' is in a folder");
            if (!named.contains(file.path)) place.files.remove(file.path);
        }
    }

    const state_backend_factory make;
    const std::string job;
    const std::string parent;
    scratch place;
    snapshot_location where{.files = place.files, .directory = place.root, .store_id = "trial"};
    mailbox loop;
    std::vector<any_state_backend> subtasks;
    std::map<checkpoint_id, record> kept;
    tree model;

private:
    /// Applies the access to the model, and gives it back as a back end should.
    state_access follow(state_access access) {
        touched_.insert(access.key);
        if (access.writes && access.value) {
            model[access.key] = *access.value;
        } else if (access.writes) {
            model.erase(access.key);
        } else if (const auto found = model.find(access.key); found != model.end()) {
            access.value = found->second;
        }
        return access;
    }

    std::set<std::string> touched_;
    std::vector<std::pair<future<state_batch>, state_batch>> sent_;  // with what should come back
};

}  // namespace tidegate::detail::conformance
