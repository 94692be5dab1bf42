// Looks inside a job's checkpoints or a savepoint, with none of the job's code. It changes nothing,
// and the job may be running.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>

#include "inspect/report.hpp"
#include "support/command_line.hpp"
#include "support/run_main.hpp"
#include "support/saved_storage.hpp"

namespace {

struct arguments {
    arguments(int argc, const char* const* argv) {
        support::command_line flags{"Lists and verifies checkpoints, or prints a stage's state."};
        flags.add_text({"DIR", "", "Checkpoints or a savepoint: a directory or s3://BUCKET/PREFIX",
                        /*required=*/true},
                       directory);
        flags.add_text({"--stage", "NAME", "Print this stage's keys, state and timers"}, stage);
        flags.add_number({"--checkpoint", "ID", "Look only at this checkpoint"}, checkpoint);
        flags.add_text({"--redis", "redis://HOST:PORT", "The server, if the state is on Redis"},
                       redis);
        flags.add_switch({"--json", "", "Print JSON"}, as_json);
        flags.parse(argc, argv);
    }

    std::string directory;
    std::string stage;
    std::uint64_t checkpoint = 0;
    std::string redis;
    bool as_json = false;
};

bool can_read_state(const tidegate::checkpoint_info& info, const tidegate::job_storage& storage) {
    return info.backend == "memory" || storage.make_backend;
}

/// Reads all that the checkpoint holds. Adds no finding if its job has retired it meanwhile.
void examine(const tidegate::job_storage& storage, tidegate::checkpoint_info listed,
             tidegate::checkpoint_id id, std::vector<inspect::finding>& findings) try {
    if (!listed.damage.empty() || !can_read_state(listed, storage)) {
        return findings.push_back({listed});
    }
    const tidegate::checkpoint_reader reader(storage, id);
    findings.push_back({reader.info(), reader.sizes()});
} catch (const tidegate::error& failure) {
    if (failure.code() == tidegate::errc::not_found) return;
    if (failure.code() != tidegate::errc::damaged) throw;
    listed.damage = failure.what();
    findings.push_back({listed});
}

[[noreturn]] void fail_for_none(const arguments& given) {
    throw std::runtime_error("'" + given.directory + "' has no checkpoint" +
                             (given.checkpoint != 0 ? " " + std::to_string(given.checkpoint) : ""));
}

void list(const arguments& given, const support::saved_storage& saved) {
    std::vector<inspect::finding> findings;
    for (const tidegate::checkpoint_info& each : saved.checkpoints) {
        if (given.checkpoint != 0 && each.id != given.checkpoint) continue;
        // The newest checkpoint of a running job may be a later one by now.
        examine(saved.storage, each, findings.empty() ? given.checkpoint : each.id, findings);
    }
    if (findings.empty()) fail_for_none(given);
    inspect::print_findings(std::cout, findings, given.as_json);
    for (const inspect::finding& each : findings) {
        if (!each.info.damage.empty()) throw std::runtime_error(each.info.damage);
    }
}

void print_stage(const arguments& given, const support::saved_storage& saved) {
    if (saved.checkpoints.empty()) fail_for_none(given);
    const auto is_on_redis = [](const auto& each) { return each.backend == "redis"; };
    if (given.redis.empty() && std::ranges::any_of(saved.checkpoints, is_on_redis)) {
        throw std::invalid_argument("the state is on Redis; name the server with --redis");
    }
    const tidegate::checkpoint_reader reader(saved.storage, given.checkpoint);
    inspect::print_keys(std::cout, reader, given.stage, given.as_json);
}

void run(const arguments& given) {
    const tidegate::thread_pool io{2, tidegate::sleep_at_once{}};
    const auto saved = support::find_saved(given.directory, given.redis, io.get_executor());
    given.stage.empty() ? list(given, saved) : print_stage(given, saved);
    if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("inspect", [&] { run(arguments(argc, argv)); });
}
