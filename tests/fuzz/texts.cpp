// The targets for text: what servers and programs answer, and what users write. None has a socket.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <tidegate/adapters/kafka/detail/formats.hpp>
#include <tidegate/adapters/redis/detail/address.hpp>
#include <tidegate/adapters/redis/detail/hash_walk.hpp>
#include <tidegate/adapters/redis/detail/stored_text.hpp>
#include <tidegate/adapters/s3/detail/settings.hpp>
#include <tidegate/adapters/s3/detail/source_object.hpp>
#include <tidegate/adapters/s3/detail/xml.hpp>
#include <tidegate/adapters/s5cmd/detail/error_codes.hpp>
#include <tidegate/adapters/s5cmd/detail/replies.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/testing/for_each_seed.hpp>

#include "fuzz/memory_file.hpp"
#include "fuzz/target.hpp"

namespace fuzz {
namespace {

using tidegate::errc;
namespace redis = tidegate::detail::redis;
namespace s3 = tidegate::detail::s3;
namespace s5cmd = tidegate::detail::s5cmd;

bool has_control_byte(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char each) { return each < ' '; });
}

// Redis

void read_redis_address(std::string_view input) {
    const redis::address server(input);
    round_trip([&] {
        const redis::address again(server.shown);
        return !again.password && again.host == server.host && again.port == server.port &&
               again.database == server.database;
    });
}

/// The name of a seal, and a stamped value.
void read_redis_values(std::string_view input) {
    const inputs parts = split(input, 2);
    if (const auto seal = redis::seal_named(parts[0])) {
        round_trip([&] { return redis::seal_name(seal->first, seal->second) == parts[0]; });
    }
    if (const auto value = redis::without_stamp(parts[1])) {
        require(value->size() < parts[1].size() && parts[1].ends_with(*value),
                "a value must follow its stamp");
    }
}

void read_redis_cursor(std::string_view input) {
    const std::string text = redis::hash_cursor::from_text(input).text();
    round_trip([&] { return redis::hash_cursor::from_text(text).text() == text; });
}

// S3

/// An endpoint and a path.
void read_s3_address(std::string_view input) {
    const inputs parts = split(input, 2);
    tidegate::s3_options options;
    options.endpoint = parts[0];
    options.region = "eu-west-1";
    const s3::endpoint store(options);
    const s3::object_name name = s3::parse_object(parts[1]);
    const std::string url = store.locate(name).url();
    require(!has_control_byte(url) && url.find_first_of(" ?#") == std::string::npos,
            "a URL must be fit for a request line, and end with its path");
    require(parts[0].find('\0') == std::string::npos, "no part of an endpoint may be dropped");
    round_trip([&] {
        return name.path() == parts[1] && s3::decode_key(s3::encode_path(name.key)) == name.key;
    });
}

void read_s3_document(std::string_view input) {
    pugi::xml_document document;
    if (!document.load_buffer(input.data(), input.size(),
                              pugi::parse_default | pugi::parse_ws_pcdata_single))
        return;
    std::map<std::string, std::string> no_headers;
    const s3::response answer{&no_headers, 301, document.document_element()};
    (void)s3::is_worth_retrying(answer);
    (void)s3::code_of(answer);
    const std::string shown = s3::fit_to_show(s3::explain(answer), {"id", "se/cret", "token"});
    require(!has_control_byte(shown) && shown.find("se/cret") == std::string::npos,
            "a message must be one line, with no secret");

    std::vector<tidegate::file_info> files;
    (void)s3::read_page(answer.document, {"bucket", "dir/"}, files);
    for (const tidegate::file_info& file : files) {
        require(file.path.starts_with("s3://bucket/dir/"), "a listing must keep to its directory");
    }
}

inputs s3_document_seeds() {
    return {
        "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
        "<NextContinuationToken>t</NextContinuationToken><Contents><Key>dir/a+%C3%A9</Key>"
        "<Size>12</Size></Contents></ListBucketResult>",
        "<Error><Code>SlowDown</Code><Message>se/cret&#10;</Message><Endpoint>e?q</Endpoint></"
        "Error>"};
}

/// For each of two ranges a Content-Range, which makes the status 206, a Content-Length and an
/// ETag.
void read_s3_headers(std::string_view input) {
    const inputs parts = split(input, 6);
    s3::source_object object({"bucket", "key"});
    for (std::size_t range = 0; range < 2 && 100 * range < object.size().value_or(1); ++range) {
        std::map<std::string, std::string> headers{{"content-range", parts[3 * range]},
                                                   {"content-length", parts[3 * range + 1]},
                                                   {"etag", parts[3 * range + 2]}};
        const s3::response answer{&headers, parts[3 * range].empty() ? 200 : 206};
        const std::uint64_t due = object.fetch(100 * range, 100, {}).on_headers(answer);
        require(due == std::min<std::uint64_t>(100, *object.size() - 100 * range),
                "a range must be as long as was asked for, or end with the object");
    }
}

/// The name of a profile, a `config` file and a `credentials` file.
void read_s3_profile(std::string_view input) {
    const inputs parts = split(input, 3);
    const memory_file config(parts[1]);
    const memory_file keys(parts[2]);
    ::setenv("AWS_CONFIG_FILE", config.path().c_str(), 1);
    ::setenv("AWS_SHARED_CREDENTIALS_FILE", keys.path().c_str(), 1);
    const s3::ini_section profile = s3::read_profile(parts[0]);
    s3::ini_sections first = s3::read_ini(keys.path());
    require(std::ranges::includes(profile, first[parts[0].empty() ? "default" : parts[0]]),
            "the credentials file must outrank the config file");

    tidegate::s3_options options{.profile = parts[0]};
    s3::fill_from_profile(options, {});
    const auto found = options.credentials.value_or(tidegate::s3_credentials{});
    for (const std::string& each : {options.endpoint, options.region, found.secret_access_key}) {
        require(input.find(each) != std::string_view::npos,
                "a setting must be in one of the files");
    }
}

