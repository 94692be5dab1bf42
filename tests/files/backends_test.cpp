// What the local and in-memory file systems and the local copier do beyond their concepts.
#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using detail::conformance::sample;
using test::code_thrown_by;
using entry_names = std::set<std::string>;
using naming = detail::temporary_file::naming;

const local_file_system this_disk;

const_bytes bytes_in(const std::string& text) { return std::as_bytes(std::span(text)); }

ssize_t fail_with(int number) {
    errno = number;
    return -1;
}

/// One file, "from", to copy to "to".
struct local_copy {
    explicit local_copy(std::size_t size = 600'000) : contents(sample(size)) {
        write_file(this_disk, from, contents);
    }

    std::exception_ptr run(local_copier::range_copy call = detail::copy_range) {
        options.copiers = {local_copier(std::move(call))};
        // With nothing mounted, a request that was streamed instead would fail.
        return copy_files(inline_executor{}, mount_table(), {{from, to}}, options).get().failure();
    }

    bool arrived() const { return read_file(this_disk, to) == contents; }
    bool left_nothing() const { return directory.entries() == entry_names{"from"}; }

    test::local_directory directory;
    std::string from = directory / "from";
    std::string to = directory / "to";
    std::string contents;
    copy_options options;
};

}  // namespace

TEST_CASE("a temporary file appears at commit, with or without a name till then", "[local]") {
    const naming named = GENERATE(naming::only_if_needed, naming::always);
    const bool sync = GENERATE(false, true);
    const test::local_directory directory;
    const std::string name(255, 'n');
    const auto start = [&](const std::string& path, bool overwrite, const std::string& text) {
        detail::temporary_file file(directory / path, {overwrite, sync}, named);
        file.write_at(1, bytes_in(text).subspan(1));
        file.write_at(0, bytes_in(text).first(1));
        return file;
    };
    {
        auto first = start(name, false, "dropped");
        first = start(name, false, "first");
        CHECK(this_disk.list(directory.path()).empty());
        if (named == naming::always) CHECK(directory.entries().size() == 1);
        first.commit();
        CHECK(code_thrown_by([&] { first.commit(); }) == errc::no_state);
    }
    CHECK(code_thrown_by([&] { start(name, false, "late").commit(); }) == errc::already_exists);
    CHECK(read_file(this_disk, directory / name) == "first");
    start(name, true, "second").commit();
    CHECK(read_file(this_disk, directory / name) == "second");

    start("a/b/c", false, "deep").commit();
    for (const bool overwrite : {false, true}) {
        CHECK_THROWS_WITH(start("a", overwrite, "x").commit(), EndsWith("/a': Is a directory"));
    }
    CHECK(directory.entries() == entry_names{"a", name});
}

TEST_CASE("a process that is killed while it writes leaves no file", "[local]") {
    const test::local_directory directory;
    const auto child = test::in_child_process([&] {
        auto writer = this_disk.create(directory / "file");
        writer.write(std::array{bytes_in("half")});
        std::abort();
    });
    CHECK(child.aborted);
    CHECK(this_disk.list(directory.path()).empty());
    if (detail::open_descriptor(directory.path().c_str(), O_TMPFILE | O_RDWR)) {
        CHECK(directory.entries().empty());
    }
}

TEST_CASE("a gathered write resumes after short writes and signals", "[local]") {
    const std::size_t most = GENERATE(1U, 7U, 5000U);
    const std::string contents = sample(3000);
    std::vector<const_bytes> pieces(300);  // a whole window of empty ones comes first
    for (std::size_t at = 0; at < contents.size(); at += pieces.back().size()) {
        pieces.push_back(bytes_in(contents).subspan(at, pieces.size() % 5));
    }
    std::string written;
    bool interrupt = false;
    const auto write = [&](int /*file*/, const iovec* parts, int count, off_t offset) {
        interrupt = !interrupt;
        if (interrupt) return fail_with(EINTR);
        std::string offered;
        for (const iovec& each : std::span(parts, static_cast<std::size_t>(count))) {
            offered.append(static_cast<const char*>(each.iov_base), each.iov_len);
        }
        written.replace(static_cast<std::size_t>(offset), 0, offered, 0, most);
        return static_cast<ssize_t>(std::min(offered.size(), most));
    };
    CHECK(detail::write_fully(-1, 0, pieces, "file", write) == contents.size());
    CHECK((written == contents));
}

