// The records of the enrich example, and the check of what comes out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include <tidegate/order/map_options.hpp>

#include "enrich/lookup_service.hpp"

namespace lookup {

inline constexpr std::size_t customers = 64;

/// Orders are numbered from 0, in the order of the stream.
struct order {
    std::uint64_t number;

    [[nodiscard]] std::size_t customer() const { return number % customers; }
};

struct priced_order : order {
    std::uint64_t price;
};

/// Throws at the first record that is wrong, repeated or out of the order asked for.
class output_check {
public:
    output_check(std::size_t records, tidegate::map_order asked) : asked_(asked), seen_(records) {}

    void add(const priced_order& out) {
        require(out.price == price_of(out.number), out.number, "has the wrong price");
        require(!seen_.at(out.number), out.number, "came out twice");
        require(is_in_turn(out), out.number, "came out too early");
        seen_[out.number] = true;
    }

    void finish() const {
        for (std::size_t number = 0; number < seen_.size(); ++number) {
            require(seen_[number], number, "never came out");
        }
    }

private:
    static void require(bool holds, std::uint64_t number, const char* fault) {
        if (!holds) throw std::runtime_error("order " + std::to_string(number) + ' ' + fault);
    }

    /// Whether the order that has to come out before this one, if any, has.
    [[nodiscard]] bool is_in_turn(const order& out) const {
        if (asked_ == tidegate::map_order::unordered) return true;
        const std::size_t step = asked_ == tidegate::map_order::by_key ? customers : 1;
        return out.number < step || seen_[out.number - step];
    }

    tidegate::map_order asked_;
    std::vector<bool> seen_;
};

}  // namespace lookup
