// What the tests of the Redis back end share: a job on the tests' own server.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/adapters/redis.hpp>

#include "state/rig.hpp"

namespace state_test {

using namespace std::chrono_literals;
namespace redis = detail::redis;

inline std::string test_server() {
    const char* address = std::getenv("TIDEGATE_TEST_REDIS");
    if (address == nullptr) throw std::runtime_error("run this under .scripts/with_redis");
    return address;
}

inline state_backend_factory on_redis(const std::string& address = test_server(),
                                      std::chrono::milliseconds timeout = 10s) {
    return [=](const any_executor& io, const std::string& job) {
        return redis_backend(io, {address, job, timeout});
    };
}

inline std::exception_ptr failure_of_starting(const state_backend_factory& make) {
    return failure_of([&] { return job_rig(make).kept; });
}

inline bool mentions(std::string_view request, std::string_view word) {
    return request.find(word) != std::string_view::npos;
}

/// A job on an empty server, and a connection for meddling with it.
struct redis_rig {
    /// The strings of the reply.
    lines ask(std::initializer_list<std::string_view> words) {
        const auto replies = link.call(redis::commands().add(words));
        lines texts;
        for (const auto* item : redis::items_of(*replies[0])) {
            texts.emplace_back(redis::text_of(*item));
        }
        return replies[0]->str != nullptr ? lines{std::string(redis::text_of(*replies[0]))} : texts;
    }

    /// Every key on the server, with what it holds.
    lines everything() {
        lines all;
        for (const std::string& key : ask({"KEYS", "*"})) {
            const lines held = ask({key.ends_with(":owners") ? "GET" : "HGETALL", key});
            for (const std::string& each : held) all.emplace_back(key).append(" ").append(each);
        }
        std::ranges::sort(all);
        return all;
    }

    std::exception_ptr failure_of_checking(checkpoint_id id) {
        const auto saved = id == 0 ? std::vector<saved_state>{} : job.kept.at(id).saved;
        return failure_of([&] { job.wait(job.fresh().check(id, {0, 8, 8}, saved, job.where)); });
    }

    /// Checkpoints 1 and 2, and writes after them.
    void work() {
        for (checkpoint_id id = 1; id <= 2; ++id) {
            job.change(id);
            job.checkpoint(id);
        }
        job.change(3);
        job.settle();
    }

    const redis::address server{test_server()};
    redis::connection link{server, 10s};
    const lines flushed = ask({"FLUSHALL"});
    job_rig job{on_redis()};
};

}  // namespace state_test
