// The variables that s5cmd is started with, some of which are secrets.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <tidegate/adapters/s3/detail/aws_environment.hpp>
#include <tidegate/adapters/s5cmd/detail/commands.hpp>

namespace tidegate::detail::s5cmd {

class environment : public s3::aws_environment {
public:
    /// Each is NAME=VALUE.
    [[nodiscard]] std::vector<std::string> entries() const {
        std::vector<std::string> lines;
        lines.reserve(all().size());
        for (const auto& [name, value] : all()) {
            lines.emplace_back(name).append("=").append(value);
        }
        return lines;
    }

    /// What s5cmd said, made fit for an error: short, and without credentials.
    [[nodiscard]] std::string quotable(std::string text) const {
        // The longest first, in case it holds another.
        for (const char* name : {"AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY",
                                 "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"}) {
            text = replace_all(text, first_of({name}), "[hidden]");
        }
        constexpr std::size_t longest = 500;
        return text.size() > longest ? text.substr(0, longest) + "..." : text;
    }
};

}  // namespace tidegate::detail::s5cmd
