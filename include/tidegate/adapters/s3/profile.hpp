// One profile out of the shared AWS files, `config` and `credentials`.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <locale>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <ini.h>

#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

inline std::string variable(const char* name) {
    const char* const value = std::getenv(name);
    return value ? value : "";
}

inline std::string lower_case(std::string text) {
    for (char& each : text) each = std::tolower(each, std::locale::classic());
    return text;
}

using ini_section = std::map<std::string, std::string>;
using ini_sections = std::map<std::string, ini_section>;

/// Sets inih's process-wide switches to suit the AWS files, for as long as it lives.
class aws_dialect {
public:
    aws_dialect() = default;
    aws_dialect(const aws_dialect&) = delete;
    aws_dialect& operator=(const aws_dialect&) = delete;

    ~aws_dialect() {
        ini_max_line = max_line_;
        ini_allow_multiline = multiline_;
    }

private:
    TIDEGATE_PROCESS_WIDE static inline std::mutex mutex;

    std::lock_guard<std::mutex> lock_{mutex};
    int max_line_ = std::exchange(ini_max_line, 1 << 16);  // a session token is far over its 200
    bool multiline_ = std::exchange(ini_allow_multiline, false);  // an indented key is a key
};

/// A file that is not there has no sections.
inline ini_sections read_ini(const std::string& path) {
    struct reading {
        ini_sections sections;
        std::string service;  // in a services section, `s3 =` opens the keys for S3
    } state;
    const auto add = [](void* user, const char* section, const char* key,
                        const char* value) noexcept {
        auto& [sections, service] = *static_cast<reading*>(user);
        const std::string name = lower_case(key);  // as the AWS tools read keys
        if (!std::string_view(section).starts_with("services ")) {
            sections[section][name] = value;
        } else if (*value == '\0') {
            service = name;
        } else {
            sections[section][service + '.' + name] = value;
        }
        return 1;
    };
    const aws_dialect dialect;
    const int bad_line = ini_parse(path.c_str(), add, &state);
    if (const int cause = errno; bad_line < 0 && cause != ENOENT && cause != ENOTDIR) {
        raise(errc::invalid_argument,
              "cannot read '" + path + "': " + std::generic_category().message(cause));
    }
    if (bad_line > 0) {  // The line itself may hold a secret.
        raise(errc::invalid_argument, "line " + std::to_string(bad_line) + " of '" + path +
                                          "' is not a [section] or a key = value, in UTF-8");
    }
    return std::move(state.sections);
}

inline std::string shared_file(const char* variable_name, const char* usual_name) {
    std::string path = variable(variable_name);
    if (path.empty()) path = std::string("~/.aws/") + usual_name;
    if (!path.starts_with("~/")) return path;
    const std::string home = variable("HOME");
    return home.empty() ? "" : home + path.substr(1);
}

/// The keys of the profile `name`, which must exist; or with no name, of any default profile.
inline ini_section read_profile(const std::string& name) {
    // inih cuts the name of a section at 49 bytes, so longer ones cannot be told apart.
    if (name.size() > 40) {
        raise(errc::invalid_argument, "the AWS profile name '" + name + "' is over 40 bytes long");
    }
    const std::string config_path = shared_file("AWS_CONFIG_FILE", "config");
    const std::string keys_path = shared_file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    const std::string wanted = name.empty() ? "default" : name;
    ini_sections config = read_ini(config_path);

    ini_section profile = read_ini(keys_path)[wanted];  // merge() keeps what is there already
    profile.merge(config["profile " + wanted]);
    if (wanted == "default") profile.merge(config[wanted]);
    if (profile.empty() && wanted != "default") {
        raise(errc::invalid_argument, "there is no AWS profile '" + name + "' in '" + config_path +
                                          "' or '" + keys_path + "'");
    }
    profile.merge(config["services " + profile["services"]]);
    return profile;
}

}  // namespace tidegate::detail::s3
