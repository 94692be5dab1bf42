// Holds the credentials in use, and asks the user's provider for new ones when they run out.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

using shared_credentials = std::shared_ptr<const s3_credentials>;

inline void check_credentials(const s3_credentials& keys) {
    if (keys.access_key_id.empty() != keys.secret_access_key.empty()) {
        raise(errc::invalid_argument,
              "S3 credentials need both an access key id and a secret access key");
    }
    const auto check = [](const std::string& value, const std::string& name) {
        if (std::ranges::all_of(value, [](unsigned char c) { return c >= ' '; })) return;
        raise(errc::invalid_argument, "the S3 " + name + " has a line break or control character");
    };
    check(keys.access_key_id, "access key id");
    check(keys.secret_access_key, "secret access key");
    check(keys.session_token, "session token");
}

/// Thread safety: any thread.
class credential_store {
public:
    using clock = std::chrono::system_clock;

    explicit credential_store(const s3_options& options) : provider_(options.credentials_provider) {
        if (options.credentials) adopt(*options.credentials, clock::now());
    }

    /// Throws what the provider threw only if there are no valid credentials to go on with.
    shared_credentials current(clock::time_point now = clock::now()) {
        const std::lock_guard lock(mutex_);
        if (!provider_ || now < renew_at_) return current_;
        try {
            adopt(provider_(), now);
        } catch (...) {
            if (now >= expires_at_) throw;
            renew_at_ = std::min(now + std::chrono::seconds(5), expires_at_);
        }
        return current_;
    }

    /// The store called `used` expired. Returns whether others can be had. The many requests that
    /// hear this at once cause a single renewal.
    bool reject(const shared_credentials& used) {
        const std::lock_guard lock(mutex_);
        if (used == current_) renew_at_ = expires_at_ = clock::time_point::min();
        return provider_ != nullptr;
    }

private:
    void adopt(s3_credentials keys, clock::time_point now) {
        check_credentials(keys);
        current_ = std::make_shared<const s3_credentials>(std::move(keys));
        expires_at_ = current_->expiry.value_or(clock::time_point::max());
        renew_at_ = shortly_before(expires_at_, now);
    }

    // Credentials that last only minutes still serve for half of their life.
    static clock::time_point shortly_before(clock::time_point expiry, clock::time_point now) {
        if (expiry <= now) return expiry;
        return expiry - std::min<clock::duration>(std::chrono::minutes(5), (expiry - now) / 2);
    }

    const std::function<s3_credentials()> provider_;
    std::mutex mutex_;
    shared_credentials current_;
    clock::time_point renew_at_ = clock::time_point::min();
    clock::time_point expires_at_ = clock::time_point::min();
};

}  // namespace tidegate::detail::s3
