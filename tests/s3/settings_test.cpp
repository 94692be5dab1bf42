// What the S3 adapter works out before any I/O: settings, addresses, signatures and part sizes.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "s3/fixtures.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace tidegate;
using namespace test;
using detail::s3::resolve;

// Signatures and addresses

std::string authorization(detail::s3::signer& signer, const std::string& secret,
                          const std::string& timestamp) {
    const detail::s3::endpoint store({.endpoint = "http://127.0.0.1:9000"});
    return signer.sign("GET", store.locate({"bkt", "a b+c"}), {}, {"id", secret}, timestamp)
        .back()
        .second;
}

TEST_CASE("a request has the known signature, whatever was signed before it", "[s3]") {
    const std::string known =
        "AWS4-HMAC-SHA256 Credential=id/20240101/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
        "Signature=2ecb08495202967eea0f36c5009e9e7ffd21669d926efefbcbb832ac14c16d15";
    const std::string new_year =
        detail::s3::timestamp_of(std::chrono::sys_days(std::chrono::year(2024) / 1 / 1));
    detail::s3::signer signer("us-east-1");

    CHECK(authorization(signer, "weirtestsecret", "20231231T235959Z") != known);
    CHECK(authorization(signer, "weirtestsecret", new_year) == known);
    CHECK(authorization(signer, "another secret", new_year) != known);
    CHECK(authorization(signer, "weirtestsecret", new_year) == known);
}

std::string url_of(const s3_options& options, const std::string& path,
                   const detail::s3::fields& query = {}) {
    return detail::s3::endpoint(options).locate(detail::s3::parse_prefix(path), query).url();
}

TEST_CASE("on Amazon, a bucket goes in the host name if it can", "[s3]") {
    CHECK(url_of({.region = "eu-west-1"}, "s3://bkt/a/b") ==
          "https://bkt.s3.eu-west-1.amazonaws.com/a/b");
    CHECK(url_of({.region = "cn-north-1"}, "s3://bkt/a") ==
          "https://bkt.s3.cn-north-1.amazonaws.com.cn/a");
    CHECK(url_of({.region = "eu-west-1"}, "s3://with.dot/a") ==
          "https://s3.eu-west-1.amazonaws.com/with.dot/a");
    CHECK(url_of({.region = "eu-west-1", .addressing = s3_addressing::path}, "s3://bkt/a") ==
          "https://s3.eu-west-1.amazonaws.com/bkt/a");
}

TEST_CASE("under an endpoint, a bucket goes in the path unless asked otherwise", "[s3]") {
    CHECK(url_of({.endpoint = "http://store.test:9000/"}, "s3://bkt/a") ==
          "http://store.test:9000/bkt/a");
    CHECK(url_of({.endpoint = "https://store.test:443/base"}, "s3://bkt/a") ==
          "https://store.test/base/bkt/a");
    CHECK(url_of({.endpoint = "http://[::1]:9000"}, "s3://bkt") == "http://[::1]:9000/bkt");
    CHECK(url_of({.endpoint = "https://store.test", .addressing = s3_addressing::virtual_hosted},
                 "s3://bkt/a") == "https://bkt.store.test/a");
}

TEST_CASE("keys and queries are encoded in the one form that is signed", "[s3]") {
    CHECK(url_of({.endpoint = "http://store.test"}, "s3://bkt/a b+%=?#/../~é",
                 {{"uploads", ""}, {"prefix", "a/b+"}}) ==
          "http://store.test/bkt/a%20b%2B%25%3D%3F%23/../~%C3%A9?prefix=a%2Fb%2B&uploads=");
}

TEST_CASE("a name that would change the host, or that S3 cannot hold, is refused", "[s3]") {
    const std::string path = GENERATE(as<std::string>{}, "s3://a@b/key", "s3://a:1/key",
                                      "s3://../key", "s3://bkt/" + std::string(1025, 'k'));
    CHECK(code_thrown_by([&] { return url_of({.region = "eu-west-1"}, path); }) ==
          errc::invalid_argument);
}

TEST_CASE("an endpoint with a NUL is refused, and not cut short", "[s3]") {
    const std::string endpoint = std::string("http://store.test") + '\0' + ".example";
    CHECK(code_thrown_by([&] { return url_of({.endpoint = endpoint}, "s3://bkt/a"); }) ==
          errc::invalid_argument);
}

