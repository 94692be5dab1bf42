// One profile out of the shared AWS files, `config` and `credentials`.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <locale>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <ini.h>

#include <tidegate/adapters/s3/detail/aws_environment.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s3 {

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

/// Gathers the keys of one file. A key with no value, such as `s3 =`, opens a group for the keys
/// that are indented below it, and those are named `s3.KEY`.
class ini_reading {
public:
    explicit ini_reading(std::FILE* file) noexcept : file_(file) {}

    // inih drops a line's indentation, so it is measured on the way in.
    static char* next_line(char* line, int room, void* user) noexcept {
        auto& self = *static_cast<ini_reading*>(user);
        if (std::fgets(line, room, self.file_) == nullptr) return nullptr;
        self.indentation_ = std::strspn(line, " \t");
        return line;
    }

    static int add(void* user, const char* section, const char* key, const char* value) noexcept {
        static_cast<ini_reading*>(user)->take(section, lower_case(key), value);  // as AWS tools do
        return 1;
    }

    ini_sections take_sections() && { return std::move(sections_); }

private:
    struct group {
        std::string section;
        std::string name;
        std::size_t indentation = 0;
    };

    void take(const std::string& section, const std::string& key, const std::string& value) {
        // A services section has nothing but groups, so there the indentation may be left out.
        const bool is_nested = !open_.name.empty() && section == open_.section &&
                               (indentation_ > open_.indentation ||
                                (section.starts_with("services ") && !value.empty()));
        sections_[section][is_nested ? open_.name + '.' + key : key] = value;
        if (!is_nested) open_ = {section, value.empty() ? key : "", indentation_};
    }

    std::FILE* file_;
    std::size_t indentation_ = 0;  // of the latest line
    group open_;
    ini_sections sections_;
};

/// A file that is not there has no sections.
inline ini_sections read_ini(const std::string& path) {
    const auto close = [](std::FILE* open) { (void)std::fclose(open); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
    if (!file) {
        const int cause = errno;
        if (cause == ENOENT || cause == ENOTDIR) return {};
        raise(errc::invalid_argument,
              "cannot read '" + path + "': " + std::generic_category().message(cause));
    }
    ini_reading reading(file.get());
    const aws_dialect dialect;
    const int bad_line =
        ini_parse_stream(ini_reading::next_line, &reading, ini_reading::add, &reading);
    if (bad_line != 0) {  // The line itself may hold a secret.
        raise(errc::invalid_argument, "line " + std::to_string(bad_line) + " of '" + path +
                                          "' is not a [section] or a key = value, in UTF-8");
    }
    return std::move(reading).take_sections();
}

/// The keys of the profile `name`, which must exist; or with no name, of any default profile.
inline ini_section read_profile(const std::string& name, const aws_environment& variables = {}) {
    // inih cuts the name of a section at 49 bytes, so longer ones cannot be told apart.
    if (name.size() > 40) {
        raise(errc::invalid_argument, "the AWS profile name '" + name + "' is over 40 bytes long");
    }
    const std::string config_path = variables.config_file();
    const std::string keys_path = variables.credentials_file();
    const std::string wanted = name.empty() ? "default" : name;
    ini_sections config = read_ini(config_path);

    ini_section profile = read_ini(keys_path)[wanted];  // merge() keeps what is there already
    profile.merge(config["profile " + wanted]);
    if (wanted == "default") profile.merge(config[wanted]);
    if (profile.empty() && wanted != "default") {
        raise(errc::invalid_argument, "there is no AWS profile '" + name + "' in '" + config_path +
                                          "' or '" + keys_path + "'");
    }
    for (const auto& [key, value] : config["services " + profile["services"]]) {
        if (key.starts_with("s3.")) profile.emplace(key, value);
    }
    return profile;
}

}  // namespace tidegate::detail::s3
