// The events of an auction site. Event number i depends on the seed and on i alone, so any engine
// can make the same ones. bench/nexmark/README.md defines them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>

#include <tidegate/flow.hpp>

namespace nexmark {

using number = std::int64_t;

struct short_text {
    [[nodiscard]] std::string str() const { return {letters.data(), size}; }

    std::array<char, 15> letters;
    std::uint8_t size;
};

struct person {
    number id;
    short_text name;
    std::string_view city;
    std::string_view state;
};

struct auction {
    number id;
    number seller;
    number category;
    number expires;
    short_text item;
};

struct bid {
    number auction;
    number bidder;
    number price;
    std::string_view channel;
};

struct event {
    number time;
    std::variant<person, auction, bid> what;
};

inline constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

/// SplitMix64's mixing function.
constexpr std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ bits >> 30U) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27U) * 0x94D049BB133111EB;
    return bits ^ bits >> 31U;
}

class event_maker {
public:
    event_maker(std::uint64_t seed, std::uint64_t index)
        : first_word_(seed + (3 * index + 1) * golden_ratio),
          words_{mix(first_word_), mix(first_word_ + golden_ratio)},
          group_(static_cast<number>(index / 50)),
          place_(static_cast<number>(index % 50)),
          time_(1'700'000'000'000 + static_cast<number>(index / 10) - delay()) {}

    [[nodiscard]] number time() const { return time_; }

    [[nodiscard, gnu::always_inline]] event make() const {
        if (place_ > 3) return {time_, make_bid()};
        if (place_ > 0) return {time_, make_auction()};
        return {time_, make_person()};
    }

private:
    [[nodiscard]] person make_person() const {
        static constexpr std::array<std::string_view, 8> cities{
            "Astoria", "Boise", "Casper", "Eugene", "Fresno", "Olympia", "Tacoma", "Yuma"};
        static constexpr std::array<std::string_view, 6> states{"AZ", "CA", "ID", "OR", "WA", "WY"};
        return {group_, text(6 + pick(1, 7)), one_of(2, cities), one_of(3, states)};
    }

    [[nodiscard]] auction make_auction() const {
        return {3 * group_ + place_ - 1,
                choose(pick(1, 4) > 0, hundreds(group_), near(2, group_, 1'000)), 10 + pick(3, 5),
                time_ + 1 + pick(4, 333), text(8 + pick(5, 8))};
    }

    [[nodiscard, gnu::always_inline]] bid make_bid() const {
        static constexpr std::array<number, 6> scales{1, 10, 100, 1'000, 10'000, 100'000};
        static constexpr std::array<std::string_view, 4> channels{"app", "mail", "phone", "web"};
        const number newest = 3 * group_ + 2;
        const number bidder = choose(pick(3, 4) > 0, hundreds(group_) + 1, near(4, group_, 10'000));
        return {choose(pick(1, 2) > 0, hundreds(newest), near(2, newest, 100)),
                place_ == 49 ? group_ % 2'000 : bidder, (100 + pick(5, 900)) * one_of(6, scales),
                one_of(7, channels)};
    }

    /// The event's random choice number `which`, from 0 to `count - 1`.
    [[nodiscard]] number pick(unsigned which, number count) const {
        return static_cast<number>(words_[which / 4] >> 16 * (which % 4) & 0xFFFFU) * count >> 16;
    }

    template <class T, std::size_t Count>
    [[nodiscard]] T one_of(unsigned which, const std::array<T, Count>& choices) const {
        return choices[static_cast<std::size_t>(pick(which, Count))];
    }

    /// One of the last `span` ids, or of the ten that do not exist yet.
    [[nodiscard]] number near(unsigned which, number newest, number span) const {
        const number low = std::max<number>(0, newest + 1 - span);
        return low + pick(which, newest + 11 - low);
    }

    [[nodiscard]] number delay() const { return choose(pick(0, 10'000) < 999, pick(0, 10'000), 0); }

    [[nodiscard]] short_text text(number length) const {
        short_text made{{}, static_cast<std::uint8_t>(length)};
        std::uint64_t bits = mix(first_word_ + 2 * golden_ratio);
        for (char& letter : made.letters) {
            letter = static_cast<char>('a' + (bits & 15U));
            bits >>= 4U;
        }
        return made;
    }

    static number hundreds(number id) {
        return static_cast<number>(static_cast<std::uint64_t>(id) / 100 * 100);
    }

    /// These choices are coin tosses, which a branch would mispredict.
    static number choose(bool first, number a, number b) { return b ^ ((a ^ b) & -number{first}); }

    std::uint64_t first_word_;
    std::array<std::uint64_t, 2> words_;
    number group_;
    number place_;
    number time_;
};

/// Makes every `splits`-th block of 1,000 events, with a watermark after each.
struct event_split {
    using record = event;
    static constexpr bool never_waits = true;
    static constexpr std::uint64_t block_size = 1'000;

    bool read(tidegate::source_input<event>& input, const std::stop_token& /*stop*/) {
        const std::size_t blocks = std::max<std::size_t>(input.room() / block_size, 1);
        for (std::size_t made = 0; made < blocks && block * block_size < events; ++made) {
            input.add_watermark(add_block(input) - 1'000);
            block += splits;
        }
        return block * block_size < events;
    }

    /// Returns the newest time in the block.
    number add_block(tidegate::source_input<event>& input) const {
        const std::uint64_t end = std::min((block + 1) * block_size, events);
        number newest = 0;
        for (std::uint64_t index = block * block_size; index < end; ++index) {
            const event_maker maker(seed, index);
            input.add_result_of([&] { return maker.make(); });
            newest = std::max(newest, maker.time());
        }
        return newest;
    }

    [[nodiscard]] std::string position() const { return tidegate::encode(block); }
    void resume(std::string_view at) { block = tidegate::decode<std::uint64_t>(at); }

    std::uint64_t seed;
    std::uint64_t events;
    std::uint64_t splits;
    std::uint64_t block;  // the next to make
};

}  // namespace nexmark
