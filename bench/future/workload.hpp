// The sizes of the workloads F1 to F7, which tidegate and its peer share.
#pragma once

#include <chrono>

#include "support/harness.hpp"

namespace bench {

inline constexpr int pairs_per_round = 1'000;          // F1
inline constexpr int chain_length = 100;               // F2 and F3
inline constexpr int requests_per_round = 20'000;      // F4
inline constexpr int fan_in = 1'000;                   // F5
inline constexpr int calls_per_round = 10'000;         // F6
inline constexpr int deadlines_per_round = 1'000;      // F7
inline constexpr std::chrono::seconds time_limit{10};  // F7

/// Keeps the score of one round of F4, in which each answer launches the next request.
class closed_loop {
public:
    /// Takes one of the round's requests, if any is left.
    bool start() {
        if (started_ == requests_per_round) return false;
        ++started_;
        return true;
    }

    /// Takes an answer, which must be 1. Returns whether it was the last.
    bool finish(int answer) {
        check(answer == 1);
        return ++finished_ == requests_per_round;
    }

    bool done() const { return finished_ == requests_per_round; }

private:
    int started_ = 0;
    int finished_ = 0;
};

}  // namespace bench
