// Typed flags over CLI11, whose header is too heavy to include in every example.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "support/duration.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace support {

struct flag {
    std::string name;         ///< "--window"
    std::string placeholder;  ///< what the help calls its value: "DURATION"
    std::string help;
    bool required = false;
};

/// A set of flags. Each is bound to a variable, which keeps its value if the flag is absent.
class command_line {
public:
    explicit command_line(const std::string& description);
    command_line(const command_line&) = delete;
    command_line& operator=(const command_line&) = delete;
    ~command_line();

    /// `read` takes the flag's text, or throws std::invalid_argument, whose message continues a
    /// sentence that starts with the text.
    void add(const flag& spec, std::function<void(const std::string&)> read);
    void add_text(const flag& spec, std::string& target);
    /// Takes no value.
    void add_switch(const flag& spec, bool& target);
    /// A whole number, at least 1.
    void add_count(const flag& spec, std::size_t& target);
    /// A whole number, which may be 0.
    void add_number(const flag& spec, std::uint64_t& target);
    /// A whole number and a unit: ms, s, m, h or d.
    void add_duration(const flag& spec, std::chrono::milliseconds& target, duration_range range);

    /// Throws help_requested for --help, and std::invalid_argument for a bad command line.
    void parse(int argc, const char* const* argv);

private:
    std::unique_ptr<CLI::App> app_;
};

}  // namespace support
