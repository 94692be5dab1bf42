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
    explicit credential_store(const s3_options& options) : provider_(options.credentials_provider) {
        if (options.credentials) adopt(*options.credentials);
    }

    shared_credentials current() {
        const std::lock_guard lock(mutex_);
        if (provider_ && clock::now() >= renew_at_) adopt(provider_());
        return current_;
    }

    /// The store called `used` expired. Returns whether others can be had. The many requests that
    /// hear this at once cause a single renewal.
    bool reject(const shared_credentials& used) {
        const std::lock_guard lock(mutex_);
        if (used == current_) renew_at_ = clock::time_point::min();
        return provider_ != nullptr;
    }

private:
    using clock = std::chrono::system_clock;

    void adopt(s3_credentials keys) {
        check_credentials(keys);
        current_ = std::make_shared<const s3_credentials>(std::move(keys));
        renew_at_ = current_->expiry ? shortly_before(*current_->expiry) : clock::time_point::max();
    }

    // Credentials that last only minutes still serve for half of their life.
    static clock::time_point shortly_before(clock::time_point expiry) {
        const clock::time_point now = clock::now();
        if (expiry <= now) return expiry;
        return expiry - std::min<clock::duration>(std::chrono::minutes(5), (expiry - now) / 2);
    }

    const std::function<s3_credentials()> provider_;
    std::mutex mutex_;
    shared_credentials current_;
    clock::time_point renew_at_ = clock::time_point::min();
};

}  // namespace tidegate::detail::s3
