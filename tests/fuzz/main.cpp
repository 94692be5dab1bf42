// fuzz --list
// fuzz --target=NAME [--seed-into=FOLDER] [libFuzzer's flags] [FOLDER or FILE]...
//
// libFuzzer passes over the flags that start with two dashes.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <span>

#include "fuzz/target.hpp"

namespace {

fuzz::target chosen;

std::string flag(std::span<char*> arguments, std::string_view start) {
    for (const std::string_view each : arguments) {
        if (each.starts_with(start)) return std::string(each.substr(start.size()));
    }
    return {};
}

void write_seeds(const std::string& folder) {
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
        std::ofstream file(folder + "/seed-" + std::to_string(++number), std::ios::binary);
        fuzz::require((file << seed).flush().good(), "cannot write a seed");
        chosen.run(seed);
    }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    const std::span arguments(*argv, static_cast<std::size_t>(*argc));
    std::vector<fuzz::target> targets;
    for (const auto& some :
         {fuzz::format_targets(), fuzz::job_targets(), fuzz::upgrade_targets(), fuzz::end_targets(),
          fuzz::inspection_targets(), fuzz::text_targets(), fuzz::example_targets()}) {
        targets.insert(targets.end(), some.begin(), some.end());
    }

    const std::string name = flag(arguments, "--target=");
    const auto found = std::ranges::find(targets, name, &fuzz::target::name);
    if (found == targets.end()) {
        for (const fuzz::target& each : targets) std::cout << each.name << '\n';
        std::exit(arguments.back() == std::string_view("--list") ? 0 : 2);
    }
    chosen = *found;
    if (const auto folder = flag(arguments, "--seed-into="); !folder.empty()) write_seeds(folder);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        chosen.run({reinterpret_cast<const char*>(data), size});
    } catch (const std::exception& refusal) {
        if (!chosen.is_documented(refusal)) throw;
    }
    return 0;
}
// NOLINTEND(readability-identifier-naming)
