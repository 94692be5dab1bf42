// N/wait: each record calls a service that takes 1 ms, and adds the answer to its key's total.
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include <tidegate/flow.hpp>
#include <tidegate/future.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"
#include "support/temporary_folder.hpp"

namespace bench {
namespace {

constexpr std::uint32_t accounts = 100'000;

/// It takes any number of calls at once, and answers each on its own thread after 1 ms.
class slow_service {
public:
    [[nodiscard]] tidegate::future<std::uint64_t> call(std::uint32_t account) const {
        return tidegate::sleep_for(thread_.get_executor(), std::chrono::milliseconds(1))
            .then(tidegate::inline_executor{}, [account] { return splitmix64(account); });
    }

private:
    tidegate::thread_pool thread_{1, tidegate::sleep_at_once{}};
};

/// For each record, its account's total so far.
std::vector<std::uint64_t> running_totals(std::span<const std::uint32_t> records, auto answer_for) {
    std::vector<std::uint64_t> totals(accounts);
    std::vector<std::uint64_t> rows;
    for (const std::uint32_t account : records) {
        rows.push_back(totals[account] += answer_for(account));
    }
    return rows;
}

// Its cost for each record is the same however many there are, so a round is kept short.
void wait_in_a_loop(benchmark::State& state) {
    const std::vector<std::uint32_t> records = uniform_keys(100, accounts);
    const std::vector<std::uint64_t> expected = running_totals(records, splitmix64);
    tidegate::mailbox main;
    const slow_service service;
    const auto wait_for = [&](std::uint32_t account) {
        return main.run_until(service.call(account));
    };
    measure(state, std::ssize(records),
            [&] { check(running_totals(records, wait_for) == expected); });
}

// A round is a whole job, from the start of its threads to its last checkpoint.
void wait_in_a_flow(benchmark::State& state) {
    const std::vector<std::uint32_t> records = uniform_keys(500'000, accounts);
    const std::vector<std::uint64_t> expected = running_totals(records, splitmix64);
    const temporary_folder folder;
    const slow_service service;
    const auto add_answer = [&service](auto& at, std::uint32_t account) -> tidegate::lazy<void> {
        const std::uint64_t answer = co_await service.call(account);
        at.emit(at.state() += answer);
    };

    tidegate::memory_sink<std::uint64_t> rows;
    const auto round = [&] {
        tidegate::dataflow flow;
        flow.read("records", tidegate::range_source{std::span{records}})
            .key_by([](std::uint32_t account) { return account; })
            .process<std::uint64_t>("totals", add_answer)
            .write("rows", rows);
        tidegate::run(flow, folder.path() + "/checkpoints", {.subtasks = 2});
    };
    measure(state, std::ssize(records), round, [&] {
        check(rows.rows() == expected);
        rows = {};
        std::filesystem::remove_all(folder.path() + "/checkpoints");
    });
}

BENCHMARK(wait_in_a_loop)->Name("N/wait/blocking")->UseRealTime();
BENCHMARK(wait_in_a_flow)->Name("N/wait/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
