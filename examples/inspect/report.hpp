// Prints what inspect has found, as text or as JSON.
#pragma once

#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include <tidegate/flow/checkpoint_reader.hpp>

namespace inspect {

struct finding {
    tidegate::checkpoint_info info;
    /// For each stage. None if the state was not read.
    std::optional<std::vector<tidegate::stage_size>> sizes{};
};

void print_findings(std::ostream& out, std::span<const finding> findings, bool as_json);

/// Prints each key on a line of its own as soon as it is read.
void print_keys(std::ostream& out, const tidegate::checkpoint_reader& reader,
                const std::string& stage, bool as_json);

}  // namespace inspect
