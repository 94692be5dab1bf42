// A parser under the fuzzer, and what the targets share.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include <tidegate/core/error.hpp>

namespace fuzz {

using inputs = std::vector<std::string>;

struct target {
    std::string_view name;
    void (*run)(std::string_view input);
    /// Inputs that `run` must accept, which shows that it gets to the end of its parser.
    inputs (*seeds)();
    bool (*is_documented)(const std::exception& refusal);
};

std::vector<target> format_targets();
std::vector<target> job_targets();
std::vector<target> upgrade_targets();
std::vector<target> end_targets();
std::vector<target> inspection_targets();
std::vector<target> text_targets();
std::vector<target> example_targets();

template <tidegate::errc... Codes>
bool with_code(const std::exception& refusal) {
    const auto* failure = dynamic_cast<const tidegate::error*>(&refusal);
    return failure != nullptr && ((failure->code() == Codes) || ...);
}

template <std::derived_from<std::exception>... Types>
bool of_type(const std::exception& refusal) {
    return ((typeid(refusal) == typeid(Types)) || ...);
}

inline void require(bool holds, const char* promise) {
    if (!holds) tidegate::detail::abort_with(promise);
}

/// The way back may not throw, not even what the way there may.
inline void round_trip(std::predicate auto is_same) noexcept {
    require(is_same(), "what was read must be the same when it is written and read again");
}

/// Marks, unlike lengths, stay right when the fuzzer makes a part longer or shorter.
inline constexpr std::string_view part_mark = "<P>";

/// At least `least` parts, of which the missing ones are empty.
inline inputs split(std::string_view input, std::size_t least = 1,
                    std::string_view mark = part_mark) {
    inputs parts;
    for (std::size_t at = 0; (at = input.find(mark)) != std::string_view::npos;) {
        parts.emplace_back(input.substr(0, at));
        input.remove_prefix(at + mark.size());
    }
    parts.emplace_back(input);
    if (parts.size() < least) parts.resize(least);
    return parts;
}

inline std::string join(const inputs& parts, std::string_view mark = part_mark) {
    std::string input;
    for (const std::string& part : parts) input.append(part).append(mark);
    return input.substr(0, input.size() - mark.size());
}

/// `path` is under tests/.
inline std::string golden(const std::string& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(TIDEGATE_TEST_DIR "/" + path, std::ios::binary).rdbuf();
    require(bytes.good(), "a golden file is missing");
    return bytes.str();
}

}  // namespace fuzz
