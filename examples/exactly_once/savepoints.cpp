#include "exactly_once/savepoints.hpp"

#include <iostream>
#include <stdexcept>
#include <string>
#include <utility>

#include <tidegate/flow/savepoint.hpp>

#include "support/saved_storage.hpp"

namespace exactly_once {
namespace {

/// A savepoint on the checkpoints' file system leaves that to the job, which can then tell whether
/// the two directories are one.
tidegate::saved_point savepoint_of(const arguments& given) {
    support::check_location(given.savepoint);
    if (tidegate::is_local_path(given.savepoint) == tidegate::is_local_path(given.checkpoint_dir)) {
        return tidegate::savepoint_in(given.savepoint);
    }
    return tidegate::savepoint_in(given.savepoint, support::file_system_for(given.savepoint));
}

bool has_checkpoints(const std::string& directory) {
    return !tidegate::list_checkpoints({directory, support::file_system_for(directory)}).empty();
}

}  // namespace

tidegate::job_options with_savepoints(tidegate::job_options options, const arguments& given,
                                      const tidegate::any_executor& io) {
    if (!given.savepoint.empty()) options.save_to = savepoint_of(given);
    if (given.from.empty()) {
        if (given.from_checkpoint == 0) return options;
        throw std::invalid_argument("--from-checkpoint needs --from, the directory that has it");
    }
    const std::string redis = given.state.is_redis() ? given.state.where : "";
    options.start_from = tidegate::checkpoint_in(support::find_saved(given.from, redis, io).storage,
                                                 given.from_checkpoint);
    const char* note = has_checkpoints(given.checkpoint_dir)
                           ? "', so it goes on; to go back there, give a new --checkpoint-dir\n"
                           : "'\n";
    options.on_start = [&given, note, report = std::move(options.on_start)](const auto& from) {
        std::cerr << "the job has started from '" << given.from << note;
        report(from);
    };
    return options;
}

}  // namespace exactly_once
