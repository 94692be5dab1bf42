// From s3://bucket/key to the host, path and query of a request.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <curl/curl.h>

#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/detail/freed_by.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

using curl_text = std::unique_ptr<char, freed_by<curl_free>>;

/// Headers, or the parameters of a query.
using fields = std::vector<std::pair<std::string, std::string>>;

/// Leaves only A-Za-z0-9-_.~ as they are, which is the form that a signature needs.
inline std::string percent_encode(std::string_view text) {
    if (text.empty()) return {};  // to libcurl, a length of 0 means up to a NUL
    const curl_text encoded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
    if (!encoded) throw std::bad_alloc();
    return encoded.get();
}

inline std::string encode_path(std::string_view path) {
    std::string encoded;
    for (std::size_t slash = path.find('/'); slash != std::string_view::npos;
         slash = path.find('/')) {
        encoded.append(percent_encode(path.substr(0, slash))).push_back('/');
        path.remove_prefix(slash + 1);
    }
    return encoded.append(percent_encode(path));
}

inline std::string encode_query(fields query) {
    std::ranges::sort(query);
    std::string encoded;
    for (const auto& [name, value] : query) {
        if (!encoded.empty()) encoded += '&';
        encoded.append(name).append("=").append(percent_encode(value));
    }
    return encoded;
}

constexpr bool is_lower_or_digit(char c) noexcept {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
}

/// Whether a bucket or a region can stand in a URL or a header as it is.
constexpr bool is_plain_name(std::string_view name) noexcept {
    return name.find_first_not_of('.') != std::string_view::npos &&
           std::ranges::all_of(name, [](char c) {
               return is_lower_or_digit(c) || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' ||
                      c == '.';
           });
}

inline constexpr std::string_view scheme = "s3://";

struct object_name {
    std::string bucket;
    std::string key;

    [[nodiscard]] std::string path() const { return std::string(scheme) + bucket + '/' + key; }
};

/// The key may be empty.
inline object_name parse_prefix(const std::string& path) {
    const auto refuse = [&](const char* why) {
        raise(errc::invalid_argument, "'" + path + "' is not an S3 path: " + why);
    };
    if (!path.starts_with(scheme)) refuse("write s3://bucket/key");
    const std::size_t slash = std::min(path.find('/', scheme.size()), path.size());
    object_name name{path.substr(scheme.size(), slash - scheme.size()),
                     path.substr(std::min(slash + 1, path.size()))};
    if (!is_plain_name(name.bucket)) refuse("a bucket's name has letters, digits, '.', '-' or '_'");
    if (name.key.size() > 1024) refuse("a key has at most 1,024 bytes");
    if (name.key.find('\0') != std::string::npos) refuse("a key cannot have a NUL");
    return name;
}

inline object_name parse_object(const std::string& path) {
    object_name name = parse_prefix(path);
    if (name.key.empty() || name.key.ends_with('/')) {
        raise(errc::invalid_argument, "'" + path + "' names a directory, not a file");
    }
    return name;
}

/// Where a request goes. All of it is encoded, and is sent exactly as it is signed.
struct address {
    std::string scheme;
    std::string host;  ///< With any port that is not the scheme's own.
    std::string path;
    std::string query;

    [[nodiscard]] std::string url() const {
        return scheme + "://" + host + path + (query.empty() ? "" : "?") + query;
    }
};

/// A store's base address, and how buckets are named under it.
class endpoint {
public:
    explicit endpoint(const s3_options& options)
        : base_(options.endpoint.empty() ? amazon(options) : parse(options.endpoint)),
          addressing_(options.addressing) {
        if (addressing_ == s3_addressing::automatic && !options.endpoint.empty()) {
            addressing_ = s3_addressing::path;
        }
    }

    [[nodiscard]] address locate(const object_name& name, const fields& query = {}) const {
        address found = base_;
        if (goes_in_host(name.bucket)) {
            found.host = name.bucket + '.' + found.host;
            found.path += '/';
        } else {
            found.path.append("/").append(name.bucket).append(name.key.empty() ? "" : "/");
        }
        found.path += encode_path(name.key);
        found.query = encode_query(query);
        return found;
    }

private:
    static address amazon(const s3_options& options) {
        std::string host = options.use_fips ? "s3-fips." : "s3.";
        if (options.use_dual_stack) host += "dualstack.";
        host += options.region;
        host += options.region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com";
        return {"https", host, "", ""};
    }

    // The error does not repeat the text, which may have a password in it.
    static address parse(const std::string& text) {
        const std::unique_ptr<CURLU, freed_by<curl_url_cleanup>> url(curl_url());
        const auto part = [&](CURLUPart which, unsigned flags = 0) {
            char* found = nullptr;
            curl_url_get(url.get(), which, &found, flags);
            return std::string(found ? curl_text(found).get() : "");
        };
        const bool parsed = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
        address base{part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PATH), ""};
        if (!parsed || (base.scheme != "http" && base.scheme != "https") ||
            text.find_first_of(std::string_view("@?#\0", 4)) != std::string::npos) {
            raise(errc::invalid_argument,
                  "the S3 endpoint must be http:// or https:// and a host, with an optional port "
                  "and path, and no user, password or query");
        }
        const std::string port = part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
        if (!port.empty()) base.host += ':' + port;
        while (base.path.ends_with('/')) base.path.pop_back();
        return base;
    }

    [[nodiscard]] bool goes_in_host(const std::string& bucket) const {
        if (addressing_ != s3_addressing::automatic) {
            return addressing_ == s3_addressing::virtual_hosted;
        }
        // A dot would take the name out from under the store's wildcard certificate.
        return bucket.size() <= 63 &&
               std::ranges::all_of(bucket, [](char c) { return is_lower_or_digit(c) || c == '-'; });
    }

    address base_;
    s3_addressing addressing_;
};

}  // namespace tidegate::detail::s3
