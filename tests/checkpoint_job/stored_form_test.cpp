// A logic sees its records and state as their codecs give them back, with or without a restart.
#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tidegate/checkpoint.hpp>
#include <tidegate/executor.hpp>

#include "support/catch.hpp"

namespace {
namespace stored_form {

struct whole {
    char flag = 0;
    std::optional<double> amount;
    TIDEGATE_FIELDS(flag, amount);
};

struct partial {
    int kept = 0;
    int lost = 0;
    TIDEGATE_FIELDS(kept);
};

struct partial_without_default {
    struct number {
        explicit number(int given) : value(given) {}
        int value;
    };

    int kept = 0;
    number lost{0};
    TIDEGATE_FIELDS(kept);
};

/// A vector of these claims that it can be copied, and cannot.
struct move_only {
    int kept = 0;
    std::unique_ptr<int> lost;
    TIDEGATE_FIELDS(kept);
};

using tidegate::detail::survives_codec;
static_assert(survives_codec<std::map<std::string, std::vector<std::pair<int, whole>>>>());
static_assert(survives_codec<std::tuple<std::set<int>, std::array<std::chrono::seconds, 2>>>());
static_assert(!survives_codec<std::map<int, partial>>() && !survives_codec<std::tuple<partial>>());
static_assert(!survives_codec<partial_without_default>());
static_assert(!survives_codec<std::unordered_set<int>>());

struct three_records {
    static bool read(tidegate::job_input<int, partial>& input, const std::stop_token& /*stop*/) {
        for (int count = 0; count < 3; ++count) input.add(1, {1, 1});
        return false;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}
};

std::string text_of(const partial& value) {
    return std::to_string(value.kept) + '/' + std::to_string(value.lost) + ' ';
}

struct in_place {
    using key = int;
    using record = partial;
    using state = partial;

    static void on_record(tidegate::job_task<key, state>& at, const record& given) {
        at.emit(text_of(given) + text_of(at.state()));
        at.state() = {at.state().kept + 1, 7};
    }
};

struct by_futures {
    using key = int;
    using record = partial;
    using state = std::vector<move_only>;

    static tidegate::lazy<void> on_record(tidegate::job_task<key, state>& at, record given) {
        state all = (co_await at.read()).value_or(state{});
        const bool has_lost = all.empty() || !all.back().lost;
        at.emit(text_of(given) + text_of({static_cast<int>(all.size()), has_lost ? 0 : 1}));
        all.push_back({1, std::make_unique<int>()});
        co_await at.write(all);
    }
};

TEMPLATE_TEST_CASE("a member that a codec leaves out never reaches the next call", "[keyed_job]",
                   in_place, by_futures) {
    const tidegate::memory_output output;
    tidegate::mailbox loop;
    const auto here = loop.get_executor();
    tidegate::keyed_job job{three_records{},
                            TestType{},
                            output,
                            {here, here, here, tidegate::memory_file_system{}, "job"}};
    loop.run_until(job.run());
    CHECK(output.contents() == "1/0 0/0 1/0 1/0 1/0 2/0 ");
}

}  // namespace stored_form
}  // namespace
