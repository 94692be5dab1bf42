// Brings in the code for savepoints, unless the program compiles flow/engine.cpp apart.
#pragma once

#ifdef TIDEGATE_SEPARATE_COMPILATION
#include <tidegate/flow/detail/savepoint/calls.hpp>
#else
#include <tidegate/flow/detail/savepoint/entry.hpp>
#endif
