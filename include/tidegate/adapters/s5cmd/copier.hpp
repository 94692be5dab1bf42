// A `file_copier` for programs that already use the s5cmd tool. It hands each batch to one s5cmd
// process, and checks what s5cmd reports.
//
//     const tidegate::s3_file_system s3;
//     auto copying = tidegate::copy_files(io, s3, {{"s3://state/chk-7/a.sst", "restore/a.sst"}},
//                                         {.copiers = {tidegate::s5cmd_copier(s3)}});
#pragma once

#include <concepts>
#include <memory>
#include <string>

#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/adapters/s5cmd/detail/batch_run.hpp>
#include <tidegate/adapters/s5cmd/detail/commands.hpp>
#include <tidegate/adapters/s5cmd/detail/program.hpp>
#include <tidegate/adapters/s5cmd/detail/store.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {

/// An `s3_file_system`, which is not named here so that this adapter needs none of its libraries.
template <class F>
concept has_s3_settings = requires(const F& files) {
    { files.options() } -> std::convertible_to<const s3_options&>;
    { files.credentials() } -> std::same_as<s3_credentials>;
};

/// Downloads, uploads and copies within S3. It declines local-to-local pairs and names that s5cmd
/// cannot carry, so that `copy_files` streams them.
///
/// Without `overwrite`, a destination in S3 is looked for and then written, which is not atomic.
///
/// Thread safety: any thread. The environment is read once, on construction.
class s5cmd_copier {
public:
    /// Where it cannot tell that an `s3_file_system` with default options would use the same store,
    /// each copy fails with `errc::invalid_argument` before s5cmd starts.
    explicit s5cmd_copier(const s5cmd_options& options = {})
        : s5cmd_copier(options, detail::s5cmd::store_from(options)) {}

    /// Uses the store, the credentials and the TLS settings of `files`, wherever they came from.
    template <has_s3_settings Files>
    explicit s5cmd_copier(const Files& files, const s5cmd_options& options = {})
        : s5cmd_copier(options, detail::s5cmd::store_from(options, files.options(), [files] {
                           return files.credentials();
                       })) {}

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
    s5cmd_copier(const s5cmd_options& options, const detail::s5cmd::store& where)
        : program_(std::make_shared<detail::s5cmd::program>(options, where)) {}

    std::shared_ptr<const detail::s5cmd::program> program_;
};

static_assert(file_copier<s5cmd_copier>);

}  // namespace tidegate
