// Stands in for a remote store. A call takes 1 ms, and one call in 200 is never answered.
#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <unordered_map>
#include <utility>

#include <tidegate/adapters/asio.hpp>

#include "ledger_server/request.hpp"

namespace ledger {

using strand = tidegate::asio_executor<tidegate::io_context_strand>;

/// A call that is stopped has no effect.
class lossy_store {
public:
    explicit lossy_store(strand home) : home_(std::move(home)) {}

    tidegate::lazy<money> get(account_id account, std::stop_token stop) {
        co_await trip(std::move(stop));
        const auto found = balances_.find(account);
        co_return found == balances_.end() ? 0 : found->second;
    }

    tidegate::lazy<void> put(account_id account, money balance, std::stop_token stop) {
        co_await trip(std::move(stop));
        balances_[account] = balance;
    }

    [[nodiscard]] std::uint64_t dropped() const { return calls_ / drop_every; }

    /// Modulo 2 to the 64th.
    [[nodiscard]] std::uint64_t total() const {
        std::uint64_t sum = 0;
        for (const auto& [account, balance] : balances_) sum += static_cast<std::uint64_t>(balance);
        return sum;
    }

private:
    static constexpr std::uint64_t drop_every = 200;

    tidegate::future<void> trip(std::stop_token stop) {
        using namespace std::chrono_literals;
        const bool is_dropped = ++calls_ % drop_every == 0;
        return tidegate::sleep_for(home_, is_dropped ? 24h : 1ms, std::move(stop));
    }

    strand home_;
    std::unordered_map<account_id, money> balances_;
    std::uint64_t calls_ = 0;
};

}  // namespace ledger