TEST_CASE("parts grow so that a huge object stays within 10,000 of them", "[s3]") {
    constexpr std::uint64_t tebibyte = std::uint64_t{1} << 40U;
    CHECK(detail::s3::part_size_for(100, 1) == part_size);
    CHECK(detail::s3::part_size_for(tebibyte, part_size) * 10'000 >= tebibyte);

    std::uint64_t streamed = 0;
    for (std::size_t i = 0; i < 10'000; ++i) streamed += detail::s3::stream_part_size(i, part_size);
    CHECK(streamed > tebibyte);
}

// Settings

struct with_profiles : clean_environment {
    with_profiles() {
        home.put(".aws/config",
                 "[default]\nregion = default-region\n"
                 "[profile work]\nregion = work-region\nendpoint_url = http://work.test\n"
                 "aws_access_key_id = outranked\naws_secret_access_key = outranked\n"
                 "s3 =\n  addressing_style = virtual\n");
        home.put(".aws/credentials",
                 "[default]\naws_access_key_id = default-id\naws_secret_access_key = hush\n"
                 "[work]\naws_access_key_id = work-id\naws_secret_access_key = hush\n"
                 "aws_session_token = work-token\n");
    }

    void set_keys() {
        set("AWS_ACCESS_KEY_ID", "variable-id");
        set("AWS_SECRET_ACCESS_KEY", "hush");
    }
};

/// The endpoint, the region, the key's id and the session token.
std::string chosen(const s3_options& given = {}) {
    const s3_options found = resolve(given);
    return found.endpoint + '|' + found.region + '|' + found.credentials.value().access_key_id +
           '|' + found.credentials->session_token;
}

TEST_CASE_METHOD(with_profiles, "options outrank variables, which outrank profiles", "[s3]") {
    CHECK(chosen() == "|default-region|default-id|");

    set("AWS_PROFILE", "work");
    CHECK(chosen() == "http://work.test|work-region|work-id|work-token");
    CHECK(resolve({}).addressing == s3_addressing::virtual_hosted);

    set_keys();
    set("AWS_DEFAULT_REGION", "general");
    set("AWS_ENDPOINT_URL", "http://general.test");
    CHECK(chosen() == "http://general.test|general|variable-id|");

    set("AWS_REGION", "specific");
    set("AWS_ENDPOINT_URL_S3", "http://specific.test");
    set("AWS_SESSION_TOKEN", "variable-token");
    CHECK(chosen() == "http://specific.test|specific|variable-id|variable-token");

    CHECK(chosen({"http://given.test", "given", s3_credentials{"given-id", "hush"}}) ==
          "http://given.test|given|given-id|");
}

TEST_CASE_METHOD(with_profiles, "a profile named in the options brings its own keys", "[s3]") {
    set_keys();
    set("AWS_PROFILE", "default");
    CHECK(chosen({.profile = "work"}) == "http://work.test|work-region|work-id|work-token");
}

TEST_CASE_METHOD(with_profiles, "an empty variable counts as unset", "[s3]") {
    for (const char* name : {"AWS_REGION", "AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_CONFIG_FILE"})
        set(name, "");
    CHECK(chosen() == "|default-region|default-id|");
}

TEST_CASE_METHOD(with_profiles, "variables can name other profile files", "[s3]") {
    set("AWS_CONFIG_FILE", home.put("config",
                                    "[default]\nservices = mine\n[services mine]\n"
                                    "s3 =\n  endpoint_url = http://s3.test\n"
                                    "sqs =\n  endpoint_url = http://sqs.test\n"));
    set("AWS_SHARED_CREDENTIALS_FILE",
        home.put("keys", "[default]\naws_access_key_id=other-id\naws_secret_access_key=hush"));
    CHECK(chosen() == "http://s3.test|us-east-1|other-id|");
}

TEST_CASE_METHOD(with_profiles, "another service's settings do not redirect S3", "[s3]") {
    home.put(".aws/config",
             "[default]\ndynamodb =\n  endpoint_url = http://dynamo.test\n  region = theirs\n"
             "region = ours\nsts =\n[profile work]\n  endpoint_url = http://work.test\n"
             "  sqs =\n    endpoint_url = http://sqs.test\n  region = work-region\n");
    CHECK(chosen() == "|ours|default-id|");
    CHECK(chosen({.profile = "work"}) == "http://work.test|work-region|work-id|work-token");

    home.put(".aws/config", "[default]\ns3 =\n  endpoint_url = http://s3.test\n");
    CHECK(chosen() == "http://s3.test|us-east-1|default-id|");
}

TEST_CASE_METHOD(with_profiles, "FIPS and dual-stack settings choose Amazon's host", "[s3]") {
    const auto url = [] { return url_of(resolve({.region = "us-east-2"}), "s3://bkt/a"); };
    home.put(".aws/config", "[default]\nuse_dualstack_endpoint = true\n");
    CHECK(url() == "https://bkt.s3.dualstack.us-east-2.amazonaws.com/a");
    set("AWS_USE_FIPS_ENDPOINT", "True");
    CHECK(url() == "https://bkt.s3-fips.dualstack.us-east-2.amazonaws.com/a");
    set("AWS_USE_DUALSTACK_ENDPOINT", "false");
    CHECK(url() == "https://bkt.s3-fips.us-east-2.amazonaws.com/a");
}

TEST_CASE_METHOD(with_profiles, "a profile file is read however it was saved", "[s3]") {
    const std::string start = GENERATE("", "\xEF\xBB\xBF", "# a comment\n; another\n\n");
    const std::string end = GENERATE("\n", "\r\n", " \t\n  ");
    const std::string token = std::string(2000, 't') + "/+==";
    home.put(".aws/credentials", start + "[default]" + end + "aws_access_key_id=id" + end +
                                     "aws_secret_access_key = hush" + end +
                                     "aws_session_token = " + token + end);

    CHECK(chosen() == "|default-region|id|" + token);
    CHECK(resolve({}).credentials->secret_access_key == "hush");
}

TEST_CASE_METHOD(with_profiles, "the keys of a profile may be in capitals", "[s3]") {
    home.put(".aws/credentials", "[default]\nAWS_ACCESS_KEY_ID=Id\nAWS_SECRET_ACCESS_KEY=hush\n");
    CHECK(chosen() == "|default-region|Id|");
}

TEST_CASE_METHOD(with_profiles, "a profile's CA bundle counts even if all else is set", "[s3]") {
    home.put(".aws/config", "[default]\nca_bundle = /profile.pem\n");
    set_keys();
    CHECK(resolve({"https://given.test", "given"}).ca_file == "/profile.pem");
    set("AWS_CA_BUNDLE", "/variable.pem");
    CHECK(resolve({"https://given.test", "given"}).ca_file == "/variable.pem");
}

TEST_CASE_METHOD(with_profiles, "bad settings are refused by name, with no secret shown", "[s3]") {
    s3_options options;
    const auto refused_for = [&](const std::string& cause) {
        CHECK(code_thrown_by([&] { return s3_file_system{options}; }) == errc::invalid_argument);
        CHECK_THROWS_WITH(s3_file_system{options}, Contains(cause) && !Contains("hush"));
    };
    SECTION("no region and no endpoint") {
        home.put(".aws/config", "");
        refused_for("region or an endpoint");
    }
    SECTION("no credentials") {
        home.put(".aws/credentials", "");
        refused_for("credentials");
    }
    SECTION("half of them") {
        set("AWS_SECRET_ACCESS_KEY", "hush");
        refused_for("access key id");
    }
    SECTION("an unknown profile") {
        set("AWS_PROFILE", "play");
        refused_for("'play'");
    }
    SECTION("a broken line") {
        home.put(".aws/credentials", "[default]\naws_secret_access_key hush\n");
        refused_for("line 2 of '" + home / ".aws/credentials");
    }
    SECTION("an endpoint that is no plain HTTP address") {
        options.endpoint = GENERATE("https://me:hush@store.test", "store.test", "file:///hush");
        refused_for("endpoint");
    }
    SECTION("a region that would change the host") {
        options.region = "store.test/";
        refused_for("region");
    }
    SECTION("a header that would break or change a request") {
        options.object_headers = GENERATE(
            s3_headers{{"a: b", "hush"}}, s3_headers{{"a", "hush\r\nb: c"}},
            s3_headers{{"If-None-Match", "hush"}}, s3_headers{{"a", "hush"}, {"A", "hush"}});
        refused_for("header");
    }
    SECTION("no connections") {
        options.connections = 0;
        refused_for("connections");
    }
}

}  // namespace
