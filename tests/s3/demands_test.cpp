// What some stores and buckets demand of a client, and MinIO does not.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "s3/on_mock.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using namespace test;

TEST_CASE_METHOD(on_mock, "a completion's content type is signed, as Ceph demands", "[s3]") {
    REQUIRE(describe(upload(route::s3_copier, two_parts())) == no_failure);
    CHECK_THAT(mock.seen(s3_call::complete).at(0).header("Authorization"),
               Contains("SignedHeaders=content-type;host;if-none-match;"));
}

TEST_CASE_METHOD(on_mock, "a bucket with Object Lock gets the checksums that it demands", "[s3]") {
    const auto locked = [this](const mock_request& request) {
        if (request.http.has_header("Content-MD5")) return mock.answer(request);
        return error_reply(400, "InvalidRequest", "Content-MD5 is required with Object Lock");
    };
    mock.on(s3_call::put, locked);
    mock.on(s3_call::put_part, locked);

    const s3_file_system s3{options};
    write_file(s3, "s3://bkt/first", "abc");
    write_file(s3, "s3://bkt/second", "abc");
    REQUIRE(count(s3_call::put) == 3);
    CHECK(mock.seen(s3_call::put).back().header("Content-MD5") == "kAFQmDzST7DWlj99KOF/cg==");

    CHECK(describe(upload(route::s3_copier, two_parts())) == no_failure);
    CHECK(stored(two_parts()));
}

TEST_CASE_METHOD(on_mock, "object headers go only where an object is created", "[s3]") {
    options.request_headers = {{"X-Amz-Request-Payer", "requester"}};
    options.object_headers = {{"x-amz-server-side-encryption", "aws:kms"}};
    REQUIRE(describe(upload(route::stream, two_parts())) == no_failure);
    write_file(s3_file_system{options}, "s3://bkt/small", "bytes");
    REQUIRE(read_file(s3_file_system{options}, "s3://bkt/small") == "bytes");

    for (const s3_call call :
         {s3_call::put, s3_call::begin, s3_call::put_part, s3_call::complete, s3_call::get}) {
        CAPTURE(call);
        const mock_request sent = mock.seen(call).at(0);
        CHECK(sent.header("x-amz-request-payer") == "requester");
        CHECK(sent.http.has_header("x-amz-server-side-encryption") ==
              (call == s3_call::put || call == s3_call::begin));
    }
}

TEST_CASE_METHOD(on_mock, "requests are dated by the store's clock once it objects", "[s3]") {
    mock.on(s3_call::put, [this](const mock_request& request) {
        if (request.header("x-amz-date").starts_with("20010203T04")) return mock.answer(request);
        mock_reply refusal = error_reply(403, "RequestTimeTooSkewed");
        refusal.headers.emplace("Date", "Sat, 03 Feb 2001 04:05:06 GMT");
        return refusal;
    });

    const s3_file_system s3{options};
    write_file(s3, "s3://bkt/first", "bytes");
    write_file(s3, "s3://bkt/second", "bytes");
    CHECK(count(s3_call::put) == 3);
}

/// A completion that races with another write spoils its upload, as at Amazon.
struct with_spoiled_uploads : on_mock {
    void spoil(std::size_t uploads) {
        mock.on(s3_call::complete, [=, this](const mock_request& request) {
            const bool is_spoiled = std::stoul(request.param("uploadId").substr(5)) <= uploads;
            return is_spoiled ? error_reply(409, "ConditionalRequestConflict")
                              : mock.answer(request);
        });
    }
};

TEST_CASE_METHOD(with_spoiled_uploads, "the copier begins a spoiled upload again", "[s3]") {
    spoil(1);
    std::uint64_t most_reported = 0;
    const progress_observer watch(inline_executor{}, [&](const copy_progress& now) {
        most_reported = std::max(most_reported, now.bytes_done);
    });

    REQUIRE(describe(copy_by(route::s3_copier, s3_file_system{options},
                             {{local.put("file", two_parts()), "s3://bkt/key"}},
                             {.progress = watch})) == no_failure);
    CHECK(stored(two_parts()));
    CHECK(mock.open_uploads() == 0);
    CHECK(most_reported == two_parts().size());
}

TEST_CASE_METHOD(with_spoiled_uploads, "a race that cannot be mended is named", "[s3]") {
    const route way = GENERATE(either_route());
    spoil(100);

    CHECK_THAT(describe(upload(way, two_parts())), Contains("raced with the upload"));
    CHECK(count(s3_call::begin) == (way == route::s3_copier ? 3 : 1));
    CHECK(nothing_stored());
}

TEST_CASE_METHOD(with_spoiled_uploads, "the loser of a race hears that the key exists", "[s3]") {
    const route way = GENERATE(either_route());
    spoil(1);
    mock.put("/bkt/key", "the winner's");

    CHECK(error_code_of(upload(way, two_parts())) == errc::already_exists);
    CHECK(mock.open_uploads() == 0);
}

}  // namespace
