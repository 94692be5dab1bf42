// A job's output file must hold each result once, however often the job restarts. `output_file` is
// a local file that grows by checkpoints.
//
//     const tidegate::output_file output{"totals.csv"};
//     output.commit({});  // a new job; throws if the file holds data
//     const tidegate::pending_output pending = output.prepare("a,3\n");
//     store.publish({.id = 1, .outputs = {pending}}).get();
//     output.commit(pending);
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/checkpoint/detail/output/locked_file.hpp>
#include <tidegate/checkpoint/detail/output/output_rules.hpp>
#include <tidegate/checkpoint/output.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate {

/// Bytes that were in an output, and that the job's checkpoint does not account for.
struct kept_output {
    std::string path;  ///< The file that ends with them: the output itself, or a new one beside it.
    std::uint64_t size = 0;
    std::string message;  ///< A sentence for the operator.
};

struct output_file_options {
    /// Lets a job that has no checkpoint empty the file. A job that resumes is not affected.
    bool overwrite = false;
    /// Called by `commit`. Without it, the message goes to the hook for unread failures.
    callback<void(const kept_output&)> on_kept{};
};

/// A `committed_output` that destroys nothing unless it is told to `overwrite`.
///
/// Bytes after a commit stay in place while the job writes the same ones. When the job has other
/// bytes for their place, they move to a new file `PATH.kept-N`.
///
/// Lifetime: copies share the file and an exclusive lock on it, which ends with the last of them or
/// with the process: a writer that was fenced out must not change its successor's file.
class output_file {
    template <class = detail::on_use>
    struct medium;

public:
    /// Makes the file if it is missing, and removes it again if nothing is ever committed. Changes
    /// no file that is there. Throws `errc::fenced` if another `output_file` has it.
    template <class = detail::on_use>
    explicit output_file(std::string path, output_file_options options = {})
        : output_(std::make_shared<detail::guarded_output<medium<>>>(
              medium<>{detail::locked_file<>(std::move(path)), std::move(options.on_kept)},
              options.overwrite)) {}

    /// Changes nothing, and throws where `commit(first)` would. It also refuses a file with bytes
    /// in it if the checkpoint has written none, and an empty file if another has the output.
    template <class = detail::on_use>
    void check(const pending_output& first, const recovery_point& from) const {
        output_->check(first, from);
        // The first checkpoint has no earlier bytes by which to know its file.
        if (output_->medium().size() == 0 && !first.bytes.empty() &&
            detail::is_file_with_bytes(first.name)) {
            detail::raise_about(errc::incompatible, "go on with", output_->medium().path(),
                                "the job's output so far is in '" + first.name + "'");
        }
    }

    template <class = detail::on_use>
    [[nodiscard]] pending_output prepare(std::string bytes) const {
        pending_output pending = output_->prepare(std::move(bytes));
        if (pending.offset == 0) pending.name = detail::absolute_form_of(output_->medium().path());
        return pending;
    }

    /// Changes nothing if it throws `errc::already_exists`, as the job is new and the file is not
    /// empty, or `errc::incompatible`, as the file is not the checkpoints' or has been removed.
    template <class = detail::on_use>
    void commit(const pending_output& pending) const {
        output_->commit(pending);
        output_->medium().mark_as_used();
    }

private:
    template <class>
    struct medium : detail::locked_file<> {
        void keep_from(std::uint64_t offset) const {
            const std::uint64_t count = size() - offset;
            const std::string copy = copy_beside(offset);
            tell({copy, count,
                  "the job has other bytes for the place of the last " + std::to_string(count) +
                      " of " + name() + ", so those are now in '" + copy + "'"});
        }

        void tell_of_surplus(std::uint64_t count) const {
            tell({path(), count,
                  "the last " + std::to_string(count) + " bytes of " + name() +
                      " are not in the checkpoint, and are kept where they are"});
        }

        void tell(const kept_output& kept) const {
            if (on_kept) return on_kept(kept);
            detail::report_notice(errc::source_changed, kept.message);
        }

        callback<void(const kept_output&)> on_kept;
    };

    std::shared_ptr<detail::guarded_output<medium<>>> output_;
};

}  // namespace tidegate
