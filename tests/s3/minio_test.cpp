// The S3 adapter against a real server. These tests are hidden unless asked for by tag:
//
//     .scripts/with_minio s3_tests [minio]
//     .scripts/with_minio --tls s3_tests [tls]
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include <curl/curl.h>

#include <tidegate/files/conformance.hpp>

#include "s3/fixtures.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using namespace test;

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

s3_options minio_options() {
    REQUIRE_THAT(variable("AWS_ENDPOINT_URL"), Matches(R"(https?://127\.0\.0\.1:\d+)"));
    return quick_options();
}

/// A name that no other test has used.
std::string fresh_key() {
    static int count = 0;
    return "key-" + std::to_string(++count);
}

std::string in_bucket(const std::string& key) { return "s3://tidegate-test/" + key; }

/// Asks the server itself, through libcurl's signer instead of ours.
bool has_open_upload(const std::string& key) {
    const std::string url =
        variable("AWS_ENDPOINT_URL") + "/tidegate-test?prefix=" + key + "&uploads=";
    const std::string user =
        variable("AWS_ACCESS_KEY_ID") + ':' + variable("AWS_SECRET_ACCESS_KEY");
    const curl_write_callback append = [](char* data, std::size_t, std::size_t size, void* to) {
        static_cast<std::string*>(to)->append(data, size);
        return size;
    };
    std::string body;
    const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
    curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl.get(), CURLOPT_AWS_SIGV4, "aws:amz:us-east-1:s3");
    curl_easy_setopt(curl.get(), CURLOPT_USERPWD, user.c_str());
    curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, append);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
    REQUIRE(curl_easy_perform(curl.get()) == CURLE_OK);
    REQUIRE_THAT(body, Contains("<ListMultipartUploadsResult"));
    return body.find("<Upload>") != std::string::npos;
}

struct on_minio {
    s3_file_system s3{minio_options()};
    scratch_folder local;
    std::string key = fresh_key();
    std::string remote = in_bucket(key);
};

const std::vector<std::string> no_broken_promises;

TEST_CASE_METHOD(on_minio, "the S3 file system conforms", "[.minio]") {
    CHECK(check_file_system(s3, remote) == no_broken_promises);
}

TEST_CASE_METHOD(on_minio, "both copiers conform, to, from and within S3", "[.minio]") {
    const mount_table files = with_local_files(s3);
    const bool streams = GENERATE(false, true);
    CAPTURE(streams);
    const auto copier =
        streams ? any_file_copier(stream_copier(files)) : any_file_copier(s3_copier{s3});

    CHECK(check_file_copier(copier, files, remote + "/a", local / "a") == no_broken_promises);
    CHECK(check_file_copier(copier, files, local / "b", remote + "/b") == no_broken_promises);
    CHECK(check_file_copier(copier, files, remote + "/c", remote + "/d") == no_broken_promises);
}

TEST_CASE_METHOD(on_minio, "sizes around the part size go up, across and down intact", "[.minio]") {
    const route way = GENERATE(route::s3_copier, route::stream);
    const auto size =
        GENERATE(as<std::size_t>{}, 0, 1, part_size - 1, part_size, part_size + 1, 2 * part_size);
    CAPTURE(way, size);
    const std::string bytes = contents(size);
    const std::string twin = remote + "-twin";

    REQUIRE(describe(copy_by(way, s3, {{local.put("up", bytes), remote}})) == no_failure);
    REQUIRE(describe(copy_by(way, s3, {{remote, twin}})) == no_failure);
    REQUIRE(
        describe(copy_by(way, s3, {{twin, local / "unsized"}, {twin, local / "sized", size}})) ==
        no_failure);
    CHECK(local.holds("unsized", bytes));
    CHECK(local.holds("sized", bytes));
    CHECK(local.file_count() == 3);
}

TEST_CASE_METHOD(on_minio, "awkward names are signed, copied and listed as they are", "[.minio]") {
    std::vector<std::string> names{"a b", "end ", "t\tb", "it's", "\"", "b\\s",
                                   "a+b", "%20",  "a=b",  "#",    "$x", "*",
                                   "?",   "[a]",  "é世",  "l\nf", "<&>"};
    names.emplace_back(255, 'n');
    std::ranges::sort(names);
    std::vector<copy_request> up;
    std::vector<copy_request> across;
    std::vector<copy_request> down;
    std::vector<file_info> listed;
    for (const std::string& name : names) {
        up.push_back({local.put("up/" + name, name), remote + "/up/" + name});
        across.push_back({up.back().destination, remote + "/a +/" + name});
        down.push_back({across.back().destination, local / ("down/" + name)});
        listed.push_back({across.back().destination, name.size()});
    }

    for (const auto& requests : {up, across, down})
        REQUIRE(describe(copy_by(route::s3_copier, s3, requests)) == no_failure);
    CHECK(s3.list(remote + "/a +") == listed);
    for (const std::string& name : names) CHECK(local.holds("down/" + name, name));
    CHECK(local.file_count() == 2 * std::ssize(names));
}

