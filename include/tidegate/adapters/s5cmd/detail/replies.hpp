// Reads what s5cmd printed, and ties each line to the command that it answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <istream>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <tidegate/adapters/s5cmd/detail/commands.hpp>

namespace tidegate::detail::s5cmd {

struct reply {
    std::uint64_t size = 0;  ///< s5cmd leaves out a zero, and the size of a copy within S3.
    std::optional<std::string> error{};
    std::string etag{};  ///< Only from `head`.
};

/// The replies to one run. They come in any order, and the exit status says nothing of them.
class replies {
public:
    explicit replies(std::span<const command> commands) {
        for (const command& each : commands) by_subject_.try_emplace(each.subject);
    }

    void read(std::istream& printed) {
        for (std::string line; std::getline(printed, line);) {
            if (take(line)) continue;
            const bool is_retry = line.find("retryable error") != std::string::npos;
            if (std::string& first = is_retry ? retry_line_ : stray_line_; first.empty())
                first = line;
        }
    }

    [[nodiscard]] const std::optional<reply>& to(const std::string& subject) const {
        return by_subject_.at(subject);
    }

    /// The first line that answered no command. It tends to say why the others are missing. A
    /// notice of a retry does so only if there is nothing else, since that error may have passed.
    [[nodiscard]] const std::string& stray_line() const noexcept {
        return stray_line_.empty() ? retry_line_ : stray_line_;
    }

private:
    bool take(const std::string& line) {
        try {
            const auto record = nlohmann::json::parse(line);
            if (record.contains("error")) {
                // A copy that `--no-clobber` skipped is a "job".
                return take_error(record.value("command", record.value("job", "")),
                                  record.value("error", ""));
            }
            if (record.contains("key")) return take_size(record.value("key", ""), record);
            return record.value("success", false) &&
                   take_size(record.value("destination", ""), record.at("object"));
        } catch (const nlohmann::json::exception&) {
            return false;
        }
    }

    bool take_size(const std::string& subject, const nlohmann::json& object) {
        const auto found = by_subject_.find(subject);
        if (found == by_subject_.end()) return false;
        // The library would cast -1, 5.5 or 1e99 to a size.
        if (object.contains("size") && !object.at("size").is_number_unsigned()) return false;
        if (found->second) return true;
        found->second =
            reply{.size = object.value("size", std::uint64_t{0}), .etag = object.value("etag", "")};
        return true;
    }

    // The command is echoed without its quotes, so its last operand may start after any space. The
    // longest match is right: a subject has just one `s3://`, or one staging directory.
    bool take_error(std::string_view echo, const std::string& message) {
        for (std::size_t space = 0; (space = echo.find(' ')) != std::string_view::npos;) {
            echo.remove_prefix(space + 1);
            const auto found = by_subject_.find(echo);
            if (found == by_subject_.end()) continue;
            if (!found->second || !found->second->error) found->second = reply{.error = message};
            return true;
        }
        return false;
    }

    std::map<std::string, std::optional<reply>, std::less<>> by_subject_;
    std::string stray_line_;
    std::string retry_line_;
};

}  // namespace tidegate::detail::s5cmd
