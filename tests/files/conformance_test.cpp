// Our file systems and copiers conform, and the suite catches those that do not.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files.hpp>
#include <tidegate/files/conformance.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"

namespace {

using namespace tidegate;

const std::vector<std::string> nothing_broken;

bool reports(const std::vector<std::string>& broken, const std::string& promise) {
    return std::ranges::any_of(broken, [&](const auto& line) { return line.starts_with(promise); });
}

enum class store_flaw {
    always_overwrites,
    shows_early,
    drops_pieces,
    ignores_offset,
    mixes_versions,
    hides_the_path,
    trims_names,
    cuts_at_nul,
    lists_backwards,
    lists_by_prefix,
    removes_by_prefix,
    stop_is_an_error
};

/// A file system in memory, with one flaw.
struct flawed_store {
    struct reader {
        store_flaw flaw;
        memory_file_system files;
        std::string path;
        detail::memory_reader<> opened = files.open(path);

        std::uint64_t size() const { return opened.size(); }
        std::size_t read(std::uint64_t offset, std::span<std::byte> into) {
            if (flaw == store_flaw::mixes_versions) return files.open(path).read(offset, into);
            return opened.read(flaw == store_flaw::ignores_offset ? 0 : offset, into);
        }
    };

    struct writer {
        store_flaw flaw;
        detail::memory_writer<> created;

        void write(std::span<const const_bytes> pieces) {
            const bool drops = flaw == store_flaw::drops_pieces && pieces.size() > 1024;
            created.write(drops ? pieces.first(1024) : pieces);
        }
        void commit() { created.commit(); }
    };

    reader open(const std::string& path, const std::stop_token& stop) const {
        if (flaw == store_flaw::stop_is_an_error && stop.stop_requested()) {
            throw error(errc::io_error);
        }
        try {
            return {flaw, files, path};
        } catch (const error&) {
            if (flaw == store_flaw::hides_the_path) throw error(errc::not_found);
            throw;
        }
    }

    writer create(std::string path, write_options options) const {
        if (flaw == store_flaw::trims_names && path.ends_with(' ')) path.pop_back();
        if (flaw == store_flaw::cuts_at_nul) path.resize(std::min(path.find('\0'), path.size()));
        if (flaw == store_flaw::shows_early) write_file(files, path, "", options);
        options.overwrite |=
            flaw == store_flaw::always_overwrites || flaw == store_flaw::shows_early;
        return {flaw, files.create(path, options)};
    }

    std::vector<file_info> list(const std::string& directory, const std::stop_token& stop) const {
        auto found = files.list(flaw == store_flaw::lists_by_prefix ? "" : directory, stop);
        std::erase_if(found, [&](const auto& each) { return !each.path.starts_with(directory); });
        if (flaw == store_flaw::lists_backwards) std::ranges::reverse(found);
        return found;
    }

    void remove(const std::string& path) const {
        files.remove(path);
        if (flaw != store_flaw::removes_by_prefix) return;
        for (const file_info& each : files.list("")) {
            if (each.path.starts_with(path)) files.remove(each.path);
        }
    }

    store_flaw flaw;
    memory_file_system files{};
};

enum class copier_flaw {
    declines_everything,
    stays_silent,
    reports_twice,
    miscounts,
    corrupts,
    litters,
    ignores_size,
    ignores_stop,
    always_overwrites,
    removes_first,
    copies_into_directories
};

/// A copier in memory, with one flaw.
struct flawed_copier {
    bool can_copy(const std::string& /*source*/, const std::string& /*destination*/) const {
        return flaw != copier_flaw::declines_everything;
    }

    void copy(copy_batch& batch) const {
        for (std::size_t i = 0; i < batch.requests().size(); ++i) {
            if (flaw != copier_flaw::ignores_stop && batch.options().stop.stop_requested()) return;
            const std::size_t size = copy_one(batch.requests()[i], batch.options().overwrite);
            if (flaw == copier_flaw::stays_silent) continue;
            batch.succeeded(i, flaw == copier_flaw::miscounts ? size + 1 : size);
            if (flaw == copier_flaw::reports_twice) batch.succeeded(i, size);
        }
    }

