// copy_files and state handles: routing, batches, failures, stops and progress.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files.hpp>

#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace {

using tidegate::copy_request;
using tidegate::errc;
using tidegate::error_code_of;
using tidegate::file_step;

/// Accepts the sources that start with `prefix`, and does what the test says.
struct scripted_copier {
    [[nodiscard]] bool can_copy(const std::string& source, const std::string& /*to*/) const {
        return source.starts_with(prefix);
    }
    void copy(tidegate::copy_batch& batch) const { script(batch); }
    [[nodiscard]] tidegate::batch_limits limits() const { return most; }

    std::string prefix;
    std::function<void(tidegate::copy_batch&)> script;
    tidegate::batch_limits most{};
};

struct copy_rig {
    copy_rig() {
        for (const std::string name : {"a", "bb", "ccc"})
            tidegate::write_file(files, "in/" + name, name);
    }

    template <class T>
    T finish(tidegate::future<T> pending) {
        io.poll();
        REQUIRE(pending.is_ready());
        return std::move(pending).get();
    }

    tidegate::copy_report copy(std::vector<copy_request> requests,
                               tidegate::copy_options options = {}) {
        return finish(tidegate::copy_files(io.get_executor(), files, std::move(requests),
                                           std::move(options)));
    }

    /// Claims success, and notes the size of each batch.
    scripted_copier counting(std::string prefix, tidegate::batch_limits most = {}) {
        return {std::move(prefix),
                [this](tidegate::copy_batch& batch) {
                    batches.push_back(batch.requests().size());
                    for (std::size_t i = 0; i < batch.requests().size(); ++i)
                        batch.succeeded(i, 77);
                },
                most};
    }

    void fail_at(file_step step, const std::string& path) const {
        files.set_fault([=](file_step now, const std::string& on) {
            if (now == step && on == path) throw tidegate::error(errc::io_error, path);
        });
    }

    const std::vector<copy_request> three{
        {"in/a", "out/a", 1}, {"in/bb", "out/bb", 2}, {"in/ccc", "out/ccc", 3}};
    test::unread_failures unread;
    tidegate::memory_file_system files;
    tidegate::manual_executor io;
    std::vector<std::size_t> batches;
};

std::vector<std::error_code> outcome_codes(const tidegate::copy_report& report) {
    std::vector<std::error_code> codes;
    for (const auto& outcome : report.outcomes()) codes.push_back(error_code_of(outcome.failure()));
    return codes;
}

using code_list = std::vector<std::error_code>;

tidegate::inline_bytes inline_text(std::string_view text) {
    const auto bytes = std::as_bytes(std::span(text));
    return {{bytes.begin(), bytes.end()}};
}

}  // namespace

TEST_CASE_METHOD(copy_rig, "a request goes to the first copier that accepts it, or is streamed") {
    const auto never = [](tidegate::copy_batch&) { throw std::logic_error("asked second"); };
    const auto report =
        copy(three, {.copiers = {counting("in/b"), scripted_copier{"in/bb", never}}});
    REQUIRE_FALSE(report.failure());
    CHECK(report.outcomes()[0].value() == 1);
    CHECK(report.outcomes()[1].value() == 77);
    CHECK(files.list("out") == std::vector<tidegate::file_info>{{"out/a", 1}, {"out/ccc", 3}});
}

TEST_CASE_METHOD(copy_rig, "a batch closes once it reaches either limit") {
    std::vector<copy_request> many;
    many.reserve(250);
    for (int i = 0; i < 250; ++i) many.push_back({"x", std::to_string(i), 10});
    const scripted_copier copier = counting("", {.files = 100, .bytes = 1U << 30U});
    copy({}, {.copiers = {copier}}).throw_if_failed();
    CHECK(batches.empty());
    copy(many, {.copiers = {copier}}).throw_if_failed();
    CHECK(std::exchange(batches, {}) == std::vector<std::size_t>{100, 100, 50});
    copy(many, {.copiers = {copier}, .limits = {.bytes = 900}}).throw_if_failed();
    CHECK(std::exchange(batches, {}) == std::vector<std::size_t>{90, 90, 70});
    many.front().size = std::uint64_t{2} << 30U;
    copy(many, {.copiers = {copier}}).throw_if_failed();
    CHECK(batches == std::vector<std::size_t>{1, 100, 100, 49});
}

