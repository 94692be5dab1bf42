// Turns staged commits into a part file, in steps that any writer can finish after a crash.
//
// 1. Create a *token*, a hidden file under a name of its own.
// 2. Add a seal to the log, which names the token, the part and the part's entries.
// 3. Make the part appear, and the token vanish. So the token, and not the part, says whether this
//    is still to do, and a consumer may remove the part.
// 4. Remove the entries.
//
// On a local disk the token holds the part's bytes, and step 3 is one atomic rename. Elsewhere it
// is empty, and step 3 writes the part and then removes the token.
#pragma once

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <sys/stat.h>

#include <tidegate/checkpoint/detail/output/locked_file.hpp>
#include <tidegate/files/detail/if_found.hpp>
#include <tidegate/files/detail/label.hpp>
#include <tidegate/flow/detail/ends/staging_log.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class part_maker {
public:
    using entry = staging_entry<Use>;

    part_maker(any_file_system files, std::string directory, staging_log<Use>& log)
        : files_(std::move(files)), directory_(std::move(directory)), log_(log) {}

    /// Steps 1 and 2, for the bytes that are staged in `newest`.
    void seal(const entry& newest, const std::string& suffix, const std::string& header) {
        entry seal = newest.next();
        seal.part = std::string(part_prefix) + sortable_number(++seal.parts) + suffix;
        seal.header = header;
        seal.first_piece = std::exchange(seal.last_seal, seal.number) + 1;
        seal.staged = 0;
        seal.token = sortable_number(newest.number) + '.' + unique_label() + ".token";

        const std::string token = log_.path_of(seal.token);
        any_file_writer writer = files_.create(token, {.sync = true});
        if (is_on_disk(token)) write_part(seal, writer);
        writer.commit();
        log_.offer(seal, {});
    }

    /// Makes `newest` durable. Then takes steps 3 and 4, as far as they are not done. They must be
    /// before an entry follows a seal.
    void finish(const entry& newest) {
        const std::vector<std::string> spent = log_.files_before(newest.last_seal);
        // An earlier attempt may have renamed the token. Its new name must be durable first.
        if (!spent.empty()) files_.sync_directory(directory_);
        log_.sync();
        if (!newest.token.empty() && has_token(newest)) deliver(newest);
        if (spent.empty()) return;
        files_.sync_directory(directory_);
        log_.sync();
        for (const std::string& each : spent) files_.remove(each);
    }

private:
    [[nodiscard]] bool is_on_disk(const std::string& path) const {
        return files_.storage_of(path) == storage_kind::local_disk;
    }

    [[nodiscard]] bool has_token(const entry& seal) const {
        return if_found([&] { return files_.open(log_.path_of(seal.token)); }).has_value();
    }

    void deliver(const entry& seal) {
        const std::string token = log_.path_of(seal.token);
        const std::string part = join_path(directory_, seal.part);
        if (is_on_disk(token) && is_on_disk(part) && try_rename(token, part)) return;
        if (written_ != seal.token) create_part(seal, part);
        written_ = seal.token;
        files_.sync_directory(directory_);
        files_.remove(token);
    }

    static bool try_rename(const std::string& token, const std::string& part) {
        struct stat status {};
        if (!is_file_with_bytes(token) || ::lstat(part.c_str(), &status) == 0) return false;
        if (::rename(token.c_str(), part.c_str()) == 0) return true;
        if (errno != ENOENT && errno != EXDEV) raise_errno(errno, "create", part);
        return false;
    }

    void create_part(const entry& seal, const std::string& path) const {
        try {
            any_file_writer writer = files_.create(path, {.sync = true});
            write_part(seal, writer);
            // While the token is there, no entry of the part has been removed or made anew.
            if (has_token(seal)) writer.commit();
        } catch (const error& failure) {
            if (failure.code() != errc::already_exists) throw;
            if (holds_part(seal, path) || !has_token(seal)) return;
            raise_about(errc::already_exists, "create", path,
                        "a file that the job did not write has that name; move it away");
        }
    }

    void visit_part(const entry& seal, std::invocable<const_bytes> auto visit) const {
        visit(text_as_bytes(seal.header));
        for (std::uint64_t number = seal.first_piece; number < seal.number; ++number) {
            log_.visit_bytes(number, visit);
        }
    }

    void write_part(const entry& seal, any_file_writer& writer) const {
        visit_part(seal, [&](const_bytes piece) { writer.write(std::span(&piece, 1)); });
    }

    [[nodiscard]] bool holds_part(const entry& seal, const std::string& path) const {
        any_file_reader reader = files_.open(path);
        std::uint64_t offset = 0;
        bool is_same = true;
        visit_part(seal, [&](const_bytes piece) {
            std::vector<std::byte> found(piece.size());
            is_same =
                is_same && reader.read(offset, found) == found.size() && same_bytes(found, piece);
            offset += piece.size();
        });
        return is_same && offset == reader.size();
    }

    any_file_system files_;
    std::string directory_;
    staging_log<Use>& log_;
    std::string written_;  // the token of the last part that this writer saw appear
};

}  // namespace tidegate::detail