    std::size_t copy_one(const copy_request& request, bool overwrite) const {
        std::string to = request.destination;
        if (flaw == copier_flaw::removes_first && overwrite) files.remove(to);
        if (flaw == copier_flaw::litters) write_file(files, to + ".part", "", {.overwrite = true});
        if (flaw == copier_flaw::copies_into_directories && !files.list(to).empty()) to += "/copy";
        std::string bytes = read_file(files, request.source);
        if (flaw != copier_flaw::ignores_size) detail::check_declared_size(request, bytes.size());
        if (flaw == copier_flaw::corrupts && bytes.size() > 65'536) bytes.back() ^= 1;
        write_file(files, to, bytes, {overwrite || flaw == copier_flaw::always_overwrites});
        return bytes.size();
    }

    copier_flaw flaw;
    memory_file_system files{};
};

}  // namespace

TEST_CASE("the local file system and copier conform, and the suite tidies up", "[conformance]") {
    const test::local_directory directory;
    write_file(local_file_system{}, directory / "mine", "kept");
    CHECK(check_file_system(local_file_system{}, directory.path()) == nothing_broken);
    CHECK(check_file_copier(local_copier{}, local_file_system{}, directory.path(),
                            directory.path()) == nothing_broken);
    CHECK(directory.entries() == std::set<std::string>{"mine"});
}

TEST_CASE("the memory file system, a mount table and the stream copier conform", "[conformance]") {
    const test::local_directory directory;
    const memory_file_system memory;
    const auto both = mount_table(local_file_system{}).mount("mem://", memory);
    CHECK(check_file_system(memory, "scratch") == nothing_broken);
    CHECK(check_file_system(both, "mem://store") == nothing_broken);
    CHECK(check_file_copier(stream_copier(both), both, "mem://store", directory.path()) ==
          nothing_broken);
    CHECK(check_file_copier(stream_copier(both), both, directory.path(), "mem://store") ==
          nothing_broken);
    CHECK(memory.list("").empty());
}

TEST_CASE("the suite names the promise that a file system breaks", "[conformance]") {
    using enum store_flaw;
    const auto [flaw, promises] = GENERATE(table<store_flaw, std::vector<std::string>>({
        {always_overwrites, {"a file is replaced only if asked", "one of several racing"}},
        {shows_early, {"nothing shows before commit", "a dropped writer leaves nothing"}},
        {drops_pieces, {"write appends every piece"}},
        {ignores_offset, {"read gives the range"}},
        {mixes_versions, {"a reader sees one version"}},
        {hides_the_path, {"a missing file is not found"}},
        {trims_names, {"names are literal"}},
        {cuts_at_nul, {"a name is not cut at a NUL"}},
        {lists_backwards, {"list gives what is under a directory"}},
        {lists_by_prefix, {"list gives what is under a directory"}},
        {removes_by_prefix, {"remove takes one file"}},
        {stop_is_an_error, {"a stopped call"}},
    }));
    const flawed_store store{flaw};
    const auto broken = check_file_system(store, "scratch");
    CAPTURE(broken, promises);
    for (const std::string& each : promises) CHECK(reports(broken, each));
    CHECK_FALSE(reports(broken, "a file reads back"));
    CHECK(store.files.list("").empty());
}

TEST_CASE("the suite names the promise that a copier breaks", "[conformance]") {
    using enum copier_flaw;
    const auto [flaw, line] = GENERATE(table<copier_flaw, std::string>({
        {declines_everything, "a copy has the bytes of its source: it declines"},
        {stays_silent, "a copy has the bytes of its source: a request got no outcome"},
        {reports_twice, "a copy has the bytes of its source: a request got two outcomes"},
        {miscounts, "a copy has the bytes of its source: it reported the wrong size"},
        {corrupts, "a copy has the bytes of its source: 'declared-5242881' has the wrong bytes"},
        {litters, "a missing source fails alone"},
        {ignores_size, "a wrong declared size fails"},
        {ignores_stop, "nothing starts after a stop"},
        {always_overwrites, "a destination is replaced only if asked"},
        {removes_first, "a failure leaves the destination untouched"},
        {copies_into_directories, "a directory is no destination"},
    }));
    const flawed_copier copier{flaw};
    const auto broken = check_file_copier(copier, copier.files, "from", "to");
    CAPTURE(broken, line);
    CHECK(reports(broken, line));
    CHECK_FALSE(reports(broken, "an empty batch"));
    CHECK(copier.files.list("").empty());
}

TEST_CASE("a file system that always throws is reported, not fatal", "[conformance]") {
    const memory_file_system files;
    files.set_fault([](file_step, const std::string&) { throw error(errc::io_error, "no\ndisk"); });
    const auto broken = check_file_system(files, "scratch");
    REQUIRE(broken.size() == detail::conformance::file_system_checks<>::promises.size());
    CHECK(broken[0] == "a file reads back as it was written: tidegate: no disk");
}
