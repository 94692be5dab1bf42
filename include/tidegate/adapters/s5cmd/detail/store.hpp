// Which store s5cmd is sent to. Without an endpoint it goes to Amazon, so a setting that only an
// s3_file_system understands would send private names and files there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <strings.h>

#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/adapters/s5cmd/detail/environment.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s5cmd {

/// All that s5cmd is told about a store.
struct store {
    environment variables{};
    std::vector<std::string> flags{};
    /// Asked before each run. Without it, s5cmd finds its own. Empty ones mean unsigned requests.
    std::function<s3_credentials()> credentials{};
    /// If not empty, why s5cmd must not start.
    std::string refusal{};
};

/// Tells whether a profile in the shared AWS files has a key, at any depth. It reads no values, so
/// that this adapter needs no library for those files.
class profile_keys {
public:
    profile_keys(const environment& variables, const std::string& profile) {
        read(variables.config_file(), profile);
        read(variables.credentials_file(), profile);
    }

    [[nodiscard]] bool has(std::string_view key) const {
        return std::ranges::any_of(lines_, [key](const std::string& line) {
            return ::strncasecmp(line.c_str(), key.data(), key.size()) == 0;
        });
    }

private:
    void read(const std::string& path, const std::string& profile) {
        std::ifstream file(path);
        bool is_inside = false;
        for (std::string line; std::getline(file, line);) {
            line.erase(0, line.find_first_not_of(" \t\xEF\xBB\xBF"));  // a byte order mark too
            if (line.starts_with('[')) {
                is_inside = line.starts_with('[' + profile + ']') ||
                            line.starts_with("[profile " + profile + ']');
            } else if (is_inside) {
                lines_.push_back(line);
            }
        }
    }

    std::vector<std::string> lines_;
};

/// The value of s5cmd's option `--NAME VALUE` or `--NAME=VALUE`, which may also have one dash.
inline std::string argument_value(const std::vector<std::string>& words, const std::string& name) {
    for (std::size_t i = 0; i < words.size(); ++i) {
        const std::string word = words[i].substr(words[i].starts_with("--") ? 1 : 0);
        if (word == '-' + name && i + 1 < words.size()) return words[i + 1];
        if (word.starts_with('-' + name + '=')) return word.substr(name.size() + 2);
    }
    return {};
}

/// For when neither an option nor an AWS_* variable names an endpoint: why s5cmd must not start,
/// or nothing if no `s3_file_system` would go to another store than s5cmd.
inline std::string refusal_without_endpoint(const environment& variables, std::string profile) {
    if (profile.empty()) profile = variables.profile();
    if (profile.empty()) profile = "default";
    const profile_keys keys(variables, profile);
    const bool has_region = !variables.region().empty();
    const std::string way_out =
        "; set s5cmd_options::endpoint or AWS_ENDPOINT_URL, or make the s5cmd_copier from an "
        "s3_file_system";
    if (keys.has("endpoint_url") || keys.has("services")) {
        return "the AWS profile '" + profile + "' names an endpoint, which s5cmd does not read" +
               way_out;
    }
    if (variables.first_of({"S3_ENDPOINT_URL"}).empty()) {
        return has_region ? "" : "s5cmd has neither an endpoint nor a region" + way_out;
    }
    if (!has_region && !keys.has("region")) return {};
    return "S3_ENDPOINT_URL would send s5cmd to one store, while the region sends an "
           "s3_file_system to Amazon" +
           way_out;
}

/// The store that the options and the environment name.
inline store store_from(const s5cmd_options& options) {
    store found;
    environment& variables = found.variables;
    variables.set("AWS_REGION", options.region.empty() ? variables.region() : options.region);
    std::string endpoint = argument_value(options.extra_arguments, "endpoint-url");
    if (endpoint.empty()) endpoint = options.endpoint;
    if (endpoint.empty()) endpoint = variables.endpoint();
    if (endpoint.empty()) {
        found.refusal =
            refusal_without_endpoint(variables, argument_value(options.extra_arguments, "profile"));
    } else {
        variables.set("S3_ENDPOINT_URL", endpoint);
    }
    if (const auto& keys = options.credentials) {
        // With half a pair, s5cmd would quietly go on to somebody else's credentials.
        if (keys->access_key_id.empty() || keys->secret_access_key.empty()) {
            raise(errc::invalid_argument,
                  "s5cmd_options::credentials needs an access key id and a secret key");
        }
        found.credentials = [keys = *keys] {
            return s3_credentials{keys.access_key_id, keys.secret_access_key, keys.session_token};
        };
    }
    return found;
}

/// The store of a file system, given its resolved `settings`.
inline store store_from(const s5cmd_options& options, const s3_options& settings,
                        std::function<s3_credentials()> credentials) {
    if (!options.endpoint.empty() || !options.region.empty() || options.credentials) {
        raise(errc::invalid_argument,
              "an s5cmd_copier that is made from an s3_file_system has that file system's "
              "endpoint, region and credentials; leave them out of s5cmd_options");
    }
    if (!settings.request_headers.empty() || !settings.object_headers.empty()) {
        raise(errc::invalid_argument,
              "s5cmd cannot send the request_headers or object_headers of an s3_file_system; use "
              "an s3_copier");
    }
    store found{.credentials = std::move(credentials)};
    found.variables.set("S3_ENDPOINT_URL", settings.endpoint);
    found.variables.set("AWS_REGION", settings.region);
    found.variables.set("AWS_CA_BUNDLE", settings.ca_file);
    if (settings.endpoint.empty()) {
        found.variables.set("AWS_USE_FIPS_ENDPOINT", settings.use_fips ? "true" : "");
        found.variables.set("AWS_USE_DUALSTACK_ENDPOINT", settings.use_dual_stack ? "true" : "");
    }
    if (!settings.verify_tls) found.flags.emplace_back("--no-verify-ssl");
    return found;
}

}  // namespace tidegate::detail::s5cmd
