// What `rolling_files` may add to the output that it finds.
//
// Every call looks at the newest entry of the log, takes one step towards its goal, and looks
// again. So it does not matter whether an earlier step failed, took effect all the same, or was
// taken by another writer.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/detail/report_unread.hpp>
#include <tidegate/flow/detail/ends/part_maker.hpp>

namespace tidegate::detail {

/// FNV-1a. A hash with no state but its value can go on after the earlier bytes are gone.
constexpr std::uint64_t extend_digest(std::uint64_t digest, std::string_view bytes) noexcept {
    for (const char each : bytes)
        digest = (digest ^ static_cast<std::uint8_t>(each)) * 0x100000001b3U;
    return digest;
}

inline constexpr std::uint64_t digest_of_nothing = 0xcbf29ce484222325U;

/// A `pending_output`'s name is a random label that the job takes when it is new.
template <class Use = on_use>
class rolling_output {
public:
    rolling_output(any_file_system files, std::string directory, std::string suffix,
                   std::string header, std::uint64_t part_bytes)
        : files_(std::move(files)),
          directory_(std::move(directory)),
          suffix_(std::move(suffix)),
          header_(std::move(header)),
          part_bytes_(part_bytes) {
        require_positive(part_bytes, "rolling_files: part_bytes");
        if (directory_.empty()) raise(errc::invalid_argument, "rolling_files needs a directory");
        if (suffix_.find('/') != std::string::npos || suffix_.find('\0') != std::string::npos) {
            raise(errc::invalid_argument, "rolling_files: a suffix cannot hold '/' or a NUL");
        }
    }

    rolling_output(const rolling_output&) = delete;
    rolling_output& operator=(const rolling_output&) = delete;

    [[nodiscard]] pending_output prepare(std::string bytes) const {
        return {next_.name, next_.offset, std::move(bytes), next_.digest};
    }

    void check(const pending_output& first) {
        beside_other_writers([&] {
            if (first == pending_output()) return check_is_unused(log_.newest());
            (void)missing_bytes(first, log_.newest());
        });
    }

    void commit(const pending_output& pending) {
        if (pending == pending_output()) {
            beside_other_writers([&] { start_job(); });
            next_ = new_job();
        } else if (!has_committed_ || pending != next_) {
            std::uint64_t size = 0;
            beside_other_writers([&] { size = settle(pending, part_bytes_); });
            next_ = {pending.name,
                     pending.offset + pending.bytes.size(),
                     {},
                     extend_digest(pending.digest, pending.bytes)};
            if (!has_committed_ && size > next_.offset) tell_of_surplus(size - next_.offset);
        }
        has_committed_ = true;
    }

    void flush() {
        if (has_committed_) beside_other_writers([&] { settle(next_, 1); });
    }

private:
    using entry = staging_entry<Use>;

    static pending_output new_job() { return {unique_label(), 0, {}, digest_of_nothing}; }

    /// Another writer may remove an entry between the listing and the read.
    static void beside_other_writers(std::invocable auto work) {
        for (int attempts_left = 8;;) {
            try {
                return work();
            } catch (const error& failure) {
                if (failure.code() != errc::not_found || --attempts_left == 0) throw;
            }
        }
    }

    /// The first entry has no bytes. It tells a job that resumes that this is its directory.
    void start_job() {
        const entry newest = log_.newest();
        check_is_unused(newest);
        if (newest.number != 0) return log_.sync();
        entry first = newest.next();
        first.digest = digest_of_nothing;
        first.last_seal = first.number;
        log_.offer(first, {});
    }

    /// Adds what the output lacks of `pending`, and makes a part if `part_bytes` are staged.
    /// Returns the size of the output.
    std::uint64_t settle(const pending_output& pending, std::uint64_t part_bytes) {
        for (;;) {
            const entry newest = log_.newest();
            const std::string_view missing = missing_bytes(pending, newest);
            parts_.finish(newest);
            if (newest.staged >= part_bytes) {
                parts_.seal(newest, suffix_, header_);
            } else if (!missing.empty()) {
                stage(newest, pending.name, missing);
            } else {
                return newest.size;
            }
        }
    }

    void stage(const entry& newest, const std::string& job, std::string_view bytes) {
        entry piece = newest.next();
        piece.job = job;
        piece.size += bytes.size();
        piece.staged += bytes.size();
        piece.digest = extend_digest(piece.digest, bytes);
        log_.offer(piece, bytes);
    }

    /// Parts may be gone, so bytes that the output has already are compared by their digest, in
    /// the commit that reaches the end of the output.
    [[nodiscard]] std::string_view missing_bytes(const pending_output& pending,
                                                 const entry& newest) const {
        if (newest.number == 0) refuse("the job's record of its output, '.tidegate', is not there");
        if (newest.size > 0 && newest.job != pending.name) refuse("it has another job's output");
        if (newest.size < pending.offset) {
            refuse("earlier checkpoints wrote " + std::to_string(pending.offset) +
                   " bytes of output, and it has had only " + std::to_string(newest.size));
        }
        const std::string_view bytes = pending.bytes;
        const std::uint64_t held = newest.size - pending.offset;
        if (held > bytes.size()) return {};
        if (extend_digest(pending.digest, bytes.substr(0, held)) != newest.digest) {
            refuse("it has had other bytes than the job gives now, and parts cannot be taken back");
        }
        return bytes.substr(held);
    }

    void check_is_unused(const entry& newest) const {
        bool is_used = newest.size > 0;
        const std::string parts = join_path(directory_, part_prefix);
        for (const file_info& each : files_.list(directory_)) {
            is_used = is_used || each.path.starts_with(parts);
        }
        if (!is_used) return;
        raise(errc::already_exists,
              "'" + directory_ +
                  "' has had output, and the job has no checkpoint that wrote it. To resume, check "
                  "that the checkpoint directory is spelt right and mounted. To start a new job, "
                  "choose another directory, or remove this one");
    }

    void tell_of_surplus(std::uint64_t count) const {
        report_notice<Use>(errc::source_changed,
                           "the last " + std::to_string(count) + " bytes of output in '" +
                               directory_ +
                               "' are not in the checkpoint; they stay, and the job will "
                               "not write them again");
    }

    [[noreturn]] void refuse(const std::string& cause) const {
        raise_about(
            errc::incompatible, "go on with", directory_,
            cause + "; give the job its own output again or, " + std::string(how_to_start_over));
    }

    any_file_system files_;
    std::string directory_;
    std::string suffix_;
    std::string header_;
    std::uint64_t part_bytes_;
    staging_log<Use> log_{files_, directory_};
    part_maker<Use> parts_{files_, directory_, log_};
    pending_output next_ = new_job();  // where the last commit ended
    bool has_committed_ = false;
};

}  // namespace tidegate::detail
