// The events that README.md defines. The floor shares no code with the example that it checks.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace bench::nexmark {

using number = std::int64_t;

inline constexpr std::uint64_t seed = 1;
inline constexpr std::uint64_t golden_gamma = 0x9E3779B97F4A7C15;
inline constexpr number first_time = 1'700'000'000'000;
inline constexpr number lag_ms = 1'000;
inline constexpr std::uint64_t block_events = 1'000;

/// SplitMix64's mixing function.
constexpr std::uint64_t mix(std::uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

struct short_text {
    [[nodiscard]] std::string_view view() const { return {letters.data(), size}; }

    std::array<char, 15> letters;
    std::uint8_t size;
};

struct person {
    number id;
    short_text name;
    std::string_view city, state;
};

struct auction {
    number id, seller, category, expires;
    short_text item;
};

struct bid {
    number auction, bidder, price;
    std::string_view channel;
};

enum class event_kind { person, auction, bid };

struct event {
    event() : as_bid{} {}

    event_kind kind = event_kind::bid;
    number time = 0;
    union {
        person as_person;
        auction as_auction;
        bid as_bid;
    };
};

inline void make_event(std::uint64_t i, event& e) {
    static constexpr std::string_view cities[] = {"Astoria", "Boise",   "Casper", "Eugene",
                                                  "Fresno",  "Olympia", "Tacoma", "Yuma"};
    static constexpr std::string_view states[] = {"AZ", "CA", "ID", "OR", "WA", "WY"};
    static constexpr std::string_view channels[] = {"app", "mail", "phone", "web"};
    static constexpr number tens[] = {1, 10, 100, 1'000, 10'000, 100'000};

    const auto word = [&](std::uint64_t j) { return mix(seed + (3 * i + j + 1) * golden_gamma); };
    const std::uint64_t words[] = {word(0), word(1)};
    const auto pick = [&](int k, number n) {
        return static_cast<number>(words[k / 4] >> 16 * (k % 4) & 0xFFFF) * n >> 16;
    };
    const auto near = [&](int k, number newest, number span) {
        const number low = std::max<number>(0, newest + 1 - span);
        return low + pick(k, newest + 11 - low);
    };
    const auto text = [&](number length) {
        short_text made{{}, static_cast<std::uint8_t>(length)};
        std::uint64_t bits = word(2);
        for (char& letter : made.letters) {
            letter = static_cast<char>('a' + (bits & 15));
            bits >>= 4;
        }
        return made;
    };
    // These choices are coin tosses, which a branch would mispredict.
    const auto choose = [](bool first, number a, number b) {
        return b ^ ((a ^ b) & -number{first});
    };
    const auto hundreds = [](number n) {
        return static_cast<number>(static_cast<std::uint64_t>(n) / 100 * 100);
    };

    const auto group = static_cast<number>(i / 50);
    const auto place = static_cast<number>(i % 50);
    const number delay = pick(0, 10'000);
    e.time = first_time + static_cast<number>(i / 10) - choose(delay < 999, delay, 0);
    if (place == 0) {
        e.kind = event_kind::person;
        e.as_person = {group, text(6 + pick(1, 7)), cities[pick(2, 8)], states[pick(3, 6)]};
    } else if (place <= 3) {
        e.kind = event_kind::auction;
        e.as_auction = {3 * group + place - 1,
                        choose(pick(1, 4) > 0, hundreds(group), near(2, group, 1'000)),
                        10 + pick(3, 5), e.time + 1 + pick(4, 333), text(8 + pick(5, 8))};
    } else {
        const number newest = 3 * group + 2;
        e.kind = event_kind::bid;
        e.as_bid = {choose(pick(1, 2) > 0, hundreds(newest), near(2, newest, 100)),
                    choose(pick(3, 4) > 0, hundreds(group) + 1, near(4, group, 10'000)),
                    (100 + pick(5, 900)) * tens[pick(6, 6)], channels[pick(7, 4)]};
        if (place == 49) e.as_bid.bidder = group % 2'000;
    }
}

/// Makes whole events, since the optimiser cannot see which fields a query reads.
/// Returns the newest time among them.
[[gnu::noinline]] inline number make_block(std::uint64_t first, std::span<event> block) {
    number newest = 0;
    for (event& e : block) {
        make_event(first++, e);
        newest = std::max(newest, e.time);
        asm volatile("" : : "r"(&e) : "memory");
    }
    return newest;
}

}  // namespace bench::nexmark
