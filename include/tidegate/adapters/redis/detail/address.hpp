// The parts of a redis:// address.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::redis {

class address {
public:
    explicit address(std::string_view text) : shown(text) {
        constexpr std::string_view scheme = "redis://";
        const std::size_t at = text.rfind('@');
        if (at != npos) {
            const std::size_t slashes = text.substr(0, at).find("//");
            shown = std::string(text.substr(0, slashes == npos ? 0 : slashes + 2))
                        .append(text.substr(at + 1));
        }
        if (const std::size_t query = shown.find_first_of("?#"); query != npos) {
            shown.resize(query);  // which may hold a password too
            refuse("it takes no ?query or #fragment");
        }
        if (text.starts_with("rediss://")) refuse("TLS is not supported");
        if (!text.starts_with(scheme)) refuse("it does not start with redis://");
        if (at != npos) read_credentials(text.substr(scheme.size(), at - scheme.size()));

        const std::string_view rest = std::string_view(shown).substr(scheme.size());
        const std::size_t slash = std::min(rest.find('/'), rest.size());
        read_host(rest.substr(0, slash));
        if (slash + 1 >= rest.size()) return;
        const auto number = to_number<std::uint32_t>(rest.substr(slash + 1));
        if (!number) refuse("the database is not a number");
        database = *number;
    }

    std::string shown;  // without the credentials
    std::string host;
    std::uint16_t port = 6379;
    std::uint32_t database = 0;
    std::string user;
    std::optional<std::string> password;

private:
    static constexpr std::size_t npos = std::string_view::npos;

    void read_credentials(std::string_view text) {
        const std::size_t colon = text.find(':');
        if (colon != npos) user = unescaped(text.substr(0, colon));
        password = unescaped(colon == npos ? text : text.substr(colon + 1));
    }

    void read_host(std::string_view text) {
        const bool bracketed = text.starts_with('[');
        const std::size_t end = bracketed ? text.find(']') : std::min(text.find(':'), text.size());
        if (end == npos) refuse("its [ has no ]");
        host = text.substr(0, end).substr(bracketed ? 1 : 0);
        if (host.empty()) refuse("it has no host");
        if (std::ranges::any_of(host, [](unsigned char each) { return each <= ' '; })) {
            refuse("the host has a space or a control character");
        }
        text.remove_prefix(end + (bracketed ? 1 : 0));
        if (text.empty()) return;
        port = text[0] == ':' ? to_number<std::uint16_t>(text.substr(1)).value_or(0) : 0;
        if (port == 0) refuse("the port is not a number from 1 to 65535");
    }

    [[nodiscard]] std::string unescaped(std::string_view text) const {
        std::string plain;
        for (std::size_t percent = 0; (percent = text.find('%')) != npos;) {
            const auto byte = to_number<std::uint8_t>(text.substr(percent + 1, 2), 16);
            if (!byte || text.size() < percent + 3) refuse("write a % in its credentials as %25");
            plain.append(text.substr(0, percent)) += static_cast<char>(*byte);
            text.remove_prefix(percent + 3);
        }
        return plain.append(text);
    }

    [[noreturn]] void refuse(const std::string& why) const {
        raise(errc::invalid_argument,
              "cannot use the Redis address '" + shown + "': " + why + "; write redis://HOST:PORT");
    }
};

}  // namespace tidegate::detail::redis
