// The keys, the states and the right result of X4 to X7. UniformKeys.java is X5 for Flink.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/flow/job_options.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {

struct key_state {
    /// Each word depends on its earlier value, and does not compress.
    void update(std::uint64_t key, std::size_t word_count) {
        ++count;
        words.resize(word_count);
        for (std::size_t i = 0; i < word_count; ++i) words[i] = mix_next(words[i] + key + i);
    }

    /// The hash that bench/nexmark/README.md gives the row (key, count, last word).
    [[nodiscard]] std::uint64_t row(std::uint64_t key) const {
        return mix_next(mix_next(mix_next(key) + count) + (words.empty() ? 0 : words.back()));
    }

    std::uint64_t count = 0;
    std::vector<std::uint64_t> words;

    TIDEGATE_FIELDS(count, words);
};

/// Few records give a row, so that the output costs little.
constexpr bool gives_row(std::uint64_t key, std::uint64_t count) {
    return (key + count) % 1024 == 0;
}

struct digest {
    void add(std::uint64_t row) {
        ++rows;
        checksum += row;
    }
    bool operator==(const digest&) const = default;

    std::uint64_t rows = 0;
    std::uint64_t checksum = 0;
};

struct state_workload {
    enum kinds { pause, uniform, hot, cached };

    /// `size` counts records. Those of `pause` each have a new key, and more records follow them.
    state_workload(const std::string& name, std::uint64_t size) : records(size) {
        check(size >= 100, "the size must be at least 100");
        if (name == "pause") {
            kind = pause;
            keys = size;
        } else if (name == "uniform") {
            kind = uniform;
            keys = size / 2;
            words = 11;
            memory_budget = std::size_t{32} << 20U;
        } else {
            check(name == "hot" || name == "cached", "there is no such workload");
            kind = name == "hot" ? hot : cached;
            keys = name == "hot" ? 1 : 100'000;
            checkpoint_every = std::chrono::milliseconds(200);
        }
    }

    /// The first records visit each key once, in a scattered order.
    [[nodiscard]] std::uint64_t key_of(std::uint64_t number) const {
        constexpr std::uint64_t prime = 2'654'435'761;
        if (number < keys) return number * prime % keys;
        return kind == pause ? number % (keys / 100) * 100 : mix_next(number) % keys;
    }

    /// The result of so many records, by a plain loop.
    [[nodiscard]] digest digest_of(std::uint64_t total) const {
        digest expected;
        std::vector<std::uint64_t> counts(keys);
        for (std::uint64_t number = 0; number < total; ++number) {
            const std::uint64_t key = key_of(number);
            if (!gives_row(key, ++counts[key])) continue;
            key_state state{words == 0 ? counts[key] : 0, {}};
            while (state.count < counts[key]) state.update(key, words);
            expected.add(state.row(key));
        }
        return expected;
    }

    kinds kind = pause;
    std::uint64_t records;
    std::uint64_t keys = 0;
    std::size_t words = 0;
    std::size_t memory_budget = tidegate::job_options{}.memory_budget;
    std::chrono::milliseconds checkpoint_every{1000};
};

}  // namespace bench
