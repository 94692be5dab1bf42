// What a response that is no success means: whether to try again, and what to tell the user.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

inline bool has_code(const response& answer, std::initializer_list<std::string_view> codes) {
    return std::ranges::find(codes, answer.error_code()) != codes.end();
}

inline bool says_expired(const response& answer) {
    return has_code(answer, {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"});
}

inline bool failed_precondition(const response& answer) {
    return answer.status == 412 || has_code(answer, {"PreconditionFailed"});
}

inline bool says_conflict(const response& answer) {
    return has_code(answer, {"ConditionalRequestConflict"});
}

/// Amazon has no code for this, and says it only in the message.
inline bool demands_md5(const response& answer) {
    const std::string_view message = answer.document.child_value("Message");
    return has_code(answer, {"MissingContentMD5"}) ||
           (has_code(answer, {"InvalidRequest"}) &&
            message.find("Content-MD5") != std::string_view::npos);
}

inline bool is_worth_retrying(const response& answer) {
    const long status = answer.status;
    if (status == 403 || status == 404 || status == 412) return false;
    if (!answer.fault.empty()) return answer.fault_may_pass;
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504) ||
           has_code(answer, {"RequestTimeout", "InternalError", "SlowDown", "ServiceUnavailable",
                             "ConditionalRequestConflict", "OperationAborted"});
}

inline errc code_of(const response& answer) {
    if (answer.status == 401 || answer.status == 403 || says_expired(answer) ||
        has_code(answer, {"AccessDenied", "InvalidToken"})) {
        return errc::permission_denied;
    }
    if (has_code(answer, {"NoSuchUpload"})) return errc::io_error;
    if (answer.status == 404 || has_code(answer, {"NoSuchKey"})) return errc::not_found;
    if (failed_precondition(answer)) return errc::source_changed;
    if (has_code(answer, {"InvalidBucketName", "KeyTooLongError", "XMinioInvalidObjectName",
                          "XMinioInvalidResourceName"})) {
        return errc::invalid_argument;
    }
    return errc::io_error;
}

inline std::string explain_redirect(const response& answer) {
    std::string target = answer.document.child_value("Endpoint");
    if (target.empty()) target = answer.header("location");
    target = target.substr(0, target.find('?'));  // a query may be a signed grant
    return "; the store redirects" + (target.empty() ? "" : " to " + target) +
           ", and redirects are not followed: set the bucket's own region or endpoint";
}

inline std::string explain(const response& answer) {
    if (!answer.fault.empty() && answer.status < 300) return answer.fault;
    std::string text = "HTTP " + std::to_string(answer.status);
    if (!answer.error_code().empty()) text.append(" ").append(answer.error_code());
    if (const std::string message = answer.document.child_value("Message"); !message.empty()) {
        text += " (" + message + ")";
    }
    if (failed_precondition(answer)) text += "; the source changed while it was being read";
    if (answer.status / 100 == 3) text += explain_redirect(answer);
    const std::string region = answer.header("x-amz-bucket-region");
    if (!region.empty() && answer.status <= 400) text += "; the bucket is in the region " + region;
    return text;
}

/// A store may quote the request in its answer, and may put anything else there.
inline std::string fit_to_show(std::string text, const s3_credentials& keys) {
    for (const std::string& secret :
         {keys.session_token, keys.secret_access_key, percent_encode(keys.session_token),
          percent_encode(keys.secret_access_key)}) {
        if (secret.empty()) continue;
        for (std::size_t at = text.find(secret); at != std::string::npos;
             at = text.find(secret, at + secret.size())) {
            std::fill_n(&text[at], secret.size(), '*');
        }
    }
    std::ranges::replace_if(
        text, [](unsigned char c) { return c < ' '; }, ' ');
    return text.substr(0, 1000);
}

[[noreturn]] inline void raise_about(errc code, std::string_view action, const object_name& object,
                                     const std::string& cause) {
    raise(code, "cannot " + std::string(action) + " '" + object.path() + "': " + cause);
}

[[noreturn]] inline void raise_failure(const request& asked, const response& answer,
                                       std::size_t attempts, const s3_credentials& keys) {
    std::string cause = fit_to_show(explain(answer), keys);
    for (const auto& [name, value] : asked.headers) {
        if (name == "x-amz-copy-source") cause.append(", copying from ").append(value);
    }
    if (attempts > 1) cause += ", after " + std::to_string(attempts) + " attempts";
    // Callers take `not_found` to mean that a file is absent from a place that exists.
    const bool lacks_bucket = has_code(answer, {"NoSuchBucket"}) && !asked.object.key.empty();
    raise_about(lacks_bucket ? errc::invalid_argument : code_of(answer), asked.action, asked.object,
                cause);
}

}  // namespace tidegate::detail::s3
