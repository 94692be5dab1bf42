// How a `result_store` is configured, and what its calls give back.
//
//     const tidegate::result_store_options options{.max_in_flight = 100};
//     tidegate::result_store<std::string> store{main, io, files, "results", options};
//     const tidegate::dirty_listing<std::string> owed = main.run_until(store.list_dirty());
//     for (const tidegate::failed_entry& each : owed.failed) std::cerr << each.id << '\n';
#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <limits>
#include <string>
#include <vector>

#include <tidegate/files/checksum.hpp>
#include <tidegate/results/retention.hpp>

namespace tidegate {

struct result_store_options {
    any_result_retention retention = keep_results{};
    /// Dates the moment at which an entry becomes clean. Read on the I/O threads.
    any_calendar_clock clock = std::chrono::system_clock{};
    /// A write counts only once it would survive a loss of power.
    bool sync = true;
    /// Calls for an id that have not ended, running or waiting for their turn.
    std::size_t max_in_flight = 6000;
    /// The same for one id. Set it below `max_in_flight` to keep room when an id is stuck.
    std::size_t max_per_id = std::numeric_limits<std::size_t>::max();
    /// Listings and sweeps that have not ended.
    std::size_t max_scans = 64;
    /// The I/O threads that one listing or sweep may hold.
    std::size_t scan_concurrency = 4;
    any_checksum checksum{};
};

template <class Result>
struct stored_result {
    std::string id;
    Result result;
    bool clean = false;
};

/// An entry that a listing or a sweep had to pass over. Its id is still taken.
struct failed_entry {
    std::string id;
    std::exception_ptr failure;
};

/// Both are sorted by the bytes of their ids.
template <class Result>
struct dirty_listing {
    std::vector<stored_result<Result>> entries;
    std::vector<failed_entry> failed;
};

struct sweep_report {
    std::size_t removed = 0;
    std::vector<failed_entry> failed;
    /// False if it gave way to another process's sweep or ran out of time. Sweep again later.
    bool finished = true;
};

}  // namespace tidegate
