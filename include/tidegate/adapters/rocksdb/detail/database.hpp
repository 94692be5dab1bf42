// The blocking calls into RocksDB.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <rocksdb/db.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/version.h>
#include <rocksdb/write_batch.h>

#include <tidegate/adapters/rocksdb/detail/settings.hpp>
#include <tidegate/adapters/rocksdb/detail/sorted_keys.hpp>
#include <tidegate/adapters/rocksdb/detail/upkeep.hpp>
#include <tidegate/checkpoint/detail/state/batch_keys.hpp>

namespace tidegate::detail::rocks {

/// Writes skip the write-ahead log: after a crash, the state comes from a checkpoint.
class database {
public:
    enum class mode { create, resume, read_only };

    database(std::string path, rocksdb::Options settings, mode how) : path_(std::move(path)) {
        settings.create_if_missing = how == mode::create;
        const bool rests = how == mode::resume && !settings.disable_auto_compactions;
        if (rests) settings.disable_auto_compactions = true;
        if (how == mode::read_only) settings.max_open_files = least_open_files;
#if ROCKSDB_MAJOR >= 10
        std::unique_ptr<rocksdb::DB> opened;
#else
        rocksdb::DB* opened = nullptr;
#endif
        check(how == mode::read_only ? rocksdb::DB::OpenForReadOnly(settings, path_, &opened)
                                     : rocksdb::DB::Open(settings, path_, &opened),
              "open");
        db_ = std::unique_ptr<rocksdb::DB>(std::exchange(opened, nullptr));
        upkeep_.emplace(*db_, rests);
    }

    void apply(state_batch& batch, const backend_position& position) {
        batch_keys touched(batch, position);
        const sorted_keys sorted(touched.uses());
        // Some writes also read, to tell how much dead data the batch leaves in the tables.
        const std::size_t stride = std::min<std::size_t>(1 + batch.size() / 8, 64);
        std::size_t until_sample = random_() % stride;
        std::vector<wanted> reads;
        rocksdb::WriteBatch changes;
        for (const sorted_keys::entry& each : sorted.entries()) {
            const state_access* last = each.use->last_write;
            if (last != nullptr) {
                check(
                    last->value ? changes.Put(each.name, *last->value) : changes.Delete(each.name),
                    "write");
            }
            if (!each.use->first->writes) {
                reads.push_back({&each, last != nullptr ? 1U : 0U});
            } else if (until_sample-- == 0) {
                reads.push_back({&each, stride});
                until_sample = stride - 1;
            }
        }
        std::string found;
        const std::uint64_t replaced = read(reads, found);
        touched.answer_reads();
        write(changes, replaced);
    }

    /// The cursor is the name of the next entry.
    [[nodiscard]] state_page scan(const std::string& cursor, const key_group_range& groups) const {
        state_page page;
        std::size_t bytes = 0;
        visit(std::max(cursor, group_prefix(groups.first)), groups.end,
              [&](std::string_view name, std::string_view value) {
                  bytes += sizeof(state_access) + name.size() + value.size();
                  if (bytes > page_bytes && !page.entries.empty()) {
                      page.next = name;
                      return false;
                  }
                  page.entries.push_back(
                      {group_in(name), false, std::string(name.substr(2)), std::string(value)});
                  return true;
              });
        return page;
    }

    void copy_from(const database& source, const key_group_range& groups) {
        rocksdb::WriteBatch changes;
        source.visit(group_prefix(groups.first), groups.end,
                     [&](std::string_view name, std::string_view value) {
                         check(changes.Put(name, value), "write");
                         if (changes.GetDataSize() >= copied_at_once) write(changes, 0);
                         return true;
                     });
        write(changes, 0);
    }

    /// Flushes, and makes a database of hard links at `path`, which later writes leave alone.
    void freeze_into(const std::string& path) {
        rocksdb::Checkpoint* made = nullptr;
        check(rocksdb::Checkpoint::Create(db_.get(), &made), "snapshot");
        check(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(path), "snapshot");
        check(upkeep_->flushed(), "compact");
    }

    void trim(rocksdb::Cache& cache) const { check(upkeep_->trim(cache), "read"); }

private:
    static constexpr std::size_t page_bytes = 1U << 20U;
    static constexpr std::size_t copied_at_once = 64U << 10U;  // well below the least memtable

    struct wanted {
        const sorted_keys::entry* key;
        std::size_t stands_for;  // how many of the batch's writes
        std::size_t start = std::string::npos;
        std::size_t size = 0;
    };

    /// Copies the values into `found`, a few at a time, because each pins a block in the cache.
    /// Returns about how many bytes the batch's writes replace.
    std::uint64_t read(std::span<wanted> reads, std::string& found) const {
        constexpr std::size_t at_once = 32;  // as MultiGet itself works
        std::array<rocksdb::Slice, at_once> names;
        std::array<rocksdb::PinnableSlice, at_once> values;
        std::array<rocksdb::Status, at_once> outcomes;
        for (std::size_t first = 0; first < reads.size(); first += at_once) {
            const auto some = reads.subspan(first, std::min(at_once, reads.size() - first));
            for (std::size_t i = 0; i < some.size(); ++i) names[i] = some[i].key->name;
            db_->MultiGet({}, db_->DefaultColumnFamily(), some.size(), names.data(), values.data(),
                          outcomes.data(), /*sorted_input=*/true);
            for (std::size_t i = 0; i < some.size(); ++i) {
                if (outcomes[i].IsNotFound()) continue;
                check(outcomes[i], "read");
                some[i].start = found.size();
                some[i].size = values[i].size();
                if (!some[i].key->use->first->writes) found.append(values[i].ToStringView());
                values[i].Reset();
            }
        }
        std::uint64_t replaced = 0;
        for (const wanted& each : reads) {
            if (each.start == std::string::npos) continue;
            replaced += each.stands_for * (each.key->name.size() + each.size);
            if (each.key->use->first->writes) continue;
            each.key->use->stored = std::string_view(found).substr(each.start, each.size);
        }
        return replaced;
    }

    /// Gives `take` each entry from the name `first` up to the group `end`, while it returns true.
    void visit(const std::string& first, key_group end,
               std::predicate<std::string_view, std::string_view> auto take) const {
        const std::string last = group_prefix(end);
        const rocksdb::Slice bound(last);
        rocksdb::ReadOptions reading;
        reading.iterate_upper_bound = &bound;
        reading.total_order_seek = true;
        reading.fill_cache = false;
        const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(reading));
        entry->Seek(first);
        while (entry->Valid() && take(entry->key().ToStringView(), entry->value().ToStringView())) {
            entry->Next();
        }
        check(entry->status(), "read");
    }

    void write(rocksdb::WriteBatch& changes, std::uint64_t replaced) {
        if (changes.Count() == 0) return;
        rocksdb::WriteOptions writing;
        writing.disableWAL = true;
        check(db_->Write(writing, &changes), "write");
        check(upkeep_->wrote(changes.GetDataSize(), replaced), "compact");
        changes.Clear();
    }

    void check(const rocksdb::Status& status, std::string_view action) const {
        if (status.ok()) return;
        raise(status.IsCorruption() ? errc::damaged : errc::io_error,
              "RocksDB cannot " + std::string(action) + " '" + path_ + "': " + status.ToString());
    }

    std::string path_;
    std::unique_ptr<rocksdb::DB> db_;
    std::optional<upkeep> upkeep_;
    std::minstd_rand random_;
};

}  // namespace tidegate::detail::rocks
