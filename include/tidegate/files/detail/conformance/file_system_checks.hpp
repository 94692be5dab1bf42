// The promises of the `file_system` concept, each as a check that throws if it is broken.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <future>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>

namespace tidegate::detail::conformance {

inline any_file_writer start_file(scratch& place, const std::string& name,
                                  std::string_view contents, const write_options& options = {}) {
    any_file_writer writer = place.files.create(place.path(name), options);
    const const_bytes piece = text_as_bytes(contents);
    writer.write(std::span(&piece, 1));
    return writer;
}

inline std::string read_range(any_file_reader& reader, std::uint64_t offset, std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(reader.read(offset, std::as_writable_bytes(std::span(bytes))));
    return bytes;
}

template <class = on_use>
struct file_system_checks {
    static void files_keep_their_bytes(scratch& place) {
        tree written;
        for (const std::size_t size : sample_sizes) {
            const std::string name = "size-" + std::to_string(size);
            place.put(name, written[name] = sample(size, size));
            expect(place.files.open(place.path(name)).size() == size, name + " has another size");
        }
        place.files.create(place.path("unwritten")).commit();
        written["unwritten"] = "";
        place.put("new/parents/synced", written["new/parents/synced"] = "safe", {.sync = true});
        place.expect_only(written);
    }

    static void writes_append_every_piece(scratch& place) {
        const std::string contents = sample(9000);
        const const_bytes bytes = text_as_bytes(contents);
        std::vector<const_bytes> pieces;  // more than one system call takes, and some of them empty
        for (std::size_t at = 0; at < 6000; at += pieces.back().size()) {
            pieces.push_back(bytes.subspan(at, pieces.size() % 4));
        }
        any_file_writer writer = place.files.create(place.path("file"));
        writer.write(pieces);
        writer.write({});
        any_file_writer moved = std::move(writer);
        moved.write(std::array{bytes.subspan(6000)});
        moved.commit();
        place.expect_only({{"file", contents}});
    }

