// Brings in the engine, unless the program compiles flow/engine.cpp apart.
#pragma once

#ifdef TIDEGATE_SEPARATE_COMPILATION
#include <tidegate/flow/detail/job_handle.hpp>
#else
#include <tidegate/flow/detail/engine/entry.hpp>
#endif
