// The S3 adapter against the faults that a healthy server cannot be made to show.
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <latch>
#include <map>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "s3/fixtures.hpp"
#include "s3/mock_s3.hpp"
#include "s3/on_mock.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using namespace test;

/// Whether a request is for bytes of an object other than its first.
bool is_later_range(const mock_request& request) {
    return !request.http.ranges.empty() && request.http.ranges[0].first > 0;
}

// Retries

TEST_CASE_METHOD(on_mock, "passing faults are retried, and their bodies reach no file", "[s3]") {
    const route way = GENERATE(either_route());
    const mock_reply fault = GENERATE(
        error_reply(503, "SlowDown"), error_reply(500, "InternalError"),
        mock_reply{502, "<html>Bad gateway"}, mock_reply{504}, error_reply(400, "RequestTimeout"));
    CAPTURE(way, fault.status);
    mock.at_first(2, s3_call::put, fault);
    mock.at_first(2, s3_call::get, fault);

    REQUIRE(describe(upload(way, "short")) == no_failure);
    CHECK(count(s3_call::put) == 3);
    REQUIRE(describe(copy(way, {"s3://bkt/key", local / "back"})) == no_failure);
    CHECK(local.holds("back", "short"));
}

TEST_CASE_METHOD(on_mock, "a fault that lasts fails at the limit on attempts", "[s3]") {
    const route way = GENERATE(either_route());
    mock.always(s3_call::get, error_reply(503, "SlowDown"));

    const auto failure = download(way);
    CHECK(error_code_of(failure) == errc::io_error);
    CHECK_THAT(describe(failure), Contains("s3://bkt/key") && Contains("503"));
    CHECK(count(s3_call::get) == 3);
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(on_mock, "a refusal is tried once", "[s3]") {
    const route way = GENERATE(either_route());
    const auto [reply, code] =
        GENERATE(std::pair(error_reply(403, "AccessDenied"), errc::permission_denied),
                 std::pair(error_reply(404, "NoSuchKey"), errc::not_found),
                 std::pair(error_reply(301, "PermanentRedirect"), errc::io_error));
    mock.always(s3_call::get, reply);

    CHECK(error_code_of(download(way)) == code);
    CHECK(count(s3_call::get) == 1);
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(on_mock, "a server that never answers is given up on", "[s3]") {
    options.stall_timeout = std::chrono::milliseconds(1);
    mock.on(s3_call::get, [this](const mock_request& request) {
        mock.stall();
        return mock.answer(request);
    });

    CHECK_THAT(describe(download(route::s3_copier)), Contains("stalled") && Contains("3 attempts"));
}

// Downloads

/// An object a little longer than what either route asks for at once.
struct in_two_ranges : on_mock {
    in_two_ranges() {
        options.part_size = range;
        mock.put("/bkt/key", bytes);
    }

    static constexpr std::size_t range = std::size_t{4} << 20U;
    std::string bytes = contents(range + 1000);
};

TEST_CASE_METHOD(in_two_ranges, "an object replaced between ranges is a changed source", "[s3]") {
    const route way = GENERATE(either_route());
    const bool heeds_if_match = GENERATE(true, false);
    CAPTURE(way, heeds_if_match);
    mock.on(s3_call::get, [&, heeds_if_match](mock_request request) {
        if (is_later_range(request)) mock.put("/bkt/key", contents(bytes.size(), 2));
        if (!heeds_if_match) request.http.headers.erase("If-Match");
        return mock.answer(request);
    });

    CHECK(error_code_of(download(way)) == errc::source_changed);
    CHECK(mock.seen(s3_call::get).back().header("If-Match") == "\"1\"");
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(in_two_ranges, "a server that gets ranges wrong misplaces no byte", "[s3]") {
    const route way = GENERATE(either_route());
    CAPTURE(way);
    const auto spoil = [&](bool first_too, const httplib::Ranges& instead) {
        mock.on(s3_call::get, [=, this](mock_request request) {
            if (first_too || is_later_range(request)) request.http.ranges = instead;
            return mock.answer(request);
        });
    };
    SECTION("it ignores every range") { spoil(true, {}); }
    SECTION("it ignores the later ones") { spoil(false, {}); }
    SECTION("it sends another range of the same length") { spoil(false, {{0, 999}}); }
    SECTION("it sends less than was asked for") { spoil(true, {{0, 9}}); }

    if (const auto failure = download(way)) {
        CHECK_THAT(describe(failure), Contains("s3://bkt/key"));
        CHECK(local.file_count() == 0);
    } else {
        CHECK(local.holds("file", bytes));
    }
}

TEST_CASE_METHOD(in_two_ranges, "a body cut short is fetched again", "[s3]") {
    const route way = GENERATE(either_route());
    const bool in_later_range = GENERATE(false, true);
    CAPTURE(way, in_later_range);
    std::atomic<bool> was_cut = false;
    mock.on(s3_call::get, [&](const mock_request& request) {
        mock_reply reply = mock.answer(request);
        if (request.http.method == "GET" && (!in_later_range || is_later_range(request)) &&
            !was_cut.exchange(true))
            reply.cut_after = reply.body.size() / 2;
        return reply;
    });

    REQUIRE(describe(download(way)) == no_failure);
    CHECK(was_cut);
    CHECK(local.holds("file", bytes));
}

TEST_CASE_METHOD(on_mock, "a retry never joins two versions of an object", "[s3]") {
    const route way = GENERATE(either_route());
    mock.put("/bkt/key", "the old and longer version");
    mock.on(s3_call::get, [&](const mock_request& request) {
        mock_reply reply = mock.answer(request);
        if (request.http.method == "GET" && reply.body.starts_with("the old")) {
            reply.cut_after = 20;
            mock.put("/bkt/key", "new");
        }
        return reply;
    });

    if (const auto failure = download(way)) {
        CHECK(error_code_of(failure) == errc::source_changed);
    } else {
        CHECK(local.holds("file", "new"));
    }
}

TEST_CASE_METHOD(in_two_ranges, "a failed download leaves the old file as it was", "[s3]") {
    const route way = GENERATE(either_route());
    const bool is_cut = GENERATE(false, true);
    local.put("file", "old");
    mock.on(s3_call::get, [&, is_cut](const mock_request& request) {
        mock_reply reply = mock.answer(request);
        if (!is_later_range(request)) return reply;
        reply.cut_after = 1;
        return is_cut ? reply : error_reply(500, "InternalError");
    });

    const auto failure = copy_by(way, s3_file_system{options}, {{"s3://bkt/key", local / "file"}},
                                 {.overwrite = true});
    CHECK(error_code_of(failure) == errc::io_error);
    CHECK(local.holds("file", "old"));
    CHECK(local.file_count() == 1);
}

// Uploads

TEST_CASE_METHOD(on_mock, "every step of a multipart upload is retried", "[s3]") {
    const route way = GENERATE(either_route());
    mock.at_first(1, s3_call::begin, error_reply(503, "SlowDown"));
    mock.at_first(2, s3_call::put_part, error_reply(503, "SlowDown"));
    mock.at_first(1, s3_call::complete, error_reply(200, "InternalError"));

    REQUIRE(describe(upload(way, two_parts())) == no_failure);
    CHECK(stored(two_parts()));
    CHECK(mock.open_uploads() == 0);
}

TEST_CASE_METHOD(on_mock, "a completion that says 200 but not success is a failure", "[s3]") {
    const route way = GENERATE(either_route());
    const std::string body = GENERATE(" \n " + error_reply(200, "InternalError").body,
                                      std::string("   "), std::string("<CompleteMultipartUp"));
    CAPTURE(way, body);
    mock.always(s3_call::complete, {200, body});

    CHECK(error_code_of(upload(way, two_parts())) == errc::io_error);
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(on_mock, "a copy within S3 that says 200 with an error is a failure", "[s3]") {
    mock.put("/bkt/source", "bytes");
    mock.always(s3_call::copy, error_reply(200, "InternalError"));

    const auto failure = copy_by(route::s3_copier, s3_file_system{options},
                                 {{"s3://bkt/source", "s3://bkt/key"}}, {.overwrite = true});
    CHECK_THAT(describe(failure), Contains("InternalError"));
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(on_mock, "a refused part aborts the upload, and stays the cause", "[s3]") {
    const route way = GENERATE(either_route());
    mock.always(s3_call::put_part, error_reply(403, "AccessDenied"));
    mock.at_first(1, s3_call::abort, error_reply(503, "SlowDown"));

    CHECK(error_code_of(upload(way, two_parts())) == errc::permission_denied);
    CHECK(count(s3_call::begin) == 1);
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(on_mock, "a conflict between conditional writes is retried", "[s3]") {
    const route way = GENERATE(either_route());
    mock.at_first(1, s3_call::put, error_reply(409, "ConditionalRequestConflict"));

    CHECK(describe(upload(way, "bytes")) == no_failure);
    CHECK(stored("bytes"));
}

TEST_CASE_METHOD(on_mock, "a retry tells its own lost write from another writer's", "[s3]") {
    const route way = GENERATE(either_route());
    const s3_call call = GENERATE(s3_call::put, s3_call::complete);
    const bool is_ours = GENERATE(true, false);
    CAPTURE(way, call, is_ours);
    mock.on(call, [=, this](const mock_request& request) {
        if (request.nth > 1) return mock.answer(request);
        is_ours ? (void)mock.answer(request) : mock.put("/bkt/key", "theirs");
        return mock_reply{504};
    });
    const std::string bytes = call == s3_call::put ? "ours" : two_parts();

    CHECK(error_code_of(upload(way, bytes)) ==
          (is_ours ? std::error_code() : errc::already_exists));
    CHECK(stored(is_ours ? bytes : "theirs"));
    CHECK(mock.open_uploads() == 0);
}

TEST_CASE_METHOD(on_mock, "an upload that cannot be aborted is named in the failure", "[s3]") {
    const route way = GENERATE(either_route());
    mock.always(s3_call::put_part, error_reply(400, "EntityTooLarge"));
    mock.always(s3_call::abort, error_reply(403, "AccessDenied"));

    CHECK_THAT(describe(upload(way, two_parts())),
               Contains("EntityTooLarge") && Contains("may be left open"));
}

TEST_CASE_METHOD(on_mock, "a copy that keeps going is not ended by a missing source", "[s3]") {
    const auto failure = copy_by(
        route::s3_copier, s3_file_system{options},
        {{local / "missing", "s3://bkt/first"}, {local.put("file", "bytes"), "s3://bkt/key"}},
        {.keep_going = true});
    CHECK(error_code_of(failure) == errc::not_found);
    CHECK(stored("bytes"));
}

// Stopping. A call that missed its stop would wait until the test's time runs out.

TEST_CASE_METHOD(on_mock, "a stop ends a download that has stalled", "[s3]") {
    const route way = GENERATE(either_route());
    const bool within_body = GENERATE(false, true);
    const auto stop_and_stall = [this] {
        stop.request_stop();
        mock.stall();
    };
    mock.put("/bkt/key", "some bytes");
    mock.on(s3_call::get, [=, this](const mock_request& request) {
        if (!within_body) stop_and_stall();
        mock_reply reply = mock.answer(request);
        if (request.http.method == "GET") reply.cut_after = 4;
        reply.before_cut = stop_and_stall;
        return reply;
    });

    CHECK(error_code_of(download(way)) == errc::cancelled);
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(on_mock, "a stop ends a stalled upload, and aborts it", "[s3]") {
    const route way = GENERATE(either_route());
    mock.on(s3_call::put_part, [this](const mock_request& request) {
        stop.request_stop();
        mock.stall();
        return mock.answer(request);
    });

    CHECK(error_code_of(upload(way, two_parts())) == errc::cancelled);
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(on_mock, "a stop that comes as an upload opens does not leave it open", "[s3]") {
    const route way = GENERATE(either_route());
    mock.on(s3_call::begin, [this](const mock_request& request) {
        mock_reply reply = mock.answer(request);
        stop.request_stop();
        return reply;
    });

    CHECK(error_code_of(upload(way, two_parts())) == errc::cancelled);
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(on_mock, "a stop ends the wait between attempts", "[s3]") {
    options.initial_delay = options.max_delay = std::chrono::hours(24);
    options.connections = 2;
    mock.put("/bkt/other", "bytes");
    std::latch refused(1);
    mock.on(s3_call::get, [&](const mock_request& request) {
        if (request.http.path == "/bkt/other") {
            refused.wait();
            return mock.answer(request);
        }
        refused.count_down();
        return error_reply(503, "SlowDown");
    });
    // The other file is not held up by the wait, and its arrival is the cue.
    const progress_observer stop_after_one(inline_executor{}, [this](const copy_progress& now) {
        if (now.files_done == 1) stop.request_stop();
    });

    const auto failure =
        copy_by(route::s3_copier, s3_file_system{options},
                {{"s3://bkt/key", local / "file"}, {"s3://bkt/other", local / "other"}},
                {.stop = stop.get_token(), .progress = stop_after_one});
    CHECK(error_code_of(failure) == errc::cancelled);
    CHECK(count(s3_call::get) == 2);
    CHECK(local.file_count() == 1);
}

// Names and listings

TEST_CASE_METHOD(on_mock, "keys with dots and doubled slashes are sent as they are", "[s3]") {
    const route way = GENERATE(either_route());
    const std::string key = GENERATE("a/../b", "a//b", "/a", "./a", "..");
    CAPTURE(way, key);

    REQUIRE(describe(copy(way, {local.put("up", key), "s3://bkt/" + key})) == no_failure);
    CHECK(mock.object("/bkt/" + key) == key);
    REQUIRE(describe(copy(way, {"s3://bkt/" + key, local / "down"})) == no_failure);
    CHECK(local.holds("down", key));
}

mock_reply page_of(const std::string& key, const std::string& more = "") {
    return {200, "<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>" + key +
                     "</Key><Size>1</Size></Contents>" + more + "</ListBucketResult>"};
}

TEST_CASE_METHOD(on_mock, "a listed key that would leave its folder is refused there", "[s3]") {
    const std::string name = GENERATE("../out", "a//b", "/etc");
    mock.always(s3_call::list, page_of("dir/" + name));

    REQUIRE(s3_file_system{options}.list("s3://bkt/dir") ==
            std::vector<file_info>{{"s3://bkt/dir/" + name, 1}});
    CHECK(code_thrown_by([&] { return join_path(local.path(), name); }) == errc::invalid_argument);
}

TEST_CASE_METHOD(on_mock, "a folder's marker is not listed, even if it has a body", "[s3]") {
    mock.always(s3_call::list, page_of("dir/img/",
                                       "<Contents><Key>dir/</Key><Size>0</Size></Contents>"
                                       "<Contents><Key>dir/img/a</Key><Size>0</Size></Contents>"));

    CHECK(s3_file_system{options}.list("s3://bkt/dir") ==
          std::vector<file_info>{{"s3://bkt/dir/img/a", 0}});
}

/// A prefix that other tools have filled. MinIO refuses such keys, so only the mock can hold them.
struct with_untidy_keys : on_mock {
    with_untidy_keys() {
        std::string page;
        for (const auto& [name, bytes] : objects) {
            mock.put("/old/site/" + name, bytes);
            page += "<Contents><Key>site/" + name + "</Key><Size>" + std::to_string(bytes.size()) +
                    "</Size></Contents>";
        }
        mock.always(s3_call::list, {200, "<ListBucketResult>" + page + "</ListBucketResult>"});
    }

    tree_report copy_site(route way, const std::string& to, copy_options how = {}) const {
        const s3_file_system s3{options};
        if (way == route::s3_copier) how.copiers.emplace_back(s3_copier{s3});
        thread_pool io(1);
        return copy_tree(io.get_executor(), with_local_files(s3), "s3://old/site", to, how).get();
    }

    const std::map<std::string, std::string> objects{
        {"/first", "1"}, {"a/../b", "2"}, {"a//b", "3"}, {"a/b", "4"},
        {"img/", "5"},   {"img/x", "6"},  {"logs", ""},  {"logs/mon", "7"}};
};

TEST_CASE_METHOD(with_untidy_keys, "between buckets every key arrives unchanged", "[s3]") {
    const route way = GENERATE(either_route());
    const bool overwrite = GENERATE(false, true);
    CAPTURE(way, overwrite);

    CHECK(describe(copy_site(way, "s3://new/to", {.overwrite = overwrite}).report.failure()) ==
          no_failure);
    for (const auto& [name, bytes] : objects) {
        CAPTURE(name);
        CHECK(mock.object("/new/to/" + name) ==
              (name == "img/" ? std::nullopt : std::optional(bytes)));
    }
}

TEST_CASE_METHOD(with_untidy_keys, "a download skips markers and names what it leaves", "[s3]") {
    const tree_report done = copy_site(GENERATE(either_route()), local.path());

    std::vector<std::string> left;
    for (std::size_t i = 0; i < done.sources.size(); ++i) {
        if (!done.report.outcomes()[i]) left.push_back(done.sources[i]);
    }
    CHECK(left == std::vector<std::string>{"s3://old/site//first", "s3://old/site/a/../b",
                                           "s3://old/site/a//b"});
    for (const char* name : {"a/b", "img/x", "logs/mon"})
        CHECK(local.holds(name, objects.at(name)));
    CHECK(local.file_count() == 3);
}

TEST_CASE_METHOD(on_mock, "a broken listing is not taken for a short one", "[s3]") {
    mock.always(s3_call::list,
                GENERATE(mock_reply{200, "<html>Please sign in</html>"}, mock_reply{200, ""},
                         mock_reply{200, "<ListBucketResult><Contents><Key>dir/a"},
                         page_of("dir/a", "<IsTruncated>true</IsTruncated>")));

    CHECK(code_thrown_by([&] { return s3_file_system{options}.list("s3://bkt/dir"); }) ==
          errc::io_error);
}

TEST_CASE_METHOD(on_mock, "a path without a bucket or a key sends no request", "[s3]") {
    const std::string path = GENERATE("s3://", "s3://bkt", "s3://bkt/", "s3:///key", "/local");
    CAPTURE(path);
    const s3_file_system s3{options};

    CHECK(code_thrown_by([&] { s3.remove(path); }) == errc::invalid_argument);
    CHECK(code_thrown_by([&] { write_file(s3, path, "x"); }) == errc::invalid_argument);
    CHECK(count(s3_call::remove) + count(s3_call::put) == 0);
}

// Credentials

TEST_CASE_METHOD(on_mock, "a session token is sent and signed", "[s3]") {
    options.credentials->session_token = "hush/token+=";
    write_file(s3_file_system{options}, "s3://bkt/key", "bytes");

    const mock_request sent = mock.seen(s3_call::put).at(0);
    CHECK(sent.header("x-amz-security-token") == "hush/token+=");
    CHECK_THAT(sent.header("Authorization"),
               Contains("Credential=the-id/") && Contains(";x-amz-security-token"));
}

TEST_CASE_METHOD(on_mock, "a provider is asked again only when its credentials run out", "[s3]") {
    int asked = 0;
    options.credentials.reset();
    options.credentials_provider = [&] {
        const auto life = std::chrono::hours(++asked == 1 ? 0 : 24);
        return s3_credentials{"id-" + std::to_string(asked), "hush-secret", "",
                              std::chrono::system_clock::now() + life};
    };
    const s3_file_system s3{options};
    for (int i = 0; i < 4; ++i) s3.remove("s3://bkt/key");

    CHECK(asked == 2);
    CHECK_THAT(mock.seen(s3_call::remove).at(3).header("Authorization"), Contains("=id-2/"));
}

TEST_CASE_METHOD(on_mock, "a token that the server calls expired is replaced", "[s3]") {
    const route way = GENERATE(either_route());
    int asked = 0;
    options.credentials.reset();
    options.credentials_provider = [&] {
        return s3_credentials{"the-id", "hush-secret", "token-" + std::to_string(++asked)};
    };
    mock.at_first(1, s3_call::put, error_reply(400, "ExpiredToken"));

    REQUIRE(describe(upload(way, "bytes")) == no_failure);
    CHECK(mock.seen(s3_call::put).at(1).header("x-amz-security-token") == "token-2");
}

TEST_CASE_METHOD(on_mock, "a provider's failure is the failure of the copy", "[s3]") {
    const route way = GENERATE(either_route());
    options.credentials.reset();
    options.credentials_provider = []() -> s3_credentials {
        throw std::runtime_error("the vault is sealed");
    };

    CHECK_THAT(describe(download(way)), Contains("the vault is sealed"));
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(on_mock, "a server that echoes secrets does not get them into an error", "[s3]") {
    const route way = GENERATE(either_route());
    options.credentials->session_token = "hush-token";
    mock.always(s3_call::put, error_reply(403, "InvalidToken", "hush-token and hush-secret"));

    CHECK_THAT(describe(upload(way, "bytes")), Contains("InvalidToken") && !Contains("hush"));
}

TEST_CASE_METHOD(on_mock, "a line break in a credential does not become a header", "[s3]") {
    options.credentials->session_token = "hush\r\nx-extra: 1";

    CHECK_THROWS_WITH(s3_file_system{options}.remove("s3://bkt/key"), !Contains("hush"));
    CHECK(count(s3_call::remove) == 0);
}

}  // namespace
