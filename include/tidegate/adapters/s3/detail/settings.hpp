// Completes a user's options from the environment and the profile files, and checks them.
#pragma once

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/detail/aws_environment.hpp>
#include <tidegate/adapters/s3/detail/profile.hpp>
#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

inline void fill_if_empty(std::string& setting, std::initializer_list<std::string> candidates) {
    for (const std::string& each : candidates) {
        if (setting.empty()) setting = each;
    }
}

/// The first candidate that is not empty decides.
inline void turn_on_if_set(bool& setting, std::initializer_list<std::string> candidates) {
    std::string text;
    fill_if_empty(text, candidates);
    if (lower_case(text) == "true") setting = true;
}

inline bool has_credentials(const s3_options& options) {
    return options.credentials || options.credentials_provider;
}

inline void take_keys(s3_options& options, s3_credentials keys) {
    if (keys.access_key_id.empty() && keys.secret_access_key.empty()) return;
    options.credentials = std::move(keys);
}

inline void fill_from_environment(s3_options& options, const aws_environment& variables) {
    fill_if_empty(options.endpoint, {variables.endpoint()});
    fill_if_empty(options.region, {variables.region()});
    fill_if_empty(options.ca_file, {variables.first_of({"AWS_CA_BUNDLE"})});
    // A profile that the program names outranks keys that happen to be in its environment.
    if (!has_credentials(options) && options.profile.empty()) {
        take_keys(options, variables.credentials());
    }
    fill_if_empty(options.profile, {variables.profile()});
}

/// A broken file does not stop a program that names no profile and needs nothing from one.
inline ini_section profile_for(const s3_options& options, const aws_environment& variables) {
    try {
        return read_profile(options.profile, variables);
    } catch (const error&) {
        const bool complete =
            !options.endpoint.empty() && !options.region.empty() && has_credentials(options);
        if (complete && options.profile.empty()) return {};
        throw;
    }
}

inline void fill_from_profile(s3_options& options, const aws_environment& variables) {
    ini_section profile = profile_for(options, variables);
    fill_if_empty(options.endpoint, {profile["s3.endpoint_url"], profile["s3api.endpoint_url"],
                                     profile["endpoint_url"]});
    fill_if_empty(options.region, {profile["region"]});
    fill_if_empty(options.ca_file, {profile["ca_bundle"]});
    if (options.addressing == s3_addressing::automatic) {
        std::string style;
        fill_if_empty(style, {profile["s3.addressing_style"], profile["addressing_style"]});
        if (style == "path") options.addressing = s3_addressing::path;
        if (style == "virtual") options.addressing = s3_addressing::virtual_hosted;
    }
    turn_on_if_set(options.use_fips,
                   {variables.first_of({"AWS_USE_FIPS_ENDPOINT"}), profile["use_fips_endpoint"]});
    turn_on_if_set(options.use_dual_stack,
                   {variables.first_of({"AWS_USE_DUALSTACK_ENDPOINT"}),
                    profile["s3.use_dualstack_endpoint"], profile["use_dualstack_endpoint"]});
    // The keys beside a role are for assuming it, and are not who the user means to be.
    if (!has_credentials(options) && !profile.contains("role_arn")) {
        take_keys(options, {profile["aws_access_key_id"], profile["aws_secret_access_key"],
                            profile["aws_session_token"]});
    }
}

inline void check_limits(const s3_options& options) {
    using namespace std::chrono_literals;
    require_positive(options.connections, "s3_options: connections");
    require_positive(options.part_size, "s3_options: part_size");
    require_positive(options.max_attempts, "s3_options: max_attempts");
    const auto [least, most] = std::minmax(
        {options.initial_delay, options.max_delay, options.stall_timeout, options.stop_grace});
    if (least < 0ms || most > 24h || options.stall_timeout == 0ms) {
        raise(errc::invalid_argument,
              "s3_options: durations must be from 0 to 24 hours, and stall_timeout above 0");
    }
}

/// The same headers, with their names in lower case. No error repeats a value, which may be a key.
inline s3_headers checked(const s3_headers& given) {
    constexpr std::string_view our_own =
        " authorization content-length content-md5 expect host if-match if-none-match range "
        "transfer-encoding x-amz-content-sha256 x-amz-copy-source x-amz-copy-source-if-match "
        "x-amz-copy-source-range x-amz-date x-amz-meta-tidegate-write x-amz-security-token ";
    s3_headers headers;
    for (const auto& [spelling, value] : given) {
        const std::string name = lower_case(spelling);
        const auto require = [&](bool holds, const char* otherwise) {
            if (holds) return;
            raise(errc::invalid_argument, "s3_options: the header '" + name + "' " + otherwise);
        };
        require(is_plain_name(name), "needs a name of letters, digits, '.', '-' or '_'");
        require(our_own.find(' ' + name + ' ') == std::string_view::npos, "is set by tidegate");
        require(std::ranges::all_of(value, [](unsigned char c) { return c >= ' '; }),
                "has a line break or control character");
        require(headers.emplace(name, value).second, "is given twice");
    }
    return headers;
}

/// The result has a region, and credentials or a provider of them.
inline s3_options resolve(s3_options options) {
    check_limits(options);
    options.request_headers = checked(options.request_headers);
    options.object_headers = checked(options.object_headers);
    const aws_environment variables;
    fill_from_environment(options, variables);
    fill_from_profile(options, variables);
    if (options.endpoint.empty() && options.region.empty()) {
        raise(errc::invalid_argument,
              "S3 needs a region or an endpoint: set one in s3_options, in AWS_REGION or "
              "AWS_ENDPOINT_URL, or in a profile");
    }
    fill_if_empty(options.region, {"us-east-1"});
    if (!is_plain_name(options.region)) {
        raise(errc::invalid_argument, "'" + options.region + "' is not the name of an S3 region");
    }
    if (!has_credentials(options)) {
        raise(errc::invalid_argument,
              "S3 needs credentials: set them in s3_options, in AWS_ACCESS_KEY_ID and "
              "AWS_SECRET_ACCESS_KEY, or as keys in a profile. Roles, single sign-on and "
              "credential_process need an s3_options::credentials_provider");
    }
    return options;
}

}  // namespace tidegate::detail::s3
