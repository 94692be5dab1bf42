// A check that throws, so that whoever runs many trials can say which of them failed.
#pragma once

#include <stdexcept>
#include <string>

namespace seeded {

inline void insist(bool holds, const std::string& promise) {
    if (!holds) throw std::logic_error("it is not true that " + promise);
}

}  // namespace seeded
