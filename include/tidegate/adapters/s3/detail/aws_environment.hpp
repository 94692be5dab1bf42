// What the environment says about an S3 store. The S3 and s5cmd adapters both read it here, so that
// they cannot disagree on which store is meant. It needs no other library.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include <unistd.h>

#include <tidegate/adapters/s3/options.hpp>

namespace tidegate::detail::s3 {

/// A copy of this process's environment. A setting that is not there is empty.
class aws_environment {
public:
    aws_environment() {
        for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
            const std::string_view text = *entry;
            if (const std::size_t equals = text.find('='); equals != std::string_view::npos) {
                variables_.emplace(text.substr(0, equals), text.substr(equals + 1));
            }
        }
    }

    /// The first of these variables that is not empty, or else nothing.
    [[nodiscard]] std::string first_of(std::initializer_list<const char*> names) const {
        for (const char* name : names) {
            const auto found = variables_.find(name);
            if (found != variables_.end() && !found->second.empty()) return found->second;
        }
        return {};
    }

    /// An empty value removes the variable from this copy.
    void set(const std::string& name, const std::string& value) {
        variables_.erase(name);
        if (!value.empty()) variables_.emplace(name, value);
    }

    [[nodiscard]] const std::map<std::string, std::string>& all() const noexcept {
        return variables_;
    }

    [[nodiscard]] std::string endpoint() const {
        return first_of({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    }
    [[nodiscard]] std::string region() const {
        return first_of({"AWS_REGION", "AWS_DEFAULT_REGION"});
    }
    [[nodiscard]] std::string profile() const { return first_of({"AWS_PROFILE"}); }

    [[nodiscard]] s3_credentials credentials() const {
        return {first_of({"AWS_ACCESS_KEY_ID"}), first_of({"AWS_SECRET_ACCESS_KEY"}),
                first_of({"AWS_SESSION_TOKEN"})};
    }
    void set_credentials(const s3_credentials& keys) {
        set("AWS_ACCESS_KEY_ID", keys.access_key_id);
        set("AWS_SECRET_ACCESS_KEY", keys.secret_access_key);
        set("AWS_SESSION_TOKEN", keys.session_token);
    }

    /// The paths of the two files that hold profiles. Empty if one needs `HOME`, and that is unset.
    [[nodiscard]] std::string config_file() const {
        return shared_file("AWS_CONFIG_FILE", "~/.aws/config");
    }
    [[nodiscard]] std::string credentials_file() const {
        return shared_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    }

private:
    [[nodiscard]] std::string shared_file(const char* variable, const char* usual) const {
        std::string path = first_of({variable});
        if (path.empty()) path = usual;
        if (!path.starts_with("~/")) return path;
        const std::string home = first_of({"HOME"});
        return home.empty() ? "" : home + path.substr(1);
    }

    std::map<std::string, std::string> variables_;
};

}  // namespace tidegate::detail::s3