TEST_CASE("a local file whose write failed cannot be committed", "[local]") {
    const test::local_directory directory;
    const auto child = test::in_child_process([&] {
        const rlimit small_files{10, 10};
        setrlimit(RLIMIT_FSIZE, &small_files);
        (void)std::signal(SIGXFSZ, SIG_IGN);
        auto writer = this_disk.create(directory / "file");
        for (const auto& failure : {detail::conformance::failure_of(
                                        [&] { writer.write(std::array{bytes_in(sample(99))}); }),
                                    detail::conformance::failure_of([&] { writer.commit(); })}) {
            (void)std::fputs(describe(failure).c_str(), stderr);
        }
    });
    CHECK_THAT(child.printed,
               Contains("cannot write '" + directory / "file" + "': File too large"));
    CHECK_THAT(child.printed, EndsWith("its writer has failed or committed already"));
    CHECK(directory.entries().empty());
}

TEST_CASE("new files and directories get the permissions that the umask allows", "[local]") {
    local_copy copy;
    copy.to = copy.directory / "new/to";
    const mode_t before = ::umask(027);
    write_file(this_disk, copy.directory / "written", "x");
    detail::temporary_file(copy.directory / "named", {}, naming::always).commit();
    const std::exception_ptr failure = copy.run();
    ::umask(before);
    REQUIRE_FALSE(failure);
    const auto mode_of = [&](const char* name) {
        return static_cast<int>(std::filesystem::status(copy.directory / name).permissions());
    };
    for (const char* name : {"written", "named", "new/to"}) CHECK(mode_of(name) == 0640);
    CHECK(mode_of("new") == 0750);
}

TEST_CASE("a name that cannot be used is refused, and nothing else is touched", "[local]") {
    local_copy copy;
    const std::string with_nul = copy.from + '\0' + "x";
    for (const std::string& path : {with_nul, std::string(), std::string("s3://bucket/key")}) {
        CHECK(code_thrown_by([&] { return this_disk.open(path); }) == errc::invalid_argument);
        CHECK(code_thrown_by([&] { return this_disk.create(path); }) == errc::invalid_argument);
        CHECK(code_thrown_by([&] { return this_disk.list(path); }) == errc::invalid_argument);
        CHECK(code_thrown_by([&] { this_disk.remove(path); }) == errc::invalid_argument);
    }
    for (const std::string& name :
         {std::string(256, 'n'), std::string("new/"), std::string("new/.."), std::string("from/x"),
          detail::make_temporary_name()}) {
        copy.to = copy.directory / name;
        CHECK(code_thrown_by([&] { return this_disk.create(copy.to); }) == errc::invalid_argument);
        CHECK(error_code_of(copy.run()) == errc::invalid_argument);
    }
    CHECK(copy.left_nothing());
}

TEST_CASE("local errors name the path and the cause", "[local]") {
    const local_copy copy;
    const std::string folder = copy.directory.path();
    CHECK_THROWS_WITH(this_disk.open(copy.to),
                      "tidegate: cannot open '" + copy.to + "': No such file or directory");
    CHECK_THROWS_WITH(this_disk.open(folder), EndsWith("open '" + folder + "': Is a directory"));
    CHECK_THROWS_WITH(this_disk.remove(folder),
                      EndsWith("remove '" + folder + "': Is a directory"));
    CHECK_THROWS_WITH(write_file(this_disk, copy.from, "x"),
                      EndsWith(copy.from + "': File exists"));
    CHECK(code_thrown_by([&] { return this_disk.open(copy.from + "/x"); }) == errc::not_found);
}

TEST_CASE("a listing has the user's dot files, but no file that is not committed", "[local]") {
    const test::local_directory directory;
    const detail::temporary_file pending(directory / "pending", {}, naming::always);
    std::vector<file_info> expected;
    for (const char* name : {".git/config", ".tidegate-notes.tmp", ".tmp"}) {
        write_file(this_disk, directory / name, "x");
        expected.push_back({directory / name, 1});
    }
    CHECK(this_disk.list(directory.path()) == expected);
}

TEST_CASE("links are followed to read, and replaced or removed themselves", "[local]") {
    const test::local_directory directory;
    write_file(this_disk, directory / "real/file", "abc");
    std::filesystem::create_symlink("real/file", directory / "link");
    std::filesystem::create_symlink("real", directory / "folder");
    std::filesystem::create_symlink("nowhere", directory / "broken");
    CHECK(this_disk.list(directory.path()) == std::vector<file_info>{{directory / "broken", 0},
                                                                     {directory / "folder/file", 3},
                                                                     {directory / "link", 3},
                                                                     {directory / "real/file", 3}});
    CHECK(code_thrown_by([&] { return this_disk.open(directory / "broken"); }) == errc::not_found);
    CHECK(code_thrown_by([&] { write_file(this_disk, directory / "folder", "x", {true}); }) ==
          errc::invalid_argument);

    write_file(this_disk, directory / "link", "new", {.overwrite = true});
    this_disk.remove(directory / "folder");
    CHECK(read_file(this_disk, directory / "link") == "new");
    CHECK(read_file(this_disk, directory / "real/file") == "abc");

    std::filesystem::create_symlink("..", directory / "real/loop");
    CHECK_THROWS_WITH(this_disk.list(directory.path()), Contains("real/loop': a symbolic link"));
}

