// The compiler checks the signatures of a file system or a copier, but not its behaviour. These
// functions check that it keeps the promises of its concept. They need no test framework.
//
//     for (const std::string& broken : tidegate::check_file_system(files, "scratch")) {
//         std::cerr << broken << '\n';
//     }
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/conformance/copier_checks.hpp>
#include <tidegate/files/detail/conformance/file_system_checks.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>

namespace tidegate {

/// One line for each broken promise, so none if `files` conforms. Blocks, and starts a few threads.
///
/// It works in new directories under `scratch_directory`, on files of up to 5 MiB, and removes them
/// again. An awkward name may be declined with `errc::invalid_argument`. A store that has no
/// directories may hold both `a` and `a/b`. That `sync` survives a loss of power is not checked.
template <class Use = detail::on_use>
std::vector<std::string> check_file_system(any_file_system files,
                                           const std::string& scratch_directory) {
    using namespace detail::conformance;
    std::vector<std::string> broken;
    const any_file_system subject = std::move(files);
    for (const auto& [promise, check] : file_system_checks<Use>::promises) {
        note_if_broken(broken, promise, [&, check = check] {
            scratch place(subject, scratch_directory);
            check(place);
        });
    }
    return broken;
}

/// The same for a copier, from under one directory to under the other. `files` reaches both and
/// conforms itself. The copier may decline awkward names in `can_copy`, but not plain ones.
template <class Use = detail::on_use>
std::vector<std::string> check_file_copier(any_file_copier copier, any_file_system files,
                                           const std::string& source_directory,
                                           const std::string& destination_directory) {
    using namespace detail::conformance;
    std::vector<std::string> broken;
    const any_file_copier subject = std::move(copier);
    const any_file_system store = std::move(files);
    for (const auto& [promise, check] : copier_checks<Use>::promises) {
        note_if_broken(broken, promise, [&, check = check] {
            copy_trial<> trial{subject, {store, source_directory}, {store, destination_directory}};
            check(trial);
        });
    }
    return broken;
}

}  // namespace tidegate
