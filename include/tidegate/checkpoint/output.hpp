// A job that restarts from a checkpoint produces some output a second time. So output is recorded
// in the manifest first and written afterwards, and a crash neither loses nor repeats any.
//
//     const tidegate::memory_output output;
//     const tidegate::pending_output pending = output.prepare("a,3\n");
//     store.publish({.id = 1, .outputs = {pending}}).get();
//     output.commit(pending);  // committing it again after a restart is harmless
#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/output/memory_medium.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {

/// A cheap handle. Its calls may block, and come one at a time.
///
/// - `prepare(bytes)` changes nothing. It says how `bytes` follow the last commit, for the
///   manifest to record.
/// - `commit(pending)` comes once that manifest is published, and returns when the output durably
///   has these bytes at their offset. A job starts by committing the restored checkpoint's again,
///   or `pending_output{}` if there is none. Later bytes must not end up in the output twice.
/// - `check(pending, from)` is optional. It changes nothing, and throws if the job should not start
///   with that first commit, as when the job is new and the output holds data.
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

/// Throws if a job that starts at `from` must not commit `first` to `output`. An output that has no
/// `check` is refused if the job is new and `prepare` gives an offset above 0.
template <committed_output Output>
void check_output(const Output& output, const pending_output& first, const recovery_point& from) {
    if constexpr (requires { output.check(first, from); }) {
        detail::call_to_end([&] { return output.check(first, from); });
    } else if (!from.checkpoint && output.prepare({}).offset > 0) {
        detail::raise(errc::already_exists,
                      "the output holds data, and the job has no checkpoint that wrote it. To "
                      "resume, check that the checkpoint directory is spelt right and mounted. To "
                      "start a new job, empty the output first");
    }
}

struct memory_output_options {
    /// Lets a job that has no checkpoint empty the output.
    bool overwrite = false;
};

/// The twin of `output_file` for tests, with the same rules. Copies share the contents.
class memory_output {
public:
    template <class = detail::on_use>
    memory_output() : memory_output(memory_output_options()) {}
    template <class = detail::on_use>
    explicit memory_output(memory_output_options options)
        : shared_(std::make_shared<detail::memory_output_state<>>(options.overwrite)) {}

    template <class = detail::on_use>
    void check(const pending_output& first, const recovery_point& from) const {
        const std::lock_guard lock(shared_->mutex);
        shared_->output.check(first, from);
    }

    template <class = detail::on_use>
    [[nodiscard]] pending_output prepare(std::string bytes) const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->output.prepare(std::move(bytes));
    }

    template <class = detail::on_use>
    void commit(const pending_output& pending) const {
        const std::lock_guard lock(shared_->mutex);
        shared_->output.commit(pending);
    }

    template <class = detail::on_use>
    [[nodiscard]] std::string contents() const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->output.medium().contents;
    }

    /// What commits have taken out of the contents to make room, the oldest first.
    template <class = detail::on_use>
    [[nodiscard]] std::vector<std::string> kept() const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->output.medium().kept;
    }

private:
    std::shared_ptr<detail::memory_output_state<>> shared_;
};

}  // namespace tidegate
