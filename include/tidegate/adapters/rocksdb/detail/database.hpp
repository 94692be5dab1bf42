// The blocking calls into RocksDB.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/version.h>
#include <rocksdb/write_batch.h>

#include <tidegate/adapters/rocksdb/options.hpp>
#include <tidegate/checkpoint/detail/state/batch_keys.hpp>

namespace tidegate::detail::rocks {

inline rocksdb::Options settings_for(const rocksdb_options& options) {
    rocksdb::BlockBasedTableOptions tables;
    tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
    // Each RocksDB defaults to a format that older ones cannot read, which would bar a rollback.
    tables.format_version = 5;

    rocksdb::Options settings;
    settings.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
    settings.avoid_flush_during_shutdown = true;
    settings.max_manifest_file_size = std::size_t{256} << 10U;  // each snapshot has a copy of it
    settings.max_open_files = 256;
    settings.allow_fallocate = false;
    settings.info_log_level = rocksdb::WARN_LEVEL;
    settings.stats_dump_period_sec = 0;
    settings.stats_persist_period_sec = 0;
    if (options.tune) options.tune(settings);
    return settings;
}

/// Writes skip the write-ahead log: after a crash, the state comes from a checkpoint.
class database {
public:
    enum class mode { create, resume, read_only };

    database(std::string path, rocksdb::Options settings, mode how) : path_(std::move(path)) {
        settings.create_if_missing = how == mode::create;
#if ROCKSDB_MAJOR >= 10
        std::unique_ptr<rocksdb::DB> opened;
#else
        rocksdb::DB* opened = nullptr;
#endif
        check(how == mode::read_only ? rocksdb::DB::OpenForReadOnly(settings, path_, &opened)
                                     : rocksdb::DB::Open(settings, path_, &opened),
              "open");
        db_ = std::unique_ptr<rocksdb::DB>(std::exchange(opened, nullptr));
    }

    void apply(state_batch& batch, const backend_position& position) {
        batch_keys touched(batch, position);
        std::vector<batch_keys::use*> read;
        std::vector<std::string> names;
        rocksdb::WriteBatch changes;
        for (batch_keys::use& each : touched.uses()) {
            std::string name = group_prefix(each.first->group) + each.first->key;
            if (const state_access* last = each.last_write) {
                check(last->value ? changes.Put(name, *last->value) : changes.Delete(name),
                      "write");
            }
            if (each.first->writes) continue;
            read.push_back(&each);
            names.push_back(std::move(name));
        }

        const std::vector<rocksdb::Slice> keys(names.begin(), names.end());
        std::vector<rocksdb::PinnableSlice> values(keys.size());
        std::vector<rocksdb::Status> outcomes(keys.size());
        db_->MultiGet({}, db_->DefaultColumnFamily(), keys.size(), keys.data(), values.data(),
                      outcomes.data());
        for (std::size_t i = 0; i < keys.size(); ++i) {
            if (outcomes[i].IsNotFound()) continue;
            check(outcomes[i], "read");
            read[i]->stored = std::string_view(values[i].data(), values[i].size());
        }
        touched.answer_reads();
        write(changes);
    }

    void copy_from(const database& source, const key_group_range& groups) {
        const std::string end = group_prefix(groups.end);
        const rocksdb::Slice bound(end);
        rocksdb::ReadOptions reading;
        reading.iterate_upper_bound = &bound;
        reading.total_order_seek = true;
        reading.fill_cache = false;
        const std::unique_ptr<rocksdb::Iterator> entry(source.db_->NewIterator(reading));
        rocksdb::WriteBatch changes;
        for (entry->Seek(group_prefix(groups.first)); entry->Valid(); entry->Next()) {
            check(changes.Put(entry->key(), entry->value()), "write");
            if (changes.GetDataSize() >= 1U << 20U) write(changes);
        }
        source.check(entry->status(), "read");
        write(changes);
    }

    /// Flushes, and makes a database of hard links at `path`, which later writes leave alone.
    void freeze_into(const std::string& path) {
        rocksdb::Checkpoint* made = nullptr;
        check(rocksdb::Checkpoint::Create(db_.get(), &made), "snapshot");
        check(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(path), "snapshot");
    }

private:
    void write(rocksdb::WriteBatch& changes) {
        if (changes.Count() == 0) return;
        rocksdb::WriteOptions writing;
        writing.disableWAL = true;
        check(db_->Write(writing, &changes), "write");
        changes.Clear();
    }

    void check(const rocksdb::Status& status, std::string_view action) const {
        if (status.ok()) return;
        raise(status.IsCorruption() ? errc::damaged : errc::io_error,
              "RocksDB cannot " + std::string(action) + " '" + path_ + "': " + status.ToString());
    }

    std::string path_;
    std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace tidegate::detail::rocks
