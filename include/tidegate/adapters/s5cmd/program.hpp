// s5cmd as it was configured: its arguments, its environment, and one run of it.
#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <unistd.h>

#include <tidegate/adapters/s5cmd/child_process.hpp>
#include <tidegate/adapters/s5cmd/commands.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/adapters/s5cmd/private_directory.hpp>
#include <tidegate/adapters/s5cmd/replies.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s5cmd {

struct transcript {
    replies answers;
    std::string ending;  ///< As in "exited with status 1".
};

/// Takes its copy of the environment when it is made.
class program {
public:
    explicit program(s5cmd_options options) : options_(std::move(options)) {
        inherit_environment();
        variables_["AWS_EC2_METADATA_DISABLED"] = "true";
        set("S3_ENDPOINT_URL",
            given_or(options_.endpoint,
                     {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT_URL"}));
        set("AWS_REGION", given_or(options_.region, {"AWS_REGION", "AWS_DEFAULT_REGION"}));
        if (const auto& credentials = options_.credentials) {
            set("AWS_ACCESS_KEY_ID", credentials->access_key_id);
            set("AWS_SECRET_ACCESS_KEY", credentials->secret_access_key);
            set("AWS_SESSION_TOKEN", credentials->session_token);
        }
    }

    [[nodiscard]] const s5cmd_options& options() const noexcept { return options_; }

    /// Commands and replies go through files: s5cmd ignores SIGTERM while it reads an open pipe.
    [[nodiscard]] transcript run(std::span<const command> commands,
                                 const std::stop_token& stop) const {
        require_store();
        const private_directory scratch(std::filesystem::temp_directory_path());
        const std::string script = scratch.file("commands");
        write_script(script, commands);
        const invocation call{arguments(script), environment(), scratch.file("output"),
                              scratch.file("errors")};
        transcript done{replies(commands), child_process(call).wait(stop, options_.kill_grace)};
        for (const std::string& path : {call.error_file, call.output_file}) {
            std::ifstream printed(path);
            if (!printed) raise_errno(errno, "read", path);
            done.answers.read(printed);
        }
        return done;
    }

    /// What s5cmd said, made fit for an error: short, and without credentials.
    [[nodiscard]] std::string quotable(std::string text) const {
        // The longest first, in case it holds another.
        for (const char* name : {"AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY",
                                 "AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY"}) {
            text = replace_all(text, given_or("", {name}), "[hidden]");
        }
        constexpr std::size_t longest = 500;
        return text.size() > longest ? text.substr(0, longest) + "..." : text;
    }

private:
    void inherit_environment() {
        for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
            const std::string_view text = *entry;
            if (const std::size_t equals = text.find('='); equals != std::string_view::npos) {
                variables_.emplace(text.substr(0, equals), text.substr(equals + 1));
            }
        }
    }

    [[nodiscard]] std::string given_or(const std::string& given,
                                       std::initializer_list<const char*> names) const {
        if (!given.empty()) return given;
        for (const char* name : names) {
            const auto found = variables_.find(name);
            if (found != variables_.end() && !found->second.empty()) return found->second;
        }
        return {};
    }

    void set(const std::string& name, const std::string& value) {
        variables_.erase(name);
        if (!value.empty()) variables_.emplace(name, value);
    }

    // Otherwise a forgotten setting would send the bucket's name, or the files, to Amazon.
    void require_store() const {
        if (variables_.contains("S3_ENDPOINT_URL") || variables_.contains("AWS_REGION")) return;
        raise(errc::invalid_argument,
              "s5cmd has neither an endpoint nor a region; set one in s5cmd_options, or set "
              "AWS_ENDPOINT_URL or AWS_REGION");
    }

    [[nodiscard]] std::vector<std::string> arguments(const std::string& script) const {
        std::vector words{options_.path};
        words.insert(words.end(), options_.extra_arguments.begin(), options_.extra_arguments.end());
        // Ours come last, so that they win. Only this level reports a copy that was skipped.
        words.insert(words.end(), {"--json", "--log", "debug", "run", script});
        return words;
    }

    [[nodiscard]] std::vector<std::string> environment() const {
        std::vector<std::string> entries;
        entries.reserve(variables_.size());
        for (const auto& [name, value] : variables_) {
            entries.emplace_back(name).append("=").append(value);
        }
        return entries;
    }

    static void write_script(const std::string& path, std::span<const command> commands) {
        std::ofstream script(path);
        for (const command& each : commands) script << each.line << '\n';
        if (!script.flush()) raise_errno(errno, "write", path);
    }

    s5cmd_options options_;
    std::map<std::string, std::string> variables_;
};

}  // namespace tidegate::detail::s5cmd