TEST_CASE("a FIFO is listed, and is neither waited for nor replaced", "[local]") {
    local_copy copy;
    const std::string fifo = copy.to;
    REQUIRE(::mkfifo(fifo.c_str(), 0600) == 0);
    CHECK(this_disk.list(copy.directory.path()).back() == file_info{fifo, 0});
    copy.options.overwrite = true;
    CHECK_THAT(describe(copy.run()), Contains("create '" + fifo + "': it is a pipe"));
    std::swap(copy.from, copy.to);
    CHECK_THAT(describe(copy.run()), Contains("open '" + fifo + "': it is a pipe"));
    CHECK(std::filesystem::is_fifo(fifo));
}

TEST_CASE("a file that misstates its size is refused, not read as empty", "[local]") {
    CHECK_THROWS_WITH(this_disk.open("/proc/version"), Contains("gives its size as 0"));
}

TEST_CASE("a reader notices a file that is cut or rewritten in place", "[local]") {
    const local_copy copy(1000);
    // Set back, because two writes in one tick of the kernel's clock get the same time.
    std::filesystem::last_write_time(
        copy.from, std::filesystem::last_write_time(copy.from) - std::chrono::hours(1));
    const auto reader = this_disk.open(copy.from);
    std::ofstream(copy.from) << sample(GENERATE(10U, 1000U), 1);
    std::array<std::byte, 100> into{};
    CHECK(code_thrown_by([&] { return reader.read(0, into); }) == errc::source_changed);
}

TEST_CASE("the local copier takes only local pairs", "[local_copier]") {
    CHECK(local_copier::can_copy("a", "/b"));
    CHECK_FALSE(local_copier::can_copy("s3://bucket/a", "b"));
    CHECK_FALSE(local_copier::can_copy("a", "s3://bucket/b"));
}

TEST_CASE("a copy that the kernel declines goes on by reading and writing", "[local_copier]") {
    const int refusal = GENERATE(EXDEV, EINVAL, ENOSYS, EOPNOTSUPP, EPERM, 0);
    const std::size_t accepted = GENERATE(0U, 1001U);
    local_copy copy;
    CHECK_FALSE(copy.run([&](int from, int to, std::uint64_t offset, std::size_t) -> ssize_t {
        if (offset < accepted) return detail::copy_range(from, to, offset, accepted);
        return refusal == 0 ? 0 : fail_with(refusal);
    }));
    CHECK(copy.arrived());
}

TEST_CASE("any refusal before the first byte leads to reading and writing", "[local_copier]") {
    const int refusal = GENERATE(ENOTTY, EBADF, ETXTBSY, EACCES);
    local_copy copy;
    CHECK_FALSE(copy.run([&](int, int, std::uint64_t, std::size_t) { return fail_with(refusal); }));
    CHECK(copy.arrived());
}

TEST_CASE("short and interrupted copies resume, and show as progress", "[local_copier]") {
    local_copy copy(2500);
    std::vector<std::uint64_t> seen;
    copy.options.progress = {inline_executor{},
                             [&](const copy_progress& now) { seen.push_back(now.bytes_done); }};
    int calls = 0;
    CHECK_FALSE(copy.run([&](int from, int to, std::uint64_t offset, std::size_t size) {
        if (++calls % 2 == 1) return fail_with(EINTR);
        return detail::copy_range(from, to, offset, std::min<std::size_t>(size, 1000));
    }));
    CHECK(copy.arrived());
    CHECK(seen == std::vector<std::uint64_t>{1000, 2000, 2500, 2500});
}