inputs s3_profile_seeds() {
    const std::string config =
        "[default]\nRegion = r ; note\n[profile p]\nservices = s\nrole_arn = a\n"
        "[services s]\ns3 =\n  endpoint_url = u\n  addressing_style = path\n";
    const std::string keys = "[default]\r\naws_access_key_id=i\r\naws_secret_access_key=k\r\n";
    return {join({"", config, keys}), join({"p", config, "[p]\nregion = q"})};
}

// s5cmd

void read_s5cmd_output(std::string_view input) {
    const std::vector commands{s5cmd::copy_command("a", "s3://b/x y", false),
                               s5cmd::head_command("s3://b/z")};
    s5cmd::replies answers(commands);
    std::istringstream printed{std::string(input)};
    answers.read(printed);
    for (const s5cmd::command& each : commands) {
        const auto& reply = answers.to(each.subject);
        if (reply && reply->error) (void)s5cmd::code_for_message(*reply->error);
        if (!reply || reply->size == 0) continue;
        require(input.find(std::to_string(reply->size)) != std::string_view::npos,
                "a size must be a number that was printed");
    }
}

inputs s5cmd_seeds() {
    return {R"({"success":true,"destination":"s3://b/x y","object":{"size":120}})"
            "\n"
            R"({"key":"s3://b/z","size":5})",
            R"({"command":"cp a s3://b/x y","error":"NoSuchKey: no status code: 403, id"})",
            R"({"job":"cp a s3://b/x y","error":"object already exists"})"};
}

// The seeded scheduler

void read_seeds(std::string_view input) {
    const auto seeds = tidegate::detail::parse_seeds(input);
    require(seeds.first <= seeds.last && input.ends_with(std::to_string(seeds.last)) &&
                input.find_first_not_of("0123456789-") == std::string_view::npos,
            "the seeds must be those that were named");
}

// Kafka

/// A marker, a sink's note, a position, or a value of a repartition topic, by its first byte.
void read_kafka_format(std::string_view input) {
    namespace kafka = tidegate::detail::kafka;
    if (const auto marker = kafka::marker<>::parse(input)) {
        round_trip([&] {
            return kafka::marker<>::parse(marker->text()).value_or(kafka::marker<>{}).sinks ==
                   marker->sinks;
        });
    } else if (input.starts_with('k')) {
        const std::string text = kafka::sink_note<>::parse(input).text();
        round_trip([&] { return kafka::sink_note<>::parse(text).text() == text; });
    } else if (input.starts_with('T')) {
        const auto position = kafka::split_position<>::parse(input);
        const std::string bytes = position.bytes();
        round_trip([&] { return kafka::split_position<>::parse(bytes).bytes() == bytes; });
        if (position.senders.inputs.empty()) return;
        (void)tidegate::watermark_valve(position.senders).on_watermark(0, 1);
    } else {
        (void)kafka::repartitioned<>::parse(input, "a topic");
    }
}

inputs kafka_seeds() {
    return {golden("kafka/golden/marker"), golden("kafka/golden/note"),
            golden("kafka/golden/position"), golden("kafka/golden/record"),
            golden("kafka/golden/progress")};
}

}  // namespace

std::vector<target> text_targets() {
    constexpr auto bad_argument = with_code<errc::invalid_argument>;
    return {
        {"kafka", read_kafka_format, kafka_seeds,
         with_code<errc::damaged, errc::newer_format, errc::incompatible, errc::invalid_argument>},
        {"redis_address", read_redis_address,
         [] {
             return inputs{"redis://me:p%40ss@host:6380/2", "redis://[::1]"};
         },
         bad_argument},
        {"redis_values", read_redis_values,
         [] {
             return inputs{join({redis::seal_name(7, 12), tidegate::encode(300U) + "value"})};
         },
         of_type<>},
        {"redis_cursor", read_redis_cursor, [] { return inputs{"1024:16"}; }, bad_argument},
        {"s3_address", read_s3_address,
         [] {
             return inputs{"https://host:9000/base/<P>s3://bucket/a b+\xC3\xA9", "<P>s3://b.c/k"};
         },
         bad_argument},
        {"s3_document", read_s3_document, s3_document_seeds, with_code<errc::io_error>},
        {"s3_headers", read_s3_headers,
         [] {
             return inputs{"bytes 0-99/150<P><P>e<P>bytes 100-149/150<P><P>e", "<P>42<P>e"};
         },
         with_code<errc::io_error, errc::source_changed>},
        {"s3_profile", read_s3_profile, s3_profile_seeds, bad_argument},
        {"s5cmd_output", read_s5cmd_output, s5cmd_seeds, of_type<>},
        {"seeds", read_seeds,
         [] {
             return inputs{"17", "0-18446744073709551615"};
         },
         bad_argument},
    };
}

}  // namespace fuzz

/// Takes the place of libcurl's, so that a `response` needs no transfer: its handle is a map.
extern "C" CURLHcode curl_easy_header(CURL* easy, const char* name, std::size_t /*index*/,
                                      unsigned /*origin*/, int /*request*/, curl_header** hout) {
    static curl_header found;
    found.value = (*static_cast<std::map<std::string, std::string>*>(easy))[name].data();
    *hout = &found;
    return CURLHE_OK;
}
