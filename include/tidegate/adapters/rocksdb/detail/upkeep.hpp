// When a database compacts, and when it empties its cache. RocksDB compacts by the sizes of its
// tables alone, so it would keep a large table whose entries have all been erased, and a restore
// would download that table.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <string>

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/table_properties.h>

namespace tidegate::detail::rocks {

/// Compacts the whole database once about half of it is dead: overwritten or erased.
///
/// It also lets a resumed database rest. A snapshot often catches a compaction that is due, and
/// running that at once would make each short run upload state that the run has not changed.
class upkeep {
public:
    /// `db` was opened with its own compactions off if it `rests`.
    upkeep(rocksdb::DB& db, bool rests) : db_(db), rests_(rests) {}
    upkeep(const upkeep&) = delete;
    upkeep& operator=(const upkeep&) = delete;
    ~upkeep() { cancelled_ = true; }

    /// `replaced` estimates the bytes of the entries that these writes have made dead.
    [[nodiscard]] rocksdb::Status wrote(std::uint64_t bytes, std::uint64_t replaced) {
        dead_ += replaced;
        written_ += bytes;
        return rests_ && written_ >= rest_bytes ? wake() : rocksdb::Status::OK();
    }

    /// After the flush of each snapshot.
    [[nodiscard]] rocksdb::Status flushed() {
        if (rests_) {
            std::string tables;
            db_.GetProperty(rocksdb::DB::Properties::kNumFilesAtLevelPrefix + "0", &tables);
            if (++snapshots_ < rest_snapshots && std::stoi(tables) < rest_tables) return {};
            if (rocksdb::Status woken = wake(); !woken.ok()) return woken;
        }
        if (compaction_.valid()) {
            if (compaction_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
                return {};
            }
            if (rocksdb::Status done = compaction_.get(); !done.ok()) return done;
        }
        if (dead_ < least_dead) return {};
        totals stored;
        rocksdb::Status status = add_up(stored);
        if (status.ok() && 2 * dead_ >= stored.bytes) compact();
        return status;
    }

    /// The blocks of deleted tables stay in the cache until it is full, so even a small state would
    /// come to take the whole budget. This empties a cache that holds twice what the tables have.
    [[nodiscard]] rocksdb::Status trim(rocksdb::Cache& cache) const {
        if (cache.GetUsage() <= cache.GetPinnedUsage() + least_dead) return {};
        totals stored;
        if (rocksdb::Status status = add_up(stored); !status.ok()) return status;
        constexpr std::uint64_t entry_overhead = 16;  // in blocks, indexes and filters
        const std::uint64_t live =
            stored.bytes + entry_overhead * (stored.values + stored.erasures);
        if (cache.GetUsage() > cache.GetPinnedUsage() + least_dead + 2 * live) {
            cache.EraseUnRefEntries();
        }
        return {};
    }

private:
    static constexpr std::uint64_t least_dead = 1U << 20U;
    static constexpr std::uint64_t rest_bytes = 1U << 20U;
    static constexpr int rest_snapshots = 8;
    static constexpr int rest_tables = 12;  // below the 20 at which RocksDB slows writes down

    struct totals {
        std::uint64_t bytes = 0;  // of keys and values, before compression
        std::uint64_t values = 0;
        std::uint64_t erasures = 0;
    };

    rocksdb::Status add_up(totals& sum) const {
        constexpr std::uint64_t key_trailer = 8;  // RocksDB's sequence number and type
        rocksdb::TablePropertiesCollection tables;
        rocksdb::Status status = db_.GetPropertiesOfAllTables(&tables);
        for (const auto& [path, table] : tables) {
            sum.bytes +=
                table->raw_key_size + table->raw_value_size - key_trailer * table->num_entries;
            sum.values += table->num_entries - table->num_deletions;
            sum.erasures += table->num_deletions;
        }
        return status;
    }

    /// What earlier runs have erased is known only by its count, and is taken to be of mean size.
    rocksdb::Status wake() {
        rests_ = false;
        totals stored;
        if (rocksdb::Status status = add_up(stored); !status.ok()) return status;
        dead_ += stored.erasures * (stored.bytes / (stored.values + 1));
        return db_.EnableAutoCompaction({db_.DefaultColumnFamily()});
    }

    /// The call blocks while RocksDB's threads do the work, so it gets a thread of its own.
    void compact() {
        dead_ = 0;
        if (db_.GetOptions().disable_auto_compactions) return;
        compaction_ = std::async(std::launch::async, [this] {
            rocksdb::CompactRangeOptions whole;
            whole.exclusive_manual_compaction = false;
            whole.canceled = &cancelled_;
            return db_.CompactRange(whole, nullptr, nullptr);
        });
    }

    rocksdb::DB& db_;
    bool rests_;
    int snapshots_ = 0;
    std::uint64_t written_ = 0;
    std::uint64_t dead_ = 0;  // since the last whole compaction began
    std::atomic<bool> cancelled_ = false;
    std::future<rocksdb::Status> compaction_;  // last, because its destructor waits
};

}  // namespace tidegate::detail::rocks
