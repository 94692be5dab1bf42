// The hidden directory of `rolling_files`: numbered entries, each with the whole state of the
// output and the bytes of at most one commit. docs/formats.md gives the layout.
//
// The newest entry is the truth. A writer adds the next number only where no file has it, so of two
// writers that saw one state, one changes it. A slow writer may create a number that has been
// removed since. That entry is below every entry that is still needed, and is removed again.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

inline constexpr std::string_view part_prefix = "part-";

/// Twelve digits, so that names sort as their numbers do.
inline std::string sortable_number(std::uint64_t number) {
    const std::string digits = std::to_string(number);
    return std::string(12 - std::min<std::size_t>(digits.size(), 12), '0') + digits;
}

template <class = on_use>
struct staging_entry {
    std::uint64_t number = 0;  // 0 if the directory has no entry
    std::string job;           // that wrote the output; empty while there is none
    std::uint64_t size = 0;    // of all the output, without headers
    std::uint64_t digest = 0;  // of those bytes
    std::uint64_t parts = 0;   // sealed so far
    /// The entries after this one hold the `staged` bytes, which are in no part yet.
    std::uint64_t last_seal = 0;
    std::uint64_t staged = 0;

    // Only a *seal* has these. It fixes the name and the bytes of a part before that appears.
    std::string part;
    std::string header;
    std::uint64_t first_piece = 0;  // the part has the entries from this one up to the seal
    std::string token;              // a file that is there until the part has appeared

    /// The entry after this one, as long as nothing in it is changed.
    [[nodiscard]] staging_entry next() const {
        return {number + 1, job, size, digest, parts, last_seal, staged, {}, {}, 0, {}};
    }
};

template <class Use = on_use>
class staging_log {
public:
    using entry = staging_entry<Use>;

    staging_log(any_file_system files, const std::string& parent)
        : files_(std::move(files)), directory_(join_path(parent, ".tidegate")) {}

    [[nodiscard]] std::string path_of(std::string_view name) const {
        return join_path(directory_, name);
    }

    /// Throws `errc::not_found` if another writer has just removed the entry.
    [[nodiscard]] entry newest() {
        listing_ = files_.list(directory_);
        std::uint64_t number = 0;
        for (const file_info& each : listing_) {
            if (each.path.ends_with(".entry")) number = std::max(number, number_in(each.path));
        }
        if (number < least_newest_ && number != 0) {
            raise(errc::incompatible, "cannot go on with '" + directory_ + "': entry " +
                                          std::to_string(least_newest_) + " is no longer listed");
        }
        if (number == 0) return {};
        frame_reader reader = open(number);
        return decoded(number, reader.fields_of(next_frame(reader, state_frame)));
    }

    /// Does nothing if the number is taken. Only `newest()` says whether the entry counts.
    void offer(const entry& next, std::string_view bytes) {
        try {
            frame_writer writer(files_.create(entry_path(next.number), {.sync = true}), format);
            writer.write(state_frame, encoded(next).bytes());
            writer.write(bytes_frame, text_as_bytes(bytes));
            writer.commit();
        } catch (const error& failure) {
            if (failure.code() != errc::already_exists) throw;
        }
        least_newest_ = next.number;
    }

    void visit_bytes(std::uint64_t number, std::invocable<const_bytes> auto visit) const {
        frame_reader reader = open(number);
        next_frame(reader, state_frame);
        visit(next_frame(reader, bytes_frame).payload);
    }

    /// Whoever made the last change may have failed before it was durable.
    void sync() const { files_.sync_directory(directory_); }

    /// The entries and tokens below `number` that the last `newest()` saw.
    [[nodiscard]] std::vector<std::string> files_before(std::uint64_t number) const {
        std::vector<std::string> paths;
        for (const file_info& each : listing_) {
            const std::uint64_t found = number_in(each.path);
            if (found != 0 && found < number) paths.push_back(each.path);
        }
        return paths;
    }

private:
    static constexpr file_format format{"TGROLLED", 1, "an entry of rolling_files"};
    static constexpr std::uint32_t state_frame = 1;
    static constexpr std::uint32_t bytes_frame = 2;

    [[nodiscard]] std::string entry_path(std::uint64_t number) const {
        return path_of(sortable_number(number) + ".entry");
    }

    /// 0 for a file that is neither an entry nor a token.
    static std::uint64_t number_in(std::string_view path) {
        if (!path.ends_with(".entry") && !path.ends_with(".token")) return 0;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        return to_number(name.substr(0, name.find('.'))).value_or(0);
    }

    [[nodiscard]] frame_reader open(std::uint64_t number) const {
        const std::string path = entry_path(number);
        return {files_.open(path), path, format, {}, 4096};
    }

    static frame_view next_frame(frame_reader& reader, std::uint32_t kind) {
        const std::optional<frame_view> frame = reader.next();
        if (!frame || frame->kind != kind) reader.fail(0, "it lacks one of its frames");
        return *frame;
    }

    static byte_writer encoded(const entry& from) {
        byte_writer out;
        for (const std::uint64_t each :
             {from.size, from.digest, from.parts, from.last_seal, from.staged, from.first_piece}) {
            out.put_number(each);
        }
        for (const std::string* each : {&from.job, &from.part, &from.header, &from.token}) {
            out.put_string(*each);
        }
        return out;
    }

    static entry decoded(std::uint64_t number, byte_reader in) {
        entry to;
        to.number = number;
        for (std::uint64_t* each :
             {&to.size, &to.digest, &to.parts, &to.last_seal, &to.staged, &to.first_piece}) {
            *each = in.get_number();
        }
        for (std::string* each : {&to.job, &to.part, &to.header, &to.token}) {
            *each = in.get_string();
        }
        in.expect_end();
        if (!is_possible(to)) in.fail("no job writes such an entry under that number");
        return to;
    }

    /// The checksum does not cover the file's name, and a writer removes files on an entry's word.
    static bool is_possible(const entry& read) {
        if (read.number == UINT64_MAX || read.last_seal > read.number) return false;
        if (read.token.empty()) return read.last_seal < read.number || read.number == 1;
        return read.last_seal == read.number && read.part.starts_with(part_prefix) &&
               number_in(read.token) == read.number - 1 && read.token.ends_with(".token") &&
               (read.part + read.token).find('/') == std::string::npos;
    }

    any_file_system files_;
    std::string directory_;
    std::vector<file_info> listing_;
    std::uint64_t least_newest_ = 0;
};

}  // namespace tidegate::detail
