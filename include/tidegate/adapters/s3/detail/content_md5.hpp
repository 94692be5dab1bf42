// The Content-MD5 header, which a bucket with Object Lock demands of every upload.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <openssl/evp.h>

#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

/// Reads the whole of `body`, and returns its digest in base64.
inline std::string content_md5(const payload& body) {
    const auto require = [](bool worked) {
        if (!worked) raise(errc::io_error, "OpenSSL cannot compute the MD5 of an upload to S3");
    };
    const std::unique_ptr<EVP_MD_CTX, freed_by<EVP_MD_CTX_free>> state(EVP_MD_CTX_new());
    require(state && EVP_DigestInit_ex(state.get(), EVP_md5(), nullptr) == 1);
    std::vector<std::byte> buffer(std::min<std::uint64_t>(body.size, 256 << 10));
    for (std::uint64_t at = 0; at < body.size; at += buffer.size()) {
        const auto piece =
            std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), body.size - at));
        body.read(at, piece);
        require(EVP_DigestUpdate(state.get(), piece.data(), piece.size()) == 1);
    }
    std::array<unsigned char, 16> digest{};
    require(EVP_DigestFinal_ex(state.get(), digest.data(), nullptr) == 1);
    std::array<unsigned char, 25> text{};
    return {text.begin(),
            text.begin() + EVP_EncodeBlock(text.data(), digest.data(), digest.size())};
}

}  // namespace tidegate::detail::s3
