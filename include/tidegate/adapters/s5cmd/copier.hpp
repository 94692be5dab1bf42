// A file_copier that hands each batch to one s5cmd process.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include <tidegate/adapters/s5cmd/batch_run.hpp>
#include <tidegate/adapters/s5cmd/commands.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/adapters/s5cmd/program.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {

/// Downloads, uploads and copies within S3. It declines local-to-local pairs and names that s5cmd
/// cannot carry, so that `copy_files` streams them.
///
/// Sources must not change meanwhile: s5cmd can mix two versions of an object without noticing.
/// Without `overwrite`, a destination in S3 is looked for and then written, which is not atomic.
///
/// Thread safety: any thread. The environment is read once, on construction.
class s5cmd_copier {
public:
    explicit s5cmd_copier(s5cmd_options options = {})
        : program_(std::make_shared<detail::s5cmd::program>(checked(std::move(options)))) {}

    static bool can_copy(const std::string& source, const std::string& destination) {
        return detail::s5cmd::can_carry(source, destination);
    }

    /// Batches run in turn, since each s5cmd already has many transfers under way.
    [[nodiscard]] batch_limits limits() const noexcept {
        const s5cmd_options& options = program_->options();
        return {.files = options.max_batch_files, .bytes = options.max_batch_bytes};
    }

    void copy(copy_batch& batch) const { detail::s5cmd::batch_run(*program_, batch).run(); }

private:
    static s5cmd_options checked(s5cmd_options options) {
        detail::require_positive(options.max_batch_files, "s5cmd_options::max_batch_files");
        detail::require_positive(options.max_batch_bytes, "s5cmd_options::max_batch_bytes");
        // With half a pair, s5cmd would quietly go on to somebody else's credentials.
        if (options.credentials && (options.credentials->access_key_id.empty() ||
                                    options.credentials->secret_access_key.empty())) {
            detail::raise(errc::invalid_argument,
                          "s5cmd_options::credentials needs an access key id and a secret key");
        }
        return options;
    }

    std::shared_ptr<const detail::s5cmd::program> program_;
};

static_assert(file_copier<s5cmd_copier>);

}  // namespace tidegate
