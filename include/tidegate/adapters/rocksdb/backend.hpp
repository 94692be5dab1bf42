// Keyed state that may be larger than memory. It lives in RocksDB on the local disk, and a snapshot
// uploads only the files that are new.
//
//     tidegate::keyed_state<std::string, int> stock{main, tidegate::rocksdb_backend(io)};
//     const tidegate::snapshot_location where{files, "snapshots"};
//     main.run_until(stock.backend().restore(0, tidegate::key_groups_of(0, 1), {}, where));
//     main.run_until(stock.write("apples", 3));
//     const tidegate::saved_state saved = main.run_until(stock.snapshot(1, where));
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/rocksdb/detail/instance.hpp>
#include <tidegate/adapters/rocksdb/options.hpp>
#include <tidegate/checkpoint/state_backend.hpp>

namespace tidegate {

/// A `state_backend` whose calls block one thread of `io` at a time. A batch is sorted, read and
/// written. A snapshot holds later batches up for a flush, and then uploads beside them the files
/// that no completed checkpoint has. RocksDB flushes and compacts on the threads of its `Env`.
///
/// Thread safety: one call at a time.
/// Lifetime: the calls that were made go on after it is destroyed. Then `io` closes the database
/// and removes its directory.
class rocksdb_backend {
public:
    /// Throws `errc::invalid_argument` for a bad option, and does no I/O.
    explicit rocksdb_backend(any_executor io, rocksdb_options options = {})
        : io_(std::move(io)), options_(std::move(options)) {
        detail::require_positive(options_.most_in_a_job, "rocksdb_backend: most_in_a_job");
    }

    rocksdb_backend(rocksdb_backend&&) noexcept = default;
    rocksdb_backend& operator=(rocksdb_backend&&) = delete;
    ~rocksdb_backend() { retire(); }

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        retire();
        current_ = fresh();
        return async(strand_.get_executor(),
                     [own = current_, id, groups, saved = std::move(saved), where]() mutable {
                         return own->restore(id, groups, std::move(saved), where);
                     });
    }

    static constexpr bool restore_only_reads() noexcept { return true; }

    future<state_batch> apply(state_batch accesses) {
        return async(strand_.get_executor(),
                     [own = current_, accesses = std::move(accesses)]() mutable {
                         own->apply(accesses);
                         return std::move(accesses);
                     });
    }

    future<state_page> scan(std::string cursor) {
        return async(strand_.get_executor(),
                     [own = current_, cursor = std::move(cursor)] { return own->scan(cursor); });
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) {
        return async(strand_.get_executor(),
                     [own = current_, id, where] { return own->snapshot(id, where); });
    }

    void completed(checkpoint_id id, checkpoint_id /*oldest_kept*/) {
        strand_.get_executor().execute([own = current_, id] { own->completed(id); });
    }

    /// Nothing builds on a snapshot until it is completed.
    static void aborted(checkpoint_id /*id*/) noexcept {}

    /// For memtables, data, indexes and filters together, from the next `restore` on. It is 128 MiB
    /// until this is called, and never less than 1 MiB.
    void limit_memory(std::size_t bytes) noexcept { memory_ = bytes; }

    [[nodiscard]] std::size_t most_in_a_job() const noexcept { return options_.most_in_a_job; }

private:
    [[nodiscard]] std::shared_ptr<detail::rocks::instance> fresh() const {
        return std::make_shared<detail::rocks::instance>(io_, strand_, options_, memory_);
    }

    // Closing a database blocks, so the last reference goes on the strand.
    void retire() {
        if (current_) strand_.get_executor().execute([last = std::move(current_)] {});
    }

    any_executor io_;
    // A turn is one call, so a busy back end keeps no thread from uploads or other back ends.
    strand<any_executor> strand_{io_, {.max_turn = 1}};
    rocksdb_options options_;
    std::size_t memory_ = detail::rocks::default_memory;
    std::shared_ptr<detail::rocks::instance> current_ = fresh();
};

}  // namespace tidegate
