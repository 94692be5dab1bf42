// Copies a whole checkpoint into the portable form, even while its job goes on and retires it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/files/detail/copy/stream_range.hpp>
#include <tidegate/files/detail/local/work_scratch.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/detail/savepoint/catalogue.hpp>
#include <tidegate/flow/detail/savepoint/state_copy.hpp>

namespace tidegate::detail {

struct copy_scratch : work_scratch<copy_scratch> {
    static constexpr std::string_view prefix = "tidegate-checkpoint-";
};

/// Copies the files that manifests name, each once.
template <class Use = on_use>
class file_mover {
public:
    explicit file_mover(snapshot_location to) : to_(std::move(to)) {}

    /// Makes `manifest` name the copies. Small files go first, as a job replaces those soonest.
    void move(checkpoint_manifest& manifest, const any_file_system& from) {
        std::vector<std::pair<std::uint64_t, std::string>> by_size;
        for (const auto& [path, size] : files_named_by<Use>(manifest)) {
            if (!copies_.contains(path)) by_size.emplace_back(size, path);
        }
        std::ranges::sort(by_size);
        for (const auto& [size, path] : by_size) copies_.emplace(path, copy(from, path));
        for (saved_state& state : manifest.states) {
            for (state_handle& each : state.handles) {
                if (auto* file = std::get_if<whole_file>(&each)) file->path = copies_[file->path];
                if (auto* part = std::get_if<file_range>(&each)) part->path = copies_[part->path];
            }
        }
    }

    /// Makes a failure's text name the originals.
    [[nodiscard]] std::string with_original_names(std::string text) const {
        for (const auto& [path, copied] : copies_) {
            const std::size_t at = text.find(copied);
            if (at != std::string::npos) text.replace(at, copied.size(), path);
        }
        return text;
    }

private:
    [[nodiscard]] std::string copy(const any_file_system& from, const std::string& path) const {
        std::string target = join_path(to_.directory, "copy-" + unique_label());
        any_file_reader in = from.open(path, to_.stop);
        any_file_writer out = to_.files.create(target, {.sync = true, .stop = to_.stop});
        stream_range(in, 0, in.size(), out, to_.stop, [](std::uint64_t) {});
        out.commit();
        return target;
    }

    snapshot_location to_;
    std::map<std::string, std::string> copies_;
};

/// `from`'s manifest with these keyed states, and with its other files copied to `to`.
template <class Use>
checkpoint_manifest with_states(const stored_job<Use>& from, const any_file_system& files,
                                std::vector<saved_state> states, const snapshot_location& to) {
    checkpoint_manifest copy = from.manifest;
    std::erase_if(copy.states, [](const saved_state& each) {
        return each.name.starts_with("state/") || each.name == savepoint_entry;
    });
    file_mover<Use>(to).move(copy, files);
    for (std::size_t index = 0; index < states.size(); ++index) {
        states[index].name = entry_name("state", index);
        copy.states.push_back(std::move(states[index]));
    }
    return copy;
}

/// Its coroutines run on the site's `io`, and block there.
template <class Use = on_use>
class checkpoint_copy {
public:
    /// An `id` of 0 stands for the newest.
    checkpoint_copy(storage_site from, checkpoint_id id)
        : site(std::move(from)), source(catalogue<Use>(site).one(id)), id_(id) {}

    /// `source` is then the checkpoint that was copied.
    lazy<checkpoint_manifest> copy_to(const snapshot_location& to) {
        for (int attempt = 0; attempt < catalogue<Use>::attempts; ++attempt) {
            try {
                co_return co_await try_copy(to, attempt > 0);
            } catch (const error& failure) {
                const bool has_restarted = failure.code() == errc::fenced && !site.confirm_writer;
                if (!has_restarted && !may_be_retirement(failure)) throw;
                if (!has_restarted && !catalogue_.has_retired(source)) fail_with(failure);
            }
            source = catalogue_.one(id_);
        }
        catalogue_.give_up();
    }

    /// Makes `site` and `source.job` a portable checkpoint that no job will remove.
    lazy<void> make_private() {
        if (source.job->is_savepoint) {
            portable_reader<Use>::verify(*source.job, site);
            co_return;
        }
        const snapshot_location place = scratch("portable");
        checkpoint_manifest copy = co_await copy_to(place);
        remove_tree(scratch("mirror").directory);
        site.files = place.files;
        site.make_backend = nullptr;
        stored_job<Use> copied(std::move(copy), source.job->store_id, site);
        source.job = std::move(copied);
    }

    storage_site site;
    typename catalogue<Use>::found source;

private:
    /// A job shares most files between its checkpoints. So once a copy has lost a race with the
    /// job, it fetches the files before it reads them, and each later attempt fetches fewer.
    lazy<checkpoint_manifest> try_copy(const snapshot_location& to, bool fetches) {
        storage_site from = site;
        stored_job<Use> job = *source.job;
        if (fetches) {
            if (!mirror_) mirror_.emplace(scratch("mirror"));
            mirror_->move(job.manifest, site.files);
            from.files = local_file_system();
            job = stored_job<Use>(job.manifest, job.store_id, from);
        }
        const state_copy<Use> state(job, from);
        if (state.is_portable() && job.backend() == memory_kind) {
            portable_reader<Use>::verify(job, from);
        }
        std::vector<saved_state> states = co_await state.to_files(to);
        co_return with_states(job, from.files, std::move(states), to);
    }

    [[noreturn]] void fail_with(const error& failure) const {
        if (!mirror_) throw;
        raise(errc::damaged,
              mirror_->with_original_names(std::string(without_prefix(failure.what()))));
    }

    snapshot_location scratch(const std::string& name) {
        if (!scratch_) {
            scratch_ = std::make_unique<scratch_directory<copy_scratch>>(default_work_parent());
        }
        return {local_file_system(), scratch_->file(name), {}, site.stop};
    }

    const checkpoint_id id_;
    catalogue<Use> catalogue_{site};
    std::unique_ptr<scratch_directory<copy_scratch>> scratch_;
    std::optional<file_mover<Use>> mirror_;
};

}  // namespace tidegate::detail
