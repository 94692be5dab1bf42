// What all sessions with one store share: its settings, and what its answers have shown.
#pragma once

#include <atomic>
#include <chrono>
#include <ctime>
#include <string>
#include <utility>

#include <curl/curl.h>

#include <tidegate/adapters/s3/detail/address.hpp>
#include <tidegate/adapters/s3/detail/content_md5.hpp>
#include <tidegate/adapters/s3/detail/credential_store.hpp>
#include <tidegate/adapters/s3/detail/failure.hpp>
#include <tidegate/adapters/s3/detail/request.hpp>
#include <tidegate/adapters/s3/detail/settings.hpp>

namespace tidegate::detail::s3 {

/// Thread safety: any thread.
class store {
public:
    explicit store(s3_options given) : options(resolve(std::move(given))) {}

    /// The headers of one attempt, before it is signed.
    [[nodiscard]] fields headers_for(const request& asked) const {
        fields headers = asked.headers;
        if (asked.if_match && !asked.if_match->empty()) {
            headers.emplace_back("if-match", *asked.if_match);
        }
        if (asked.uploads_data && sends_md5_) {
            headers.emplace_back("content-md5", content_md5(asked.body));
        }
        replace_with(options.request_headers, headers);
        if (asked.describes_object) replace_with(options.object_headers, headers);
        return headers;
    }

    /// The store's time, as far as it is known to differ from ours.
    [[nodiscard]] std::chrono::system_clock::time_point now() const noexcept {
        return std::chrono::system_clock::now() + std::chrono::seconds(seconds_ahead_);
    }

    [[nodiscard]] bool has_answered() const noexcept { return has_answered_; }

    void note(const response& answer) noexcept {
        if (answer.status != 0 && !has_answered_) has_answered_ = true;
    }

    /// Whether another attempt may fare better than the one that got `answer`, signed with `keys`.
    /// If that takes new credentials, another time or a checksum, later attempts have them.
    bool learn_from(const request& asked, const response& answer, const shared_credentials& keys) {
        // The answer to a HEAD has no body, so its status is all that tells of an expired token.
        if (says_expired(answer) || (asked.method == "HEAD" && answer.status == 400)) {
            return credentials.reject(keys);
        }
        if (has_code(answer, {"RequestTimeTooSkewed"})) return adopt_time(answer.header("date"));
        if (asked.uploads_data && demands_md5(answer)) {
            sends_md5_ = true;
            return true;
        }
        return is_worth_retrying(answer) && !(asked.conflict_is_final && says_conflict(answer));
    }

    const s3_options options;
    const endpoint base{options};
    credential_store credentials{options};

private:
    static void replace_with(const s3_headers& given, fields& headers) {
        if (given.empty()) return;
        std::erase_if(headers, [&](const auto& each) { return given.contains(each.first); });
        headers.insert(headers.end(), given.begin(), given.end());
    }

    bool adopt_time(const std::string& date) {
        const std::time_t theirs = curl_getdate(date.c_str(), nullptr);
        constexpr std::time_t year_2200 = 7'258'118'400;  // a clock holds little more
        if (theirs < 0 || theirs > year_2200) return false;
        seconds_ahead_ = theirs - std::time(nullptr);
        return true;
    }

    std::atomic<bool> has_answered_ = false;
    std::atomic<bool> sends_md5_ = options.send_content_md5;
    std::atomic<std::time_t> seconds_ahead_ = 0;
};

}  // namespace tidegate::detail::s3
