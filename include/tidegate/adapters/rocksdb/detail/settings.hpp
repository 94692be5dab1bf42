// RocksDB's options for keyed state, within a limit on memory and on open files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include <rocksdb/cache.h>
#include <rocksdb/convenience.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/options.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/write_buffer_manager.h>

#include <tidegate/adapters/rocksdb/options.hpp>

namespace tidegate::detail::rocks {

inline constexpr std::size_t default_memory = std::size_t{128} << 20U;
inline constexpr std::size_t least_memory = std::size_t{1} << 20U;
inline constexpr std::size_t open_files_in_a_job = 512;
inline constexpr int least_open_files = 20;  // RocksDB raises a lower limit to this

using shared_cache = std::shared_ptr<rocksdb::Cache>;

inline shared_cache make_cache(std::size_t memory) {
    return rocksdb::NewLRUCache(std::max(memory, least_memory), /*num_shard_bits=*/0);
}

/// One cache is charged for memtables, data, indexes and filters.
inline void set_memory(rocksdb::Options& settings, const shared_cache& cache) {
    rocksdb::BlockBasedTableOptions tables;
    tables.block_cache = cache;
    tables.cache_index_and_filter_blocks = true;
    // In parts, or a filter that does not fit in the cache would be read whole for each key.
    tables.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
    tables.partition_filters = true;
    tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
    // Each RocksDB defaults to a format that older ones cannot read, which would bar a rollback.
    tables.format_version = 5;
    settings.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));

    // Two memtables take half at most. The manager only charges the cache, and has no limit of
    // its own, which would overrule a `write_buffer_size` from `tune`.
    settings.write_buffer_size = std::min(cache->GetCapacity() / 4, std::size_t{64} << 20U);
    settings.max_write_buffer_number = 2;
    settings.write_buffer_manager =
        std::make_shared<rocksdb::WriteBufferManager>(0, tables.block_cache);
}

/// Each table that a compaction writes has to be uploaded. Universal compaction merges tables of
/// like size, where levelled compaction would merge a few changed rows into a whole level.
inline void set_compaction(rocksdb::Options& settings) {
    settings.compaction_style = rocksdb::kCompactionStyleUniversal;
    settings.level0_file_num_compaction_trigger = 6;
    settings.compaction_options_universal.size_ratio = 50;
    settings.max_background_jobs = 4;  // or one long compaction holds up every other database's
    const auto offered = rocksdb::GetSupportedCompressions();
    const bool has_lz4 = std::ranges::find(offered, rocksdb::kLZ4Compression) != offered.end();
    settings.bottommost_compression = has_lz4 ? rocksdb::kLZ4Compression : settings.compression;
    settings.compression = rocksdb::kNoCompression;
}

inline rocksdb::Options settings_for(const rocksdb_options& options, const shared_cache& cache) {
    rocksdb::Options settings;
    set_memory(settings, cache);
    set_compaction(settings);
    settings.memtable_whole_key_filtering = true;
    settings.memtable_prefix_bloom_size_ratio = 0.03;
    // A batch is sorted, so the search for a key's place can start at the key before it.
    settings.allow_concurrent_memtable_write = false;
    settings.memtable_insert_with_hint_prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(1));

    settings.max_open_files =
        std::max(static_cast<int>(open_files_in_a_job / options.most_in_a_job), least_open_files);
    settings.table_cache_numshardbits = 0;
    settings.max_file_opening_threads = 1;
    settings.avoid_flush_during_shutdown = true;
    settings.max_manifest_file_size = std::size_t{256} << 10U;  // each snapshot has a copy of it
    settings.allow_fallocate = false;
    settings.info_log_level = rocksdb::WARN_LEVEL;
    settings.max_log_file_size = std::size_t{64} << 10U;  // each snapshot adds two warnings
    settings.keep_log_file_num = 2;
    settings.stats_dump_period_sec = 0;
    settings.stats_persist_period_sec = 0;
    if (options.tune) options.tune(settings);
    return settings;
}

}  // namespace tidegate::detail::rocks
