// Output that becomes final with a checkpoint, so that a crash neither loses nor repeats any.
#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {

/// A cheap handle. Its calls may block, and come one at a time.
///
/// - `prepare(bytes)` changes nothing. It says how `bytes` follow the last commit, for the
///   manifest to record.
/// - `commit(pending)` comes once that manifest is published, and returns when the output is
///   durable and ends with these bytes. A job starts by committing the restored checkpoint's again,
///   or `pending_output{}` if there is none, which discards whatever came later.
///
/// A job that has been fenced out may still commit once, so an output that two jobs can reach must
/// keep the second out, as `output_file` does.
template <class O>
concept committed_output =
    std::copy_constructible<O> &&
    requires(const O& output, std::string bytes, const pending_output& pending) {
        { output.prepare(std::move(bytes)) } -> std::same_as<pending_output>;
        output.commit(pending);
    };

/// The twin of `output_file` for tests. Copies share the contents.
class memory_output {
public:
    [[nodiscard]] pending_output prepare(std::string bytes) const {
        const std::lock_guard lock(shared_->mutex);
        return {.offset = shared_->contents.size(), .bytes = std::move(bytes)};
    }

    void commit(const pending_output& pending) const {
        const std::lock_guard lock(shared_->mutex);
        if (pending.offset > shared_->contents.size()) {
            detail::raise(errc::incompatible, "the output is shorter than the checkpoint says");
        }
        shared_->contents.replace(pending.offset, std::string::npos, pending.bytes);
    }

    [[nodiscard]] std::string contents() const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->contents;
    }

private:
    struct shared {
        std::mutex mutex;
        std::string contents;
    };

    std::shared_ptr<shared> shared_ = std::make_shared<shared>();
};

}  // namespace tidegate
