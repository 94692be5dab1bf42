// A scratch directory for one test, and the stand-ins for s5cmd that run in it.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include <tidegate/adapters/s5cmd.hpp>

#include "support/scoped_variable.hpp"

namespace test {

/// The start of every stand-in. `each_copy ACTION` runs ACTION for each command, with $from and
/// $to set; `report SIZE` prints the record of a success and `refuse TEXT` that of a failure.
inline constexpr const char* fake_prelude = R"sh(#!/bin/sh
here=${0%/*}
for script; do :; done
each_copy() {
    action=$1
    while read -r line; do
        eval "set -- $line"
        shift $(($# - 2))
        from=$1 to=$2
        eval "$action"
    done <"$script"
}
report() { printf '{"success":true,"destination":"%s","object":{"size":%s}}\n' "$to" "$1"; }
refuse() { printf '{"command":"cp %s %s","error":"%s"}\n' "$from" "$to" "$1" >&2; }
)sh";

class workbench {
public:
    workbench() { std::filesystem::create_directory(temporaries_); }

    [[nodiscard]] std::string path(const std::string& name) const { return root_.file(name); }

    std::string write(const std::string& name, const std::string& contents) const {
        tidegate::write_file(tidegate::local_file_system(), path(name), contents,
                             {.overwrite = true});
        return path(name);
    }

    [[nodiscard]] std::string read(const std::string& name) const {
        return tidegate::read_file(tidegate::local_file_system(), path(name));
    }

    /// Options that run `body` in place of s5cmd. Nothing connects to their endpoint.
    [[nodiscard]] tidegate::s5cmd_options fake(const std::string& body) const {
        const std::string program = write("fake s5cmd", fake_prelude + body + '\n');
        std::filesystem::permissions(program, std::filesystem::perms::owner_all);
        return {.path = program, .endpoint = "http://127.0.0.1:1"};
    }

    /// How many entries, hidden or not, there are in `out` and among the temporary files.
    [[nodiscard]] std::ptrdiff_t entries_left() const {
        const auto count = [](const std::string& directory) {
            std::error_code missing;
            return std::distance(std::filesystem::directory_iterator(directory, missing), {});
        };
        return count(path("out")) + count(temporaries_);
    }

private:
    tidegate::detail::s5cmd::private_directory root_{std::filesystem::temp_directory_path()};
    std::string temporaries_ = path("tmp");
    scoped_variable temporaries_variable_{"TMPDIR", temporaries_.c_str()};
};

}  // namespace test