TEST_CASE_METHOD(copy_rig, "requests that collide are refused before any I/O") {
    const copy_request second =
        GENERATE(copy_request{"in/bb", "./out//x/../a"}, copy_request{"in/bb", "in/./bb"},
                 copy_request{"out/a", "out/b"}, copy_request{"in/bb", "out/"});
    files.set_fault([](file_step, const std::string&) { FAIL_CHECK("there was I/O"); });
    const auto report = copy({three[0], second});
    CHECK(outcome_codes(report) == code_list{errc::cancelled, errc::invalid_argument});
    CHECK(error_code_of(report.failure()) == errc::invalid_argument);
}

TEST_CASE("a name from outside cannot lead out of its directory") {
    CHECK(tidegate::join_path("s3://b/p/", "x/..y") == "s3://b/p/x/..y");
    for (const char* name : {"", "/etc", "a//b", "a/", "../a", "a/.."}) {
        CAPTURE(name);
        CHECK(test::code_thrown_by([&] { return tidegate::join_path("d", name); }) ==
              errc::invalid_argument);
    }
}

TEST_CASE_METHOD(copy_rig, "the first failure stops the rest, and is the reported cause") {
    fail_at(file_step::commit, "out/bb");
    const auto report = copy(three);
    CHECK(outcome_codes(report) == code_list{{}, errc::io_error, errc::cancelled});
    CHECK(report.failure() == report.outcomes()[1].failure());
    CHECK(files.list("out").size() == 1);
}

TEST_CASE_METHOD(copy_rig, "a cancellation does not hide a real failure that follows it") {
    const scripted_copier copier{
        "", [](tidegate::copy_batch& batch) {
            batch.failed(0, std::make_exception_ptr(tidegate::error(errc::cancelled)));
            batch.failed(2, std::make_exception_ptr(tidegate::error(errc::not_found)));
        }};
    CHECK(error_code_of(copy(three, {.copiers = {copier}}).failure()) == errc::not_found);
}

TEST_CASE_METHOD(copy_rig, "a copier that says nothing, or throws, has not succeeded") {
    const scripted_copier silent{"", [](tidegate::copy_batch& batch) { batch.succeeded(0, 1); }};
    CHECK(outcome_codes(copy(three, {.copiers = {silent}})) ==
          code_list{{}, errc::io_error, errc::cancelled});
    const scripted_copier thrower{
        "", [](tidegate::copy_batch&) { throw tidegate::error(errc::closed); }};
    CHECK(error_code_of(copy(three, {.copiers = {thrower}}).failure()) == errc::closed);
}

TEST_CASE_METHOD(copy_rig, "a failure that a user's code returns counts as one that it throws") {
    const auto refusal = [](auto&&...) {
        return tidegate::result<void>(std::make_exception_ptr(std::runtime_error("returned")));
    };
    struct returning_copier {
        static bool can_copy(const std::string& /*from*/, const std::string& /*to*/) {
            return true;
        }
        std::function<tidegate::result<void>(tidegate::copy_batch&)> copy;
    };
    struct returning_files : tidegate::memory_file_system {
        std::function<tidegate::result<void>(const std::string&)> remove;
    };
    CHECK_THROWS_WITH(copy(three, {.copiers = {returning_copier{refusal}}}).throw_if_failed(),
                      "returned");
    CHECK_THROWS_WITH(tidegate::any_file_system(returning_files{{}, refusal}).remove("a"),
                      "returned");
    files.set_fault(refusal);
    CHECK_THROWS_WITH(copy(three).throw_if_failed(), "returned");
}

TEST_CASE_METHOD(copy_rig, "a stop in the middle of a file leaves it out") {
    std::stop_source stop;
    files.set_fault([&](file_step step, const std::string& path) {
        if (step == file_step::write && path == "out/bb") stop.request_stop();
    });
    const auto report = copy(three, {.stop = stop.get_token()});
    CHECK(outcome_codes(report) == code_list{{}, errc::cancelled, errc::cancelled});
    CHECK(error_code_of(report.failure()) == errc::cancelled);
    CHECK(files.list("out").size() == 1);
}

TEST_CASE_METHOD(copy_rig,
                 "a closed executor fails the copy, and an unread report reaches the hook") {
    io.close();
    CHECK(error_code_of(copy(three).failure()) == errc::executor_closed);
    CHECK(unread.texts().empty());
    (void)copy(three);
    CHECK(unread.texts().size() == 1);
}

