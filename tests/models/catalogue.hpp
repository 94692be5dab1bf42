// The list of models, to which each file adds its own.
#pragma once

#include "machine.hpp"

namespace model {

struct check {
    check(const char* promise, program to_run) noexcept : name(promise), body(to_run) {
        *end = this;
        end = &next;
    }

    static inline constinit check* first = nullptr;
    static inline constinit check** end = &first;

    const char* name;
    program body;
    check* next = nullptr;
};

}  // namespace model