    static void ranges_are_read(scratch& place) {
        const std::string contents = sample(100'000);
        place.put("file", contents);
        any_file_reader reader = place.files.open(place.path("file"));
        const std::vector<std::pair<std::size_t, std::size_t>> ranges{
            {70'000, 999}, {0, 1},        {5, 0},        {1, 99'999},
            {99'990, 100}, {100'000, 10}, {200'000, 10}, {0, 100'001}};
        for (const auto& [offset, size] : ranges) {
            expect(
                read_range(reader, offset, size) ==
                    contents.substr(std::min(offset, contents.size()), size),
                std::to_string(size) + " bytes from " + std::to_string(offset) + " came out wrong");
        }
        place.put("empty", "");
        any_file_reader empty = place.files.open(place.path("empty"));
        expect(read_range(empty, 0, 10).empty(), "an empty file gave bytes");
    }

    static void readers_see_one_version(scratch& place) {
        const std::string old = sample(100'000);
        for (const std::size_t new_size : {old.size(), std::size_t{10}}) {
            place.put("file", old, {.overwrite = true});
            any_file_reader reader = place.files.open(place.path("file"));
            place.put("file", sample(new_size, 1), {.overwrite = true});
            const auto tail =
                result<std::string>::of([&] { return read_range(reader, 5, old.size()); });
            if (!tail) expect_code(tail.failure(), errc::source_changed);
            expect(!tail || tail.value() == old.substr(5),
                   "it gave something other than the old bytes");
        }
    }

    static void missing_files_are_not_found(scratch& place) {
        place.put("file", "x");
        for (const char* name : {"missing", "no/such/parent", "fil"}) {
            const std::string path = place.path(name);
            expect_failure(failure_of([&] { return place.files.open(path); }), errc::not_found,
                           path);
        }
    }

    static void files_appear_at_commit(scratch& place) {
        place.put("old", "before");
        any_file_writer fresh = start_file(place, "new", "whole");
        any_file_writer replacing = start_file(place, "old", "after", {.overwrite = true});
        place.expect_absent("new");
        place.expect_only({{"old", "before"}});
        fresh.commit();
        replacing.commit();
        place.expect_only({{"new", "whole"}, {"old", "after"}});
    }

    static void dropped_writers_leave_nothing(scratch& place) {
        place.put("old", "before");
        start_file(place, "new", sample(sample_sizes.back()));
        start_file(place, "old", "after", {.overwrite = true});
        place.expect_absent("new");
        place.expect_only({{"old", "before"}});
    }

    static void existing_files_are_kept(scratch& place) {
        any_file_writer late = start_file(place, "file", "late");
        place.put("file", "first");
        const std::string path = place.path("file");
        expect_failure(failure_of([&] { late.commit(); }), errc::already_exists, path);
        expect_failure(failure_of([&] { place.put("file", sample(sample_sizes.back())); }),
                       errc::already_exists, path);
        place.expect_only({{"file", "first"}});
    }

    static void one_racing_writer_wins(scratch& place) {
        tree winners;
        for (const char* name : {"a/file", "b/file", "c/file", "d/file"}) {
            const std::string path = place.path(name);
            constexpr std::size_t racer_count = 4;
            std::vector<std::future<std::exception_ptr>> racers;
            racers.reserve(racer_count);
            std::promise<void> start;  // destroyed first, so that an exception releases the racers
            const std::shared_future<void> started = start.get_future();
            for (std::size_t i = 0; i < racer_count; ++i) {
                racers.push_back(
                    std::async(std::launch::async, [files = place.files, path, started, i] {
                        started.wait();
                        return failure_of([&] { write_file(files, path, sample(1000, i)); });
                    }));
            }
            start.set_value();
            for (std::size_t i = 0; i < racers.size(); ++i) {
                if (const std::exception_ptr failure = racers[i].get()) {
                    expect_code(failure, errc::already_exists);
                } else {
                    expect(winners.emplace(name, sample(1000, i)).second, "two of them won");
                }
            }
            expect(winners.contains(name), "none of them won");
        }
        place.expect_only(winners);
    }

    static void directories_are_not_replaced(scratch& place) {
        place.put("folder/inner", "kept");
        for (const bool overwrite : {false, true}) {
            const auto failure =
                failure_of([&] { place.put("folder", "x", {.overwrite = overwrite}); });
            place.expect_folder_kept(!failure, "x");
        }
    }

    static void names_are_literal(scratch& place) {
        tree written;
        for (const std::string& name : awkward_names()) {
            if (place.try_put(name, name)) written[name] = name;
        }
        place.expect_only(written);
        if (written.erase("a*") == 1) place.files.remove(place.path("a*"));
        place.expect_only(written);
    }

    static void names_are_not_cut_at_a_nul(scratch& place) {
        const std::string path = place.path("cut") + '\0' + "off";
        const std::exception_ptr failure = failure_of([&] { write_file(place.files, path, "x"); });
        place.expect_absent("cut");
        if (!failure) place.files.remove(path);
    }

    static void listings_are_sorted_and_bounded(scratch& place) {
        // In the order of their bytes, which is not that of a walk, of a locale or of signed chars.
        const std::array names{"dir/.hidden", "dir/B",   "dir/a-b", "dir/a.b",
                               "dir/a/b/c",   "dir/a/z", "dir/a0",  "dir/é"};
        std::vector<file_info> expected;
        expected.reserve(names.size());
        for (const char* name : names) expected.push_back({place.path(name), expected.size()});
        for (std::size_t i = names.size(); i-- > 0;) {
            if (!place.try_put(names[i], sample(i))) std::erase(expected, file_info(expected[i]));
        }
        for (const char* outside : {"dir.x", "dir2/file", "di"}) place.put(outside, "x");

        const std::string directory = place.path("dir");
        expect(place.files.list(directory) == expected, "the paths, sizes or order are wrong");
        expect(place.files.list(directory + '/') == expected, "a final slash changes the listing");
        expect(place.files.list(place.path("d")).empty(), "a missing directory has files");
        expect(place.files.list(place.path("di")).empty(), "a file is taken for a directory");
    }

    static void removal_takes_one_file(scratch& place) {
        place.put("file", "x");
        place.put("file2", "kept");
        for (const char* name : {"file", "file", "no/such/parent"}) {
            place.files.remove(place.path(name));
        }
        place.expect_absent("file");
        place.expect_only({{"file2", "kept"}});
        place.put("file", "again");
        place.expect_file("file", "again");
    }

    // A call that is over quickly need not look at the token.
    static void stops_are_clean(scratch& place) {
        std::stop_source source;
        const std::stop_token stop = source.get_token();
        place.put("old", "kept");
        std::exception_ptr failure;
        {
            any_file_writer writer = start_file(place, "new", "whole", {.stop = stop});
            source.request_stop();
            failure = failure_of([&] { writer.commit(); });
        }
        if (failure) place.expect_only({{"old", "kept"}});
        if (!failure) place.expect_only({{"new", "whole"}, {"old", "kept"}});
        for (const std::exception_ptr& each :
             {failure, failure_of([&] { return read_file(place.files, place.path("old"), stop); }),
              failure_of([&] { return place.files.list(place.root, stop); })}) {
            if (each) expect_code(each, errc::cancelled);
        }
    }

    static constexpr auto promises = std::to_array<promise_check<scratch>>({
        {"a file reads back as it was written", files_keep_their_bytes},
        {"write appends every piece", writes_append_every_piece},
        {"read gives the range, up to the end of the file", ranges_are_read},
        {"a reader sees one version", readers_see_one_version},
        {"a missing file is not found, by name", missing_files_are_not_found},
        {"nothing shows before commit", files_appear_at_commit},
        {"a dropped writer leaves nothing", dropped_writers_leave_nothing},
        {"a file is replaced only if asked", existing_files_are_kept},
        {"one of several racing writers wins", one_racing_writer_wins},
        {"a directory is not replaced", directories_are_not_replaced},
        {"names are literal", names_are_literal},
        {"a name is not cut at a NUL", names_are_not_cut_at_a_nul},
        {"list gives what is under a directory, sorted", listings_are_sorted_and_bounded},
        {"remove takes one file, which may be missing", removal_takes_one_file},
        {"a stopped call succeeds, or is cancelled and leaves nothing", stops_are_clean},
    });
};

}  // namespace tidegate::detail::conformance
