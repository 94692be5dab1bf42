// A state back end makes promises that its concept cannot check, about order, snapshots and damage.
// This header checks them, and needs no test framework.
//
//     const auto make = [](const tidegate::any_executor& io, const std::string& /*job*/) {
//         return tidegate::memory_backend(io);
//     };
//     const auto broken = tidegate::check_state_backend(make, files, "scratch");
//     for (const std::string& line : broken) std::puts(line.c_str());
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/conformance/checks.hpp>
#include <tidegate/checkpoint/detail/conformance/trial.hpp>

namespace tidegate {

/// One line for each broken promise, so none if the back ends that `make` gives conform. Blocks,
/// and is their I/O executor meanwhile, so call it outside any task.
///
/// It plays the store in new directories under `scratch_directory`, and removes them again. It uses
/// the job names "conformance" and "conformance:other", and leaves both empty.
inline std::vector<std::string> check_state_backend(const state_backend_factory& make,
                                                    const any_file_system& files,
                                                    const std::string& scratch_directory) {
    using namespace detail::conformance;
    std::vector<std::string> broken;
    for (const auto& [promise, check] : state_backend_promises) {
        note_if_broken(broken, promise, [&, check = check] {
            state_trial trial(make, files, scratch_directory);
            trial.resume(0, 1);
            check(trial);
        });
    }
    return broken;
}

}  // namespace tidegate
