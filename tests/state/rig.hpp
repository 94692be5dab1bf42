// What the tests of state share: a job that checks itself against a model, and golden files.
#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/backend_conformance.hpp>
#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/files.hpp>

#include "support/catch.hpp"

namespace state_test {

using namespace tidegate;
using detail::conformance::failure_of;
using detail::conformance::sample;
using detail::conformance::state_trial;
using lines = std::vector<std::string>;

inline any_state_backend in_memory(const any_executor& io, const std::string& /*job*/) {
    return memory_backend(io);
}

/// One empty subtask, with its store in memory.
struct job_rig : state_trial {
    explicit job_rig(state_backend_factory factory, std::string name = "job")
        : state_trial(std::move(factory), memory_file_system(), "mem://store", std::move(name)) {
        resume(0, 1);
    }

    std::exception_ptr failure_of_writing(const std::string& key = "key 0") {
        return failure_of([&] { wait(subtasks[0].apply({write(key, "late")})); });
    }

    std::exception_ptr failure_of_restoring(checkpoint_id id) {
        return try_restore(id, kept.at(id).saved);
    }
};

inline void check_failure(const std::exception_ptr& failure, errc code, const std::string& text) {
    CHECK_THAT(describe(failure), Contains(text));
    CHECK(error_code_of(failure) == code);
}

inline std::string golden(const std::string& name) {
    return read_file(local_file_system(), TIDEGATE_TEST_DIR "/state/golden/" + name);
}

inline inline_bytes as_handle(const std::string& text) {
    const const_bytes bytes = detail::text_as_bytes(text);
    return {{bytes.begin(), bytes.end()}};
}

/// What the golden snapshots of checkpoint 7 hold.
inline state_batch golden_writes() {
    return {state_trial::write("apple", "red"), state_trial::write("", "no key"),
            state_trial::write(std::string("a\0b", 3), "")};
}

/// Restores a golden snapshot in place of the one that `job` has just made of the same writes.
inline void check_golden_restores(job_rig& job, const saved_state& saved) {
    job.kept.at(7).saved = {saved};
    job.resume(7, 1);
    CHECK_NOTHROW(job.verify());
}

}  // namespace state_test
