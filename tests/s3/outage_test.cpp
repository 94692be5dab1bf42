// The S3 adapter while its store, its name server or its source of credentials is away.
#include <atomic>
#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include <dlfcn.h>
#include <netdb.h>

#include "s3/on_mock.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

/// How many of the next look-ups of `store.test` fail.
std::atomic<int> name_server_faults = 0;

}  // namespace

/// Takes the place of the C library's in this program, so that no name server is ever asked. It
/// knows numeric addresses, and `store.test` for loopback.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** found) {
    if (name != nullptr && std::string_view(name) == "store.test") {
        if (name_server_faults-- > 0) return EAI_AGAIN;
        name = "127.0.0.1";
    }
    addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
    numeric.ai_flags |= AI_NUMERICHOST;
    const auto real = reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
    return real(name, service, &numeric, found);
}

namespace {

using namespace std::chrono_literals;
using namespace tidegate;
using namespace test;
using detail::s3::retry_schedule;

// Name look-ups

struct with_a_host_name : on_mock {
    with_a_host_name() {
        options.endpoint.replace(options.endpoint.find("127.0.0.1"), 9, "store.test");
        options.max_attempts = s3_options{}.max_attempts;
    }
};

TEST_CASE_METHOD(with_a_host_name, "a failed name look-up is retried", "[s3]") {
    name_server_faults = 1;
    write_file(s3_file_system{options}, "s3://bkt/key", "bytes");
    CHECK(name_server_faults < 0);
    CHECK(stored("bytes"));
}

TEST_CASE_METHOD(with_a_host_name, "an unknown host is named soon, and works once known", "[s3]") {
    const s3_file_system s3{options};
    name_server_faults = 1000;
    CHECK_THROWS_WITH(write_file(s3, "s3://bkt/key", "bytes"),
                      Contains("store.test") && Contains("after 5 attempts"));

    name_server_faults = 0;
    write_file(s3, "s3://bkt/key", "bytes");
    CHECK(read_file(s3, "s3://bkt/key") == "bytes");
}

// How long a request waits

duration all_pauses(long status, bool is_removal, bool store_has_answered) {
    retry_schedule schedule({}, is_removal);
    duration total{};
    for (std::size_t i = 1; i < schedule.most_attempts(store_has_answered); ++i) {
        total += schedule.pause_after(status);
    }
    return total;
}

TEST_CASE("by default a request outlasts 40 s of faults, and 75 s of throttling", "[s3]") {
    CHECK(all_pauses(GENERATE(0L, 500L), false, true) >= 40s);
    CHECK(all_pauses(GENERATE(429L, 503L), false, true) >= 75s);
}

TEST_CASE("a mistyped endpoint, and a removal that no stop can end, fail in seconds", "[s3]") {
    CHECK(all_pauses(0, false, false) <= 1500ms);
    CHECK(all_pauses(503, true, true) <= 7s);
    CHECK(all_pauses(503, true, true) >= 3s);
    CHECK(retry_schedule({.max_attempts = 50}, true).most_attempts(false) == 50);
}

TEST_CASE("a pause is as long as the store asks for, up to max_delay", "[s3]") {
    retry_schedule schedule({}, false);
    CHECK(schedule.pause_after(503, 7s) == 7s);
    CHECK(schedule.pause_after(503, std::chrono::seconds::max()) == 20s);
}

TEST_CASE_METHOD(on_mock, "a store that has answered gets all the default attempts", "[s3]") {
    const route way = GENERATE(either_route());
    options.max_attempts = s3_options{}.max_attempts;
    mock.at_first(11, s3_call::put, error_reply(503, "SlowDown"));

    CHECK(describe(upload(way, "bytes")) == no_failure);
    CHECK(stored("bytes"));
}

TEST_CASE_METHOD(on_mock, "Retry-After puts the next attempt off", "[s3]") {
    options.initial_delay = 0ms;
    options.max_delay = 30ms;
    mock.at_first(1, s3_call::put, {429, "", {{"Retry-After", "3600"}}});

    const auto start = std::chrono::steady_clock::now();
    write_file(s3_file_system{options}, "s3://bkt/key", "bytes");
    CHECK(std::chrono::steady_clock::now() - start >= 30ms);
}

// Credentials

TEST_CASE("credentials serve until they expire while their provider fails", "[s3]") {
    const auto start = std::chrono::system_clock::now();
    int asked = 0;
    bool is_away = false;
    detail::s3::credential_store keys({.credentials_provider = [&] {
        ++asked;
        if (is_away) throw std::runtime_error("throttled");
        return s3_credentials{"id-" + std::to_string(asked), "hush", "", start + asked * 1h};
    }});
    const auto id_after = [&](auto time) { return keys.current(start + time)->access_key_id; };
    REQUIRE(id_after(0s) == "id-1");

    is_away = true;
    CHECK(id_after(56min) == "id-1");
    CHECK(id_after(56min + 1s) == "id-1");
    CHECK(asked == 2);
    SECTION("it is asked again in a few seconds") {
        is_away = false;
        CHECK(id_after(56min + 5s) == "id-3");
    }
    SECTION("not beyond their expiry") { CHECK_THROWS_WITH(id_after(1h), "throttled"); }
    SECTION("nor once the store has called them expired") {
        keys.reject(keys.current(start + 56min));
        CHECK_THROWS_WITH(id_after(56min + 2s), "throttled");
    }
}

TEST_CASE_METHOD(on_mock, "with no valid credentials, a provider's failure is retried", "[s3]") {
    const route way = GENERATE(either_route());
    int asked = 0;
    options.credentials.reset();
    options.credentials_provider = [&] {
        if (++asked < 3) throw std::runtime_error("throttled");
        return s3_credentials{"the-id", "hush-secret"};
    };

    CHECK(describe(upload(way, "bytes")) == no_failure);
    CHECK(stored("bytes"));
}

TEST_CASE_METHOD(on_mock, "a token that expires while a write is in doubt is replaced", "[s3]") {
    int asked = 0;
    options.credentials.reset();
    options.credentials_provider = [&] {
        return s3_credentials{"the-id", "hush-secret", "token-" + std::to_string(++asked)};
    };
    mock.on(s3_call::put, [this](const mock_request& request) {
        const mock_reply reply = mock.answer(request);
        return request.nth == 1 ? mock_reply{504} : reply;
    });
    mock.at_first(1, s3_call::get, error_reply(400, "ExpiredToken"));

    CHECK(describe(upload(route::stream, "bytes")) == no_failure);
    CHECK(mock.seen(s3_call::get).back().header("x-amz-security-token") == "token-2");
}

}  // namespace
