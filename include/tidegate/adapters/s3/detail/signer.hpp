// AWS Signature Version 4. libcurl has a signer too, but its versions each get some requests wrong.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

inline std::string to_hex(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    hex.reserve(2 * bytes.size());
    for (const char each : bytes) {
        const auto byte = static_cast<unsigned char>(each);
        hex += digits[byte / 16U];
        hex += digits[byte % 16U];
    }
    return hex;
}

/// A header's value as it is signed: its words, with one space between them.
inline std::string single_spaced(std::string_view value) {
    std::string spaced;
    for (std::size_t from = 0; (from = value.find_first_not_of(" \t", from)) < value.size();) {
        const std::string_view word = value.substr(from, value.find_first_of(" \t", from) - from);
        spaced.append(spaced.empty() ? "" : " ").append(word);
        from += word.size();
    }
    return spaced;
}

/// Such as 20240101T000000Z.
inline std::string timestamp_of(std::chrono::system_clock::time_point moment) {
    const std::time_t seconds = std::chrono::system_clock::to_time_t(moment);
    std::tm parts{};
    gmtime_r(&seconds, &parts);
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

/// SHA-256 and its HMAC. OpenSSL's one-call forms look the algorithm up each time, which costs more
/// than the hashing.
class sha256 {
public:
    sha256() {
        std::string name = "SHA256";
        const std::array parameters{
            OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name.data(), 0),
            OSSL_PARAM_construct_end()};
        require(digest_ && keyed_ && EVP_MAC_CTX_set_params(keyed_.get(), parameters.data()) == 1);
    }

    std::string hash(std::string_view text) {
        require(EVP_Digest(text.data(), text.size(), out_.data(), nullptr, digest_.get(),
                           nullptr) == 1);
        return {out_.begin(), out_.end()};
    }

    std::string hmac(std::string_view key, std::string_view text) {
        std::size_t size = 0;
        require(EVP_MAC_init(keyed_.get(), bytes_of(key), key.size(), nullptr) == 1 &&
                EVP_MAC_update(keyed_.get(), bytes_of(text), text.size()) == 1 &&
                EVP_MAC_final(keyed_.get(), out_.data(), &size, out_.size()) == 1);
        return {out_.begin(), out_.end()};
    }

private:
    static const unsigned char* bytes_of(std::string_view text) {
        return reinterpret_cast<const unsigned char*>(text.data());
    }

    static void require(bool worked) {
        if (!worked) raise(errc::io_error, "OpenSSL cannot compute the SHA-256 that S3 needs");
    }

    std::unique_ptr<EVP_MD, freed_by<EVP_MD_free>> digest_{
        EVP_MD_fetch(nullptr, "SHA256", nullptr)};
    std::unique_ptr<EVP_MAC, freed_by<EVP_MAC_free>> mac_{EVP_MAC_fetch(nullptr, "HMAC", nullptr)};
    std::unique_ptr<EVP_MAC_CTX, freed_by<EVP_MAC_CTX_free>> keyed_{
        mac_ ? EVP_MAC_CTX_new(mac_.get()) : nullptr};
    std::array<unsigned char, 32> out_{};
};

/// Thread safety: one thread at a time.
class signer {
public:
    explicit signer(std::string region) : region_(std::move(region)) {}

    /// `headers`, whose names are in lower case, with `host` and all that authenticates the request
    /// added. The last is `authorization`, unless the credentials are empty. All are signed, as
    /// some stores refuse a request with an unsigned Content-Type.
    fields sign(std::string_view method, const address& to, fields headers,
                const s3_credentials& keys, const std::string& timestamp) {
        headers.emplace_back("host", to.host);
        if (keys.access_key_id.empty()) return headers;
        headers.emplace_back("x-amz-content-sha256", payload_hash);
        headers.emplace_back("x-amz-date", timestamp);
        if (!keys.session_token.empty()) {
            headers.emplace_back("x-amz-security-token", keys.session_token);
        }
        std::ranges::sort(headers);

        std::string names;
        std::string canonical = std::string(method) + '\n' + to.path + '\n' + to.query + '\n';
        for (const auto& [name, value] : headers) {
            names.append(names.empty() ? "" : ";").append(name);
            canonical.append(name).append(":").append(single_spaced(value)).append("\n");
        }
        canonical.append("\n").append(names).append("\n").append(payload_hash);

        prepare_key(keys.secret_access_key, timestamp.substr(0, 8));
        const std::string signature =
            to_hex(sha_.hmac(key_, "AWS4-HMAC-SHA256\n" + timestamp + '\n' + scope_ + '\n' +
                                       to_hex(sha_.hash(canonical))));
        headers.emplace_back("authorization", "AWS4-HMAC-SHA256 Credential=" + keys.access_key_id +
                                                  '/' + scope_ + ", SignedHeaders=" + names +
                                                  ", Signature=" + signature);
        return headers;
    }

private:
    static constexpr std::string_view payload_hash = "UNSIGNED-PAYLOAD";

    // One key serves a secret for a day.
    void prepare_key(const std::string& secret, const std::string& day) {
        if (secret == secret_ && scope_.starts_with(day)) return;
        key_ = sha_.hmac("AWS4" + secret, day);
        for (const char* part : {region_.c_str(), "s3", "aws4_request"})
            key_ = sha_.hmac(key_, part);
        scope_ = day + '/' + region_ + "/s3/aws4_request";
        secret_ = secret;
    }

    std::string region_;
    sha256 sha_;
    std::string secret_;
    std::string scope_;
    std::string key_;
};

}  // namespace tidegate::detail::s3
