// A stream is cut into epochs by its non-records: watermarks, barriers, commit points. Records may
// finish in any order, but a non-record's action runs only after everything before it. These are
// the modes, status and observers that `epoch_manager` and `keyed_runner` share.
//
//     runner.on_non_record(tidegate::epoch_mode::parallel, [] { commit_offset(); });
//     const tidegate::epoch_status now = runner.status().epochs;
//     if (now.pending > 100) log("epoch " + std::to_string(now.oldest) + " holds up the stream");
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>

#include <tidegate/core/detail/droppable.hpp>

namespace tidegate {

/// Epochs are numbered from 0.
using epoch_id = std::uint64_t;

/// What may happen while a non-record waits for the records before it.
enum class epoch_mode {
    serial,    ///< Later records wait until its action has run.
    parallel,  ///< Later records start at once. Actions still run in order.
};

/// Who is holding up the stream.
struct epoch_status {
    epoch_id oldest = 0;             ///< The first epoch that has not finished.
    std::size_t outstanding = 0;     ///< How much unfinished work that epoch waits for.
    epoch_id open = 0;               ///< The epoch that new records join.
    std::size_t pending = 0;         ///< Epochs that are closed but not finished.
    std::optional<epoch_id> failed;  ///< The first epoch whose action will never run.
};

/// Told about each epoch, on the owner, for metrics. It must not call back into its subject,
/// and nothing waits for it.
template <class O>
concept epoch_observer = requires(O& observer, epoch_id id, const std::exception_ptr& failure) {
    { observer.on_closed(id, epoch_mode::serial) } noexcept -> detail::droppable;
    { observer.on_finished(id) } noexcept -> detail::droppable;
    { observer.on_failed(id, failure) } noexcept -> detail::droppable;
};

/// The default. Derive from it to watch only some events.
struct no_epoch_observer {
    static void on_closed(epoch_id /*id*/, epoch_mode /*mode*/) noexcept {}
    static void on_finished(epoch_id /*id*/) noexcept {}
    static void on_failed(epoch_id /*id*/, const std::exception_ptr& /*failure*/) noexcept {}
};

}  // namespace tidegate
