// What a client sends: the line "ACCOUNT AMOUNT".
#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>

namespace ledger {

using account_id = std::uint64_t;
using money = std::int64_t;

struct request {
    account_id account = 0;
    money amount = 0;
};

/// None if the line is anything else.
inline std::optional<request> parse_request(const std::string& line) {
    std::istringstream fields(line);
    std::int64_t number = 0;
    money amount = 0;
    if (std::string rest; !(fields >> number >> amount) || number < 0 || fields >> rest) return {};
    return request{static_cast<account_id>(number), amount};
}

}  // namespace ledger
