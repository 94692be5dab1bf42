// One database, from the restore that makes it until the next restore or the back end's end.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/rocksdb/detail/database.hpp>
#include <tidegate/adapters/rocksdb/detail/snapshot_files.hpp>
#include <tidegate/adapters/rocksdb/detail/work_directory.hpp>
#include <tidegate/executor/strand.hpp>
#include <tidegate/files/detail/local/scratch_path.hpp>
#include <tidegate/files/mount_table.hpp>

namespace tidegate::detail::rocks {

/// Its members are called on the strand. Uploads and downloads run off the strand, and each keeps
/// the instance alive.
class instance : public std::enable_shared_from_this<instance> {
public:
    instance(any_executor io, strand<any_executor> calls, rocksdb_options options,
             std::size_t memory)
        : io_(std::move(io)),
          strand_(std::move(calls)),
          options_(std::move(options)),
          cache_(make_cache(memory)) {}

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        std::vector<source> sources;
        std::vector<state_download> downloads;
        for (snapshot_part& part : parts_to_restore(kind, id, groups, std::move(saved))) {
            sources.push_back({std::move(part), {}});
        }
        work_.emplace(options_.directory);
        for (auto& [part, directory] : sources) {
            directory = work_->new_path();
            for (auto& [name, file] : files_of(part)) {
                downloads.push_back({std::move(file.handle), join_path(directory, name)});
            }
        }
        return download_state(io_, store_and_disk(where), std::move(downloads),
                              {.copiers = where.copiers, .stop = where.stop})
            .handle(strand_.get_executor(),
                    [self = shared_from_this(), id, groups, sources = std::move(sources),
                     where](const result<void>& fetched) {
                        if (!fetched) raise_unfetched(fetched.failure(), id);
                        self->open(sources, groups, where);
                        self->position_.restored(id, groups);
                    });
    }

    void apply(state_batch& batch) {
        position_.change([&] { database_->apply(batch, position_); });
    }

    state_page scan(const std::string& cursor) {
        return position_.change([&] { return database_->scan(cursor, position_.groups()); });
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) {
        position_.begin_snapshot(id);
        uploaded_.reset();
        auto job = std::make_shared<upload>(shared_from_this(), id, where);
        database_->freeze_into(job->frozen.path);
        database_->trim(*cache_);

        // A job restores before it has a directory, and then saves to the store that it read.
        if (!store_directory_.empty() && where.directory != store_directory_) reusable_.clear();
        store_directory_ = where.directory;
        const std::string stem = snapshot_file_stem(id, position_.groups()) + "-";
        for (const file_info& file : local_file_system().list(job->frozen.path)) {
            const std::string name = file.path.substr(job->frozen.path.size() + 1);
            if (const auto known = reusable_.find(name); known != reusable_.end()) {
                job->files.insert(*known);
            } else if (is_needed(name)) {
                job->names.push_back(name);
                job->copies.push_back(
                    {file.path, join_path(where.directory, stem + name), file.size});
            }
        }
        reusable_ = job->files;
        return async(io_, [job] { return job->start(); })
            .then(strand_.get_executor(), [job](std::vector<state_handle> handles) {
                return job->finish(std::move(handles));
            });
    }

    /// Only the latest snapshot's files are reused. If a newer snapshot was taken before this call,
    /// it has uploaded the same files again, and once it is published the store may drop the files
    /// of checkpoint `id`.
    void completed(checkpoint_id id) {
        if (id == position_.latest() && uploaded_) build_on(*uploaded_);
    }

private:
    static constexpr const char* kind = "rocksdb";

    struct source {
        snapshot_part part;
        std::string directory;  // where it is downloaded to
    };

    struct upload {
        upload(std::shared_ptr<instance> from, checkpoint_id checkpoint, snapshot_location to)
            : owner(std::move(from)), id(checkpoint), where(std::move(to)) {}

        future<std::vector<state_handle>> start() {
            for (std::size_t i = 0; i < names.size(); ++i) {
                files[names[i]].digest = digest_of(copies[i].source, where.stop);
            }
            return upload_state(owner->io_, owner->store_and_disk(where), std::move(copies),
                                {.copiers = where.copiers, .sync = true, .stop = where.stop},
                                owner->options_.inline_below);
        }

        saved_state finish(std::vector<state_handle> handles) {
            for (std::size_t i = 0; i < names.size(); ++i) {
                files[names[i]].handle = std::move(handles[i]);
            }
            if (id == owner->position_.latest()) owner->uploaded_ = files;
            return describe_files({kind, id, owner->position_.groups(), {}}, files);
        }

        const std::shared_ptr<instance> owner;
        const checkpoint_id id;
        const snapshot_location where;
        const scratch_path frozen{owner->work_->new_path()};
        saved_files files;
        std::vector<std::string> names;  // of the copies
        std::vector<copy_request> copies;
    };

    /// A file of the wrong size is as damaged as one with the wrong bytes.
    [[noreturn]] static void raise_unfetched(const std::exception_ptr& failure, checkpoint_id id) {
        if (error_code_of(failure) != errc::source_changed) rethrow(failure);
        raise(errc::damaged,
              "checkpoint " + std::to_string(id) + " is damaged (" + describe(failure) + ")");
    }

    /// The store's files, and the database's.
    [[nodiscard]] any_file_system store_and_disk(const snapshot_location& where) const {
        return mount_table().mount("", where.files).mount(work_->path() + "/", local_file_system());
    }

    void open(const std::vector<source>& sources, const key_group_range& groups,
              const snapshot_location& where) {
        for (const source& each : sources) verify(each.part, each.directory, where.stop);
        const rocksdb::Options settings = settings_for(options_, cache_);
        if (sources.size() == 1 && sources[0].part.groups == groups) {
            database_.emplace(sources[0].directory, settings, database::mode::resume);
            store_directory_ = where.directory;
            return build_on(files_of(sources[0].part));
        }
        database_.emplace(work_->new_path(), settings, database::mode::create);
        for (const source& each : sources) {
            throw_if_stopped(where.stop);
            const scratch_path used(each.directory);
            database_->copy_from({each.directory, settings, database::mode::read_only}, groups);
        }
    }

    void build_on(saved_files published) {
        std::erase_if(published, [](const auto& file) { return !is_immutable(file.first); });
        reusable_ = std::move(published);
    }

    const any_executor io_;
    const strand<any_executor> strand_;
    const rocksdb_options options_;
    const shared_cache cache_;
    std::optional<work_directory> work_;
    std::optional<database> database_;
    backend_position position_;

    // A completed checkpoint names these, and so does every snapshot since: the store keeps them.
    saved_files reusable_;
    std::string store_directory_;
    std::optional<saved_files> uploaded_;  // of the latest snapshot, once it is in the store
};

}  // namespace tidegate::detail::rocks
