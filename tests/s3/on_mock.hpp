// The fixture of the tests that talk to the mock: one object, one local file, and both routes.
#pragma once

#include <cstddef>
#include <exception>
#include <stop_token>
#include <string>
#include <utility>

#include "s3/fixtures.hpp"
#include "s3/mock_s3.hpp"
#include "support/catch.hpp"

namespace test {

struct on_mock {
    on_mock() {
        options.endpoint = mock.endpoint();
        options.region = "us-east-1";
        options.credentials = {"the-id", "hush-secret"};
        options.max_attempts = 3;
    }

    std::exception_ptr copy(route way, tidegate::copy_request request) const {
        return copy_by(way, tidegate::s3_file_system{options}, {std::move(request)},
                       {.stop = stop.get_token()});
    }
    std::exception_ptr download(route way) const {
        return copy(way, {"s3://bkt/key", local / "file"});
    }
    std::exception_ptr upload(route way, const std::string& bytes) const {
        return copy(way, {local.put("file", bytes), "s3://bkt/key"});
    }

    bool stored(const std::string& bytes) const { return mock.object("/bkt/key") == bytes; }
    bool nothing_stored() const { return !mock.object("/bkt/key") && mock.open_uploads() == 0; }
    std::size_t count(s3_call call) const { return mock.seen(call).size(); }

    clean_environment environment;
    scratch_folder local;
    std::stop_source stop;
    mock_s3 mock;
    tidegate::s3_options options = quick_options();
};

inline auto either_route() { return Catch::Generators::values({route::s3_copier, route::stream}); }

inline const std::string& two_parts() {
    static const std::string bytes = contents(part_size + 1000);
    return bytes;
}

}  // namespace test
