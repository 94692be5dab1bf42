// s5cmd has no error codes, so they are read from its words and from those of the store.
#pragma once

#include <string_view>

#include <tidegate/core/error.hpp>

namespace tidegate::detail::s5cmd {

/// Looks only where a file's name, which some messages hold, cannot be taken for the cause.
inline errc code_for_message(std::string_view message) {
    if (message == "object already exists") return errc::already_exists;
    if (message.starts_with("given object ") && message.ends_with(" not found")) {
        return errc::not_found;
    }
    if (message.starts_with("open ") && message.ends_with(": permission denied")) {
        return errc::permission_denied;
    }

    // The store's errors read "Code: text status code: 403, request id: ...".
    const std::string_view code = message.substr(0, message.find(':'));
    if (code.find(' ') != std::string_view::npos) return errc::io_error;
    const auto is_one_of = [&](auto... codes) { return ((code == codes) || ...); };
    const auto has = [&](const char* part) { return message.find(part) != std::string_view::npos; };
    if (is_one_of("NoSuchKey", "NotFound")) return errc::not_found;
    if (has("status code: 401,") || has("status code: 403,") ||
        is_one_of("NoCredentialProviders", "ExpiredToken", "InvalidToken", "InvalidTokenId")) {
        return errc::permission_denied;
    }
    if (is_one_of("NoSuchBucket", "InvalidBucketName", "KeyTooLongError", "XMinioInvalidObjectName",
                  "XMinioInvalidResourceName")) {
        return errc::invalid_argument;
    }
    return errc::io_error;
}

}  // namespace tidegate::detail::s5cmd