TEST_CASE("a source that is cut or grows during its copy is an error", "[local_copier]") {
    const std::size_t new_size = GENERATE(0U, 1000U, 700'000U);
    local_copy copy;
    const auto failure = copy.run([&](int from, int to, std::uint64_t offset, std::size_t size) {
        std::filesystem::resize_file(copy.from, new_size);
        return detail::copy_range(from, to, offset, size);
    });
    CHECK(error_code_of(failure) == errc::source_changed);
    CHECK_THAT(describe(failure), Contains(copy.from));
    CHECK(copy.left_nothing());
}

TEST_CASE("a disk that fills up during a copy leaves nothing under the name", "[local_copier]") {
    local_copy copy;
    const auto failure = copy.run([](int from, int to, std::uint64_t offset, std::size_t) {
        return offset == 0 ? detail::copy_range(from, to, offset, 1000) : fail_with(ENOSPC);
    });
    CHECK(describe(failure) == "tidegate: cannot copy '" + copy.from + "' to '" + copy.to +
                                   "': No space left on device");
    CHECK(copy.left_nothing());
}

TEST_CASE("a file that takes several system calls arrives whole", "[local_copier]") {
    local_copy copy((8U << 20U) + 1);
    CHECK_FALSE(copy.run());
    CHECK(copy.arrived());
}

TEST_CASE("a large copy ends early at a stop, or at a name that is taken", "[local_copier]") {
    local_copy copy;
    constexpr std::size_t size = 20U << 20U;
    std::filesystem::resize_file(copy.from, size);
    std::stop_source stop;
    copy.options.stop = stop.get_token();
    std::size_t asked_for = 0;
    const auto stop_at_once = [&](int, int, std::uint64_t, std::size_t bytes) {
        asked_for += bytes;
        stop.request_stop();
        return static_cast<ssize_t>(bytes);
    };

    write_file(this_disk, copy.to, "taken");
    CHECK(error_code_of(copy.run(stop_at_once)) == errc::already_exists);
    CHECK(asked_for == 0);

    this_disk.remove(copy.to);
    CHECK(error_code_of(copy.run(stop_at_once)) == errc::cancelled);
    CHECK(asked_for == 8U << 20U);
    CHECK(copy.left_nothing());
}

TEST_CASE("local copies run on several threads into the same new directories", "[local_copier]") {
    const local_copy copy(1000);
    std::vector<copy_request> requests;
    requests.reserve(100);
    for (int i = 0; i < 100; ++i) {
        requests.push_back(
            {copy.from, copy.to + '/' + std::to_string(i / 4) + "/in/" + std::to_string(i)});
    }
    thread_pool pool(4);
    copy_files(pool.get_executor(), mount_table(), requests, {.copiers = {local_copier{}}})
        .get()
        .throw_if_failed();
    for (const copy_request& each : requests) {
        CHECK((read_file(this_disk, each.destination) == copy.contents));
    }
}

TEST_CASE("a fault sees each step with its path, through any copy", "[memory]") {
    const memory_file_system files;
    std::vector<std::pair<file_step, std::string>> seen;
    memory_file_system(files).set_fault(
        [&](file_step step, const std::string& path) { seen.emplace_back(step, path); });
    write_file(files, "mem://a//../b", "x");
    CHECK(read_file(files, "mem://a//../b") == "x");
    CHECK(files.list("mem://").size() == 1);
    files.remove("other");
    files.set_fault({});
    files.remove("unseen");
    CHECK(seen == decltype(seen){{file_step::create, "mem://a//../b"},
                                 {file_step::write, "mem://a//../b"},
                                 {file_step::commit, "mem://a//../b"},
                                 {file_step::open, "mem://a//../b"},
                                 {file_step::read, "mem://a//../b"},
                                 {file_step::list, "mem://"},
                                 {file_step::remove, "other"}});
}

TEST_CASE("a step whose fault throws has no effect", "[memory]") {
    const file_step failing =
        GENERATE(file_step::create, file_step::write, file_step::commit, file_step::remove);
    const memory_file_system files;
    write_file(files, "file", "old");
    files.set_fault([&](file_step step, const std::string&) {
        if (step == failing) throw error(errc::io_error);
    });
    CHECK(code_thrown_by([&] {
              if (failing == file_step::remove) files.remove("file");
              write_file(files, "file", "new", {.overwrite = true});
          }) == errc::io_error);
    CHECK(read_file(files, "file") == "old");
}

TEST_CASE("a file in memory whose write failed cannot be committed", "[memory]") {
    const memory_file_system files;
    auto writer = files.create("file");
    files.set_fault([](file_step, const std::string&) { throw error(errc::io_error); });
    CHECK(code_thrown_by([&] { writer.write({}); }) == errc::io_error);
    files.set_fault({});
    CHECK(code_thrown_by([&] { writer.commit(); }) == errc::no_state);
    CHECK(files.list("").empty());
}

TEST_CASE("a blocked fault holds up only its own step, which then sees a stop", "[memory]") {
    const memory_file_system files;
    std::promise<void> entered;
    std::promise<void> released;
    files.set_fault([&](file_step step, const std::string& path) {
        if (step != file_step::commit || path != "slow") return;
        entered.set_value();
        released.get_future().wait();
    });
    std::stop_source stop;
    auto slow = std::async(std::launch::async,
                           [&] { write_file(files, "slow", "x", {.stop = stop.get_token()}); });
    entered.get_future().wait();
    write_file(files, "quick", "x");
    stop.request_stop();
    released.set_value();
    CHECK(code_thrown_by([&] { slow.get(); }) == errc::cancelled);
    CHECK(files.list("") == std::vector<file_info>{{"quick", 1}});
}

TEST_CASE("in memory too, a directory is no name for a file", "[memory]") {
    const memory_file_system files;
    write_file(files, "folder/file", "x");
    for (const char* path : {"folder", "other/", ""}) {
        CHECK(code_thrown_by([&] { write_file(files, path, "x", {true}); }) ==
              errc::invalid_argument);
    }
}
