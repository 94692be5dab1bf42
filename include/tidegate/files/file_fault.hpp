// How a test makes one step of a `memory_file_system` fail or wait.
//
//     tidegate::memory_file_system files;
//     files.set_fault([](tidegate::file_step step, const std::string& path) {
//         if (step == tidegate::file_step::commit) throw std::runtime_error("no room for " + path);
//     });
#pragma once

#include <string>

#include <tidegate/core/callback.hpp>

namespace tidegate {

/// Only a file system that `can_lose_power` has the step `sync`, whose path is a directory. That
/// step also ends each commit that syncs, when the file has appeared already.
enum class file_step { open, read, create, write, commit, list, remove, sync };

/// Sees a step before it has any effect, on the thread that takes it and with no lock held. If it
/// throws, the step fails with that exception. It may block, and may use the file system.
using file_fault = callback<void(file_step, const std::string& path)>;

}  // namespace tidegate
