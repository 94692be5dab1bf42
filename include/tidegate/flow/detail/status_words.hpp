// The words and numbers that the texts about a job share.
#pragma once

#include <chrono>
#include <string>

#include <tidegate/core/detail/codec/shape_syntax.hpp>
#include <tidegate/flow/job_status.hpp>

namespace tidegate::detail {

constexpr const char* word_for(part_role role) noexcept {
    if (role == part_role::source) return "source";
    return role == part_role::stage ? "stage" : "sink";
}

/// Such as `stage "totals"`. It has no control characters.
template <class = on_use>
std::string title_of(part_role role, const std::string& name) {
    return word_for(role) + (' ' + quoted_in_shape(name));
}

template <class = on_use>
std::string time_in_words(duration time) {
    const auto count = std::chrono::duration_cast<std::chrono::milliseconds>(time).count();
    return count < 2000 ? std::to_string(count) + " ms" : std::to_string(count / 1000) + " s";
}

}  // namespace tidegate::detail
