// s5cmd as it was configured, and one run of it.
#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/s5cmd/detail/child_process.hpp>
#include <tidegate/adapters/s5cmd/detail/commands.hpp>
#include <tidegate/adapters/s5cmd/detail/environment.hpp>
#include <tidegate/adapters/s5cmd/detail/private_directory.hpp>
#include <tidegate/adapters/s5cmd/detail/replies.hpp>
#include <tidegate/adapters/s5cmd/detail/store.hpp>
#include <tidegate/adapters/s5cmd/options.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::s5cmd {

struct transcript {
    replies answers;
    ending end;
    environment variables;  ///< Those of this run, which know the secrets that it may print.
};

class program {
public:
    program(s5cmd_options options, store where)
        : options_(std::move(options)), store_(std::move(where)) {
        require_positive(options_.max_batch_files, "s5cmd_options::max_batch_files");
        require_positive(options_.max_batch_bytes, "s5cmd_options::max_batch_bytes");
        if (options_.stall_timeout.count() <= 0 ||
            options_.stall_timeout > std::chrono::hours(24)) {
            raise(errc::invalid_argument,
                  "s5cmd_options::stall_timeout must be above 0 and at most 24 hours");
        }
        store_.variables.set("AWS_EC2_METADATA_DISABLED", "true");
    }

    [[nodiscard]] const s5cmd_options& options() const noexcept { return options_; }

    /// Commands and replies go through files: s5cmd ignores SIGTERM while it reads an open pipe.
    [[nodiscard]] transcript run(std::span<const command> commands,
                                 const std::stop_token& stop) const {
        if (!store_.refusal.empty()) raise(errc::invalid_argument, store_.refusal);
        const store now = with_credentials(store_);
        const private_directory scratch(std::filesystem::temp_directory_path());
        const std::string script = scratch.file("commands");
        write_script(script, commands);
        const invocation call{arguments(now.flags, script), now.variables.entries(),
                              scratch.file("output"), scratch.file("errors")};
        transcript done{
            replies(commands),
            child_process(call).wait(stop, longest_silence(commands), options_.kill_grace),
            now.variables};
        for (const std::string& path : {call.error_file, call.output_file}) {
            std::ifstream printed(path);
            if (!printed) raise_errno(errno, "read", path);
            done.answers.read(printed);
        }
        return done;
    }

private:
    static store with_credentials(store where) {
        if (!where.credentials) return where;
        const s3_credentials keys = where.credentials();
        where.variables.set_credentials(keys);
        if (keys.access_key_id.empty()) where.flags.emplace_back("--no-sign-request");
        return where;
    }

    [[nodiscard]] std::chrono::milliseconds longest_silence(
        std::span<const command> commands) const {
        std::uint64_t bytes = 0;
        for (const command& each : commands) bytes += each.bytes_within_store;
        constexpr std::uint64_t copied_per_timeout = std::uint64_t{256} << 20U;
        return options_.stall_timeout * static_cast<std::int64_t>(1 + bytes / copied_per_timeout);
    }

    [[nodiscard]] std::vector<std::string> arguments(const std::vector<std::string>& flags,
                                                     const std::string& script) const {
        std::vector words{options_.path};
        words.insert(words.end(), options_.extra_arguments.begin(), options_.extra_arguments.end());
        // Ours come last, so that they win. Only this level reports a copy that was skipped.
        words.insert(words.end(), flags.begin(), flags.end());
        words.insert(words.end(), {"--json", "--log", "debug", "run", script});
        return words;
    }

    static void write_script(const std::string& path, std::span<const command> commands) {
        std::ofstream script(path);
        for (const command& each : commands) script << each.line << '\n';
        if (!script.flush()) raise_errno(errno, "write", path);
    }

    s5cmd_options options_;
    store store_;
};

}  // namespace tidegate::detail::s5cmd