TEST_CASE_METHOD(on_minio, "a listing goes on past its first page", "[.minio]") {
    const std::string source = local.put("one", "1");
    std::vector<copy_request> requests;
    std::vector<file_info> expected;
    for (int i = 1000; i <= 2002; ++i) {
        requests.push_back({source, remote + "/a+ " + std::to_string(i)});
        expected.push_back({requests.back().destination, 1});
    }
    requests.push_back({source, remote + "-sibling"});
    REQUIRE(describe(copy_by(route::s3_copier, s3, requests)) == no_failure);

    const std::vector<file_info> found = s3.list(remote);
    CHECK(found.size() == 1003);
    CHECK((found == expected));
}

TEST_CASE_METHOD(on_minio, "an object is replaced only if that was asked for", "[.minio]") {
    const route way = GENERATE(route::s3_copier, route::stream);
    const auto size = GENERATE(as<std::size_t>{}, 10, part_size + 1);
    const bool from_s3 = GENERATE(false, true);
    CAPTURE(way, size, from_s3);
    const std::string bytes = contents(size);
    const std::string source = from_s3 ? remote + "-source" : local / "source";
    write_file(with_local_files(s3), source, bytes);
    write_file(s3, remote, "first");

    const auto failure = copy_by(way, s3, {{source, remote}});
    CHECK(error_code_of(failure) == errc::already_exists);
    CHECK_THAT(describe(failure), Contains(remote));
    CHECK((read_file(s3, remote) == "first"));
    CHECK_FALSE(has_open_upload(key));

    CHECK(describe(copy_by(way, s3, {{source, remote}}, {.overwrite = true})) == no_failure);
    CHECK((read_file(s3, remote) == bytes));
}

TEST_CASE_METHOD(on_minio, "a second create is refused, even with the same bytes", "[.minio]") {
    const std::string bytes = contents(GENERATE(as<std::size_t>{}, 0, 10, part_size + 1));
    write_file(s3, remote, bytes);
    CHECK(code_thrown_by([&] { write_file(s3, remote, bytes); }) == errc::already_exists);
}

TEST_CASE_METHOD(on_minio, "a copy within the store keeps the source's metadata", "[.minio]") {
    const bool overwrite = GENERATE(false, true);
    const std::string bytes = GENERATE("", "some bytes");
    CAPTURE(overwrite, bytes);
    s3_options options = minio_options();
    options.object_headers = some_metadata;
    write_file(s3_file_system{options}, remote, bytes);

    const std::string twin = remote + "-twin";
    REQUIRE(describe(copy_by(route::s3_copier, s3, {{remote, twin}}, {.overwrite = overwrite})) ==
            no_failure);
    CHECK(stored_metadata(twin) == some_metadata);
}

TEST_CASE_METHOD(on_minio, "the store accepts our checksums and extra headers", "[.minio]") {
    const route way = GENERATE(route::s3_copier, route::stream);
    const std::string bytes = contents(GENERATE(as<std::size_t>{}, 0, part_size + 7));
    s3_options options = minio_options();
    options.send_content_md5 = true;
    options.request_headers = {{"X-Amz-Request-Payer", " requester "}, {"x-empty", ""}};

    REQUIRE(describe(copy_by(way, s3_file_system{options}, {{local.put("up", bytes), remote}})) ==
            no_failure);
    CHECK((read_file(s3, remote) == bytes));
}

TEST_CASE_METHOD(on_minio, "a multipart writer that does not finish leaves no upload", "[.minio]") {
    const std::string bytes = contents(2 * part_size + 1);
    const const_bytes piece = std::as_bytes(std::span(bytes));
    std::stop_source stop;
    {
        auto writer = s3.create(remote, {.stop = stop.get_token()});
        writer.write(std::span(&piece, 1));
        REQUIRE(has_open_upload(key));

        SECTION("dropped") {}
        SECTION("stopped") {
            stop.request_stop();
            CHECK(code_thrown_by([&] { writer.commit(); }) == errc::cancelled);
        }
        SECTION("beaten by another writer") {
            write_file(s3, remote, "winner");
            CHECK(code_thrown_by([&] { writer.commit(); }) == errc::already_exists);
            CHECK((read_file(s3, remote) == "winner"));
            s3.remove(remote);
        }
    }
    CHECK_FALSE(has_open_upload(key));
    CHECK(code_thrown_by([&] { return s3.open(remote); }) == errc::not_found);
}