TEST_CASE("progress arrives on its executor, and is complete before the future is ready") {
    const tidegate::memory_file_system files;
    std::vector<copy_request> requests;
    for (int i = 0; i < 200; ++i) {
        tidegate::write_file(files, "in/" + std::to_string(i), "12345");
        requests.push_back({"in/" + std::to_string(i), "out/" + std::to_string(i), 5});
    }
    tidegate::mailbox main;
    const tidegate::thread_pool io{3};
    tidegate::confined<tidegate::copy_progress> last;
    main.run_until(tidegate::copy_files(
                       io.get_executor(), files, requests,
                       {.progress = {main.get_executor(), [&](auto now) { *last = now; }}}))
        .throw_if_failed();
    CHECK(last->files_done == 200);
    CHECK(last->bytes_done == 1000);
    CHECK(last->bytes_total == 1000);
    CHECK(files.list("out").size() == 200);
}

TEST_CASE("a mount table sends a path to its longest prefix, or says that none fits") {
    const tidegate::memory_file_system all;
    const tidegate::memory_file_system one;
    tidegate::mount_table table;
    table.mount("mem://", all).mount("mem://one/", one);
    tidegate::write_file(table, "mem://one/a", "1");
    tidegate::write_file(table, "mem://two/a", "2");
    CHECK(tidegate::read_file(one, "mem://one/a") == "1");
    CHECK(tidegate::read_file(all, "mem://two/a") == "2");
    CHECK(table.list("mem://one").size() == 1);
    CHECK_THROWS_WITH(table.open("s3://b/k"), Contains("no file system is mounted for 's3://b/k'"));
}

TEST_CASE_METHOD(copy_rig,
                 "whole files are downloaded in a batch, and other handles are streamed") {
    finish(tidegate::download_state(io.get_executor(), files,
                                    {{tidegate::whole_file{"in/a", 1}, "out/1"},
                                     {tidegate::file_range{"in/ccc", 1, 2}, "out/2"},
                                     {inline_text("text"), "out/3"},
                                     {tidegate::whole_file{"in/bb", 2}, "out/4"}},
                                    {.copiers = {counting("")}}));
    CHECK(batches == std::vector<std::size_t>{2});
    CHECK(tidegate::read_file(files, "out/2") == "cc");
    CHECK(tidegate::read_file(files, "out/3") == "text");
}

TEST_CASE("a failed download leaves only what was there, and reports its first cause") {
    const test::local_directory scratch;
    const std::string& root = scratch.path();
    const tidegate::local_file_system disk;
    tidegate::write_file(disk, root + "/old", "kept");
    const std::vector<std::pair<tidegate::state_download, errc>> faults{
        {{tidegate::file_range{root + "/old", 2, 3}, root + "/x/z"}, errc::source_changed},
        {{tidegate::whole_file{root + "/none", 1}, root + "/x/z"}, errc::not_found},
        {{inline_text("new"), root + "/old"}, errc::already_exists}};
    const auto [last, cause] = faults[GENERATE(0U, 1U, 2U)];
    const tidegate::thread_pool io{1};
    auto done = tidegate::download_state(io.get_executor(), disk,
                                         {{inline_text("1"), root + "/x/y/1"}, last});
    CHECK(test::code_of(test::take(done)) == cause);
    CHECK(tidegate::read_file(disk, root + "/old") == "kept");
    CHECK(scratch.entries().size() == 1);
}

TEST_CASE_METHOD(copy_rig, "an upload keeps small state inline, and a failed one is taken back") {
    const auto upload = [&] {
        return finish(tidegate::upload_state(
            io.get_executor(), files, {{"in/a", "up/a"}, {"in/bb", "up/bb"}, {"in/ccc", "up/ccc"}},
            {}, 2));
    };
    fail_at(file_step::write, "up/ccc");
    CHECK(test::code_thrown_by(upload) == errc::io_error);
    CHECK(files.list("up").empty());
    files.set_fault(nullptr);
    CHECK((upload() == std::vector<tidegate::state_handle>{inline_text("a"),
                                                           tidegate::whole_file{"up/bb", 2},
                                                           tidegate::whole_file{"up/ccc", 3}}));
    CHECK(files.list("up").size() == 2);
    CHECK(unread.texts().empty());
}
