// Keyed state in RocksDB on the local disk, with incremental snapshots. Link tidegate::rocksdb.
#pragma once

#include <tidegate/adapters/rocksdb/backend.hpp>
#include <tidegate/adapters/rocksdb/options.hpp>