TEST_CASE_METHOD(on_minio, "a copy stopped half way leaves no upload and no object", "[.minio]") {
    const route way = GENERATE(route::s3_copier, route::stream);
    CAPTURE(way);
    s3_options options = minio_options();
    options.connections = 1;
    std::stop_source stop;
    const progress_observer stop_after_a_part(inline_executor{}, [&](const copy_progress& now) {
        if (now.bytes_done > part_size) stop.request_stop();
    });

    const auto failure = copy_by(way, s3_file_system{options},
                                 {{local.put("large", contents(4 * part_size)), remote}},
                                 {.stop = stop.get_token(), .progress = stop_after_a_part});
    CHECK(error_code_of(failure) == errc::cancelled);
    CHECK_FALSE(has_open_upload(key));
    CHECK(code_thrown_by([&] { return s3.open(remote); }) == errc::not_found);
}

TEST_CASE_METHOD(on_minio, "state comes back from S3 whole, or not at all", "[.minio]") {
    const std::string small = "offsets";
    const std::string large = contents(part_size + 7);
    const mount_table files = with_local_files(s3);
    const copy_options natively{.copiers = {s3_copier{s3}}};
    thread_pool io(2);

    const std::vector<state_handle> handles =
        upload_state(io.get_executor(), files,
                     {{local.put("small", small), remote + "/small"},
                      {local.put("large", large), remote + "/large"}},
                     natively)
            .get();
    CHECK(s3.list(remote) == std::vector<file_info>{{remote + "/large", large.size()}});

    const scratch_folder restored;
    std::vector<state_download> downloads{
        {handles.at(0), restored / "db/small"},
        {handles.at(1), restored / "db/large"},
        {file_range{remote + "/large", part_size - 3, 9}, restored / "db/range"}};

    SECTION("every handle is there") {
        download_state(io.get_executor(), files, downloads, natively).get();
        CHECK(restored.holds("db/small", small));
        CHECK(restored.holds("db/large", large));
        CHECK(restored.holds("db/range", large.substr(part_size - 3, 9)));
    }
    SECTION("one is missing") {
        downloads.push_back({whole_file{remote + "/lost", 5}, restored / "db/lost"});
        CHECK_THROWS_WITH(download_state(io.get_executor(), files, downloads, natively).get(),
                          Contains(remote + "/lost"));
        CHECK(std::filesystem::is_empty(restored.path()));
    }
}

TEST_CASE_METHOD(on_minio, "wrong credentials are refused, and not repeated back", "[.minio]") {
    write_file(s3, remote, "private");
    s3_options options = minio_options();
    options.credentials =
        GENERATE(s3_credentials{variable("AWS_ACCESS_KEY_ID"), "hush-secret"},
                 s3_credentials{"nobody", "hush-secret"},
                 s3_credentials{variable("AWS_ACCESS_KEY_ID"), "hush-secret", "hush-token"});
    const route way = GENERATE(route::s3_copier, route::stream);

    const auto failure = copy_by(way, s3_file_system{options}, {{remote, local / "file"}});
    CHECK(error_code_of(failure) == errc::permission_denied);
    CHECK_THAT(describe(failure), Contains(remote) && !Contains("hush"));
    CHECK(local.file_count() == 0);
}

TEST_CASE_METHOD(on_minio, "a missing bucket is not taken for an empty one", "[.minio]") {
    CHECK_THROWS_WITH(s3.list("s3://no-such-bucket/a"), Contains("NoSuchBucket"));
    CHECK_THROWS_WITH(write_file(s3, "s3://no-such-bucket/a", "x"), Contains("NoSuchBucket"));
    CHECK(code_thrown_by([&] { return s3.open("s3://no-such-bucket/a"); }) ==
          errc::invalid_argument);
}

TEST_CASE_METHOD(on_minio, "TLS works with a trusted certificate, and only then", "[.tls]") {
    const std::string bytes = contents(part_size + 1);
    REQUIRE(describe(copy_by(route::s3_copier, s3, {{local.put("up", bytes), remote}})) ==
            no_failure);

    s3_options options = minio_options();
    options.endpoint = variable("AWS_ENDPOINT_URL");
    options.region = variable("AWS_REGION");
    options.credentials = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")};
    const std::string authority = variable("AWS_CA_BUNDLE");
    const clean_environment without_the_bundle;
    const auto download = [&] {
        return describe(
            copy_by(route::s3_copier, s3_file_system{options}, {{remote, local / "down"}}));
    };

    SECTION("an unknown certificate is refused") {
        CHECK_THAT(download(), Contains("certificate"));
        CHECK(local.file_count() == 1);
    }
    SECTION("ca_file makes it known") {
        options.ca_file = authority;
        REQUIRE(download() == no_failure);
        CHECK(local.holds("down", bytes));
    }
    SECTION("verify_tls turns the check off") {
        options.verify_tls = false;
        REQUIRE(download() == no_failure);
        CHECK(local.holds("down", bytes));
    }
}

}  // namespace
