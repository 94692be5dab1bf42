// Binds flags to CLI11, and checks counts.
#include "support/command_line.hpp"

#include <charconv>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "support/run_main.hpp"
#include "support/text.hpp"

namespace support {
namespace {

using std::chrono::milliseconds;

// CLI11's own conversions would read 010 as octal, so numbers go through from_chars.
std::size_t parse_count(std::string_view text, std::size_t least) {
    std::size_t count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error == std::errc::result_out_of_range) throw std::invalid_argument("is too large");
    if (error != std::errc{} || end != text.end() || count < least) {
        throw std::invalid_argument(fmt::format("is not a whole number of at least {}", least));
    }
    return count;
}

}  // namespace

command_line::command_line(const std::string& description)
    : app_(std::make_unique<CLI::App>(description)) {}

command_line::~command_line() = default;

void command_line::add(const flag& spec, std::function<void(const std::string&)> read) {
    const auto read_or_explain = [name = spec.name, read = std::move(read)](const auto& texts) {
        try {
            read(texts.front());
        } catch (const std::invalid_argument& problem) {
            throw std::invalid_argument(
                fmt::format("{}: {} {}", name, excerpt(texts.front()), problem.what()));
        }
        return true;
    };
    app_->add_option(spec.name, CLI::callback_t{read_or_explain}, spec.help)
        ->type_name(spec.placeholder)
        ->required(spec.required);
}

void command_line::add_text(const flag& spec, std::string& target) {
    add(spec, [&target](const std::string& text) { target = text; });
}

void command_line::add_switch(const flag& spec, bool& target) {
    app_->add_flag(spec.name, target, spec.help);
}

void command_line::add_count(const flag& spec, std::size_t& target) {
    add(spec, [&target](const std::string& text) { target = parse_count(text, 1); });
}

void command_line::add_number(const flag& spec, std::uint64_t& target) {
    add(spec, [&target](const std::string& text) { target = parse_count(text, 0); });
}

void command_line::add_duration(const flag& spec, milliseconds& target, duration_range range) {
    add(spec, [&target, range](const std::string& text) { target = parse_duration(text, range); });
}

void command_line::parse(int argc, const char* const* argv) {
    app_->name(std::filesystem::path{*argv}.filename());
    try {
        app_->parse(argc, argv);
    } catch (const CLI::CallForHelp&) {
        throw help_requested(app_->help());
    } catch (const CLI::ParseError& problem) {
        throw std::invalid_argument(fmt::format("{}; see --help", problem.what()));
    }
}

}  // namespace support
