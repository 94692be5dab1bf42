#include "nexmark/queries.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace nexmark {
namespace {

using namespace std::chrono_literals;
using tidegate::tumbling;
using tidegate::windowed;

/// The events of one kind, each replaced by `project(what, time)`.
template <class Kind>
auto only(const events& all, auto project) {
    return all.filter([](const event& each) { return std::holds_alternative<Kind>(each.what); })
        .map([project](const event& each) {
            return project(*std::get_if<Kind>(&each.what), each.time);
        });
}

constexpr auto itself = [](number id) { return id; };
constexpr auto count_one = [](number& count, number /*id*/) { ++count; };
constexpr auto add_counts = [](number& count, const number& more) { count += more; };

struct priced {
    number id = 0;
    number price = 0;

    TIDEGATE_FIELDS(id, price);
};

struct total {
    void add(number price) {
        ++count;
        sum += price;
    }

    number count = 0;
    number sum = 0;

    TIDEGATE_FIELDS(count, sum);
};

/// The items that tie for the highest score.
template <class Item>
struct greatest {
    void offer(number given_score, const Item& item) {
        if (given_score < score) return;
        if (std::exchange(score, given_score) < given_score) items.clear();
        items.push_back(item);
    }

    number score = 0;
    std::vector<Item> items;

    TIDEGATE_FIELDS(score, items);
};

auto bids_with_prices(const events& all) {
    return only<bid>(all, [](const bid& made, number) { return priced{made.auction, made.price}; });
}

/// The number and the sum of each auction's bids, every ten seconds.
rows sum(const events& all) {
    return bids_with_prices(all)
        .key_by(&priced::id)
        .window("totals", tumbling{10s}, total{},
                [](total& bids, const priced& one) { bids.add(one.price); })
        .map([](const windowed<number, total>& bids) {
            return row(bids.start, bids.key, bids.value.count, bids.value.sum);
        });
}

struct resident {
    number id = 0;
    std::string name;
    std::string city;
    std::string state;

    TIDEGATE_FIELDS(id, name, city, state);
};

struct sale {
    number seller = 0;
    number auction = 0;

    TIDEGATE_FIELDS(seller, auction);
};

/// Who sells in category 10, in three states? The person and the auction may come in either order.
rows q3(const events& all) {
    using seller = std::variant<std::vector<number>, resident>;  // auctions wait for their person
    const auto is_local = [](const event& each) {
        const person* who = std::get_if<person>(&each.what);
        return who != nullptr && (who->state == "OR" || who->state == "ID" || who->state == "CA");
    };
    const auto is_in_category = [](const event& each) {
        const auction* opened = std::get_if<auction>(&each.what);
        return opened != nullptr && opened->category == 10;
    };
    const auto people = all.filter(is_local).map([](const event& each) {
        const auto& who = std::get<person>(each.what);
        return resident{who.id, who.name.str(), std::string(who.city), std::string(who.state)};
    });
    const auto sales = all.filter(is_in_category).map([](const event& each) {
        return sale{std::get<auction>(each.what).seller, std::get<auction>(each.what).id};
    });
    return people.key_by(&resident::id)
        .either(sales.key_by(&sale::seller))
        .process<seller, row_hash>("sellers", [](auto& at, std::variant<resident, sale> given) {
            const auto emit = [&](const resident& who, number id) {
                at.emit(row(who.id, id, hash_of(who.name), hash_of(who.city), hash_of(who.state)));
            };
            seller& known = at.state();
            if (resident* who = std::get_if<resident>(&given)) {
                for (const number id : std::get<0>(known)) emit(*who, id);
                known = std::move(*who);
            } else if (known.index() == 1) {
                emit(std::get<resident>(known), std::get<sale>(given).auction);
            } else {
                std::get<0>(known).push_back(std::get<sale>(given).auction);
            }
        });
}

struct opening {
    number id = 0;
    number category = 0;
    number time = 0;
    number expires = 0;

    TIDEGATE_FIELDS(id, category, time, expires);
};

/// One auction's bidding. Bids may come before their auction does.
struct bidding {
    void offer(number time, number price) {
        const bool counts = std::clamp(time, opened->time, opened->expires) == time;
        best = std::max(best, price * number{counts});
    }

    std::optional<opening> opened;
    number best = 0;
    std::vector<std::pair<number, number>> early;  // times and prices

    TIDEGATE_FIELDS(opened, best, early);
};

using bidding_context = tidegate::keyed_context<number, bidding, priced>;

void take_bid_or_opening(bidding_context& at, const std::variant<priced, opening>& given) {
    bidding& now = at.state();
    if (const opening* opened = std::get_if<opening>(&given)) {
        if (!now.early.empty()) at.delete_timer(now.early[0].first);
        now.opened = *opened;
        for (const auto& [time, price] : std::exchange(now.early, {})) now.offer(time, price);
        at.set_timer(opened->expires);
    } else if (now.opened) {
        now.offer(at.time(), std::get<priced>(given).price);
    } else {
        if (now.early.empty()) at.set_timer(at.time());
        now.early.emplace_back(at.time(), std::get<priced>(given).price);
    }
}

void close_bidding(bidding_context& at, tidegate::event_time time) {
    bidding& now = at.state();
    if (now.best > 0) at.emit(priced{now.opened->category, now.best});
    // An auction that has yet to come starts after this time, so earlier bids cannot count.
    std::erase_if(now.early, [&](const auto& each) { return each.first <= time; });
    if (now.early.empty()) return at.erase();
    at.set_timer(now.early[0].first);
}

/// How many auctions were won in each category, and for how much in all?
rows q4(const events& all) {
    const auto as_opening = [](const auction& opened, number time) {
        return opening{opened.id, opened.category, time, opened.expires};
    };
    return bids_with_prices(all)
        .key_by(&priced::id)
        .either(only<auction>(all, as_opening).key_by(&opening::id))
        .process<bidding, priced>(
            "auctions", [](auto& at, const auto& given) { take_bid_or_opening(at, given); },
            close_bidding)
        .key_by(&priced::id)
        .process<total, row_hash>(
            "categories",
            [](auto& at, const priced& won) {
                if (at.state().count == 0) at.set_timer(tidegate::end_of_time);
                at.state().add(won.price);
            },
            [](auto& at, tidegate::event_time) {
                at.emit(row(at.key(), at.state().count, at.state().sum));
            });
}

/// Which auctions had the most bids in the last ten seconds? Asked every two seconds.
rows q5(const events& all) {
    using count = windowed<number, number>;
    return only<bid>(all, [](const bid& made, number) { return made.auction; })
        .key_by(itself)
        .window("counts", tidegate::sliding{10s, 2s}, number{0}, count_one, add_counts)
        .key_by(&count::start)
        .window("hottest", tumbling{2s}, greatest<number>{},
                [](greatest<number>& top, const count& bids) { top.offer(bids.value, bids.key); })
        .flat_map([](const windowed<number, greatest<number>>& top) {
            std::vector<row_hash> found;
            found.reserve(top.value.items.size());
            for (const number id : top.value.items)
                found.push_back(row(top.key, id, top.value.score));
            return found;
        });
}

struct timed_bid {
    number auction = 0;
    number bidder = 0;
    number price = 0;
    number time = 0;

    TIDEGATE_FIELDS(auction, bidder, price, time);
};

/// The highest bids of every ten seconds.
rows q7(const events& all) {
    using top = greatest<timed_bid>;
    using found = windowed<number, top>;
    return only<bid>(all,
                     [](const bid& made, number time) {
                         return timed_bid{made.auction, made.bidder, made.price, time};
                     })
        .key_by([](const timed_bid& made) { return made.auction % 127; })
        .window("shares", tumbling{10s}, top{},
                [](top& best, const timed_bid& made) { best.offer(made.price, made); })
        .key_by(&found::start)
        .window("highest", tumbling{10s}, top{},
                [](top& best, const found& share) {
                    for (const timed_bid& made : share.value.items) best.offer(made.price, made);
                })
        .flat_map([](const found& best) {
            std::vector<row_hash> all_rows;
            all_rows.reserve(best.value.items.size());
            for (const auto& [id, bidder, price, time] : best.value.items) {
                all_rows.push_back(row(best.start, id, bidder, price, time));
            }
            return all_rows;
        });
}

struct newcomer {
    number id = 0;
    std::string name;  // empty until the person comes
    bool has_sold = false;

    TIDEGATE_FIELDS(id, name, has_sold);
};

/// Who opened an auction in the same ten seconds in which they joined?
rows q8(const events& all) {
    using seen = windowed<number, newcomer>;
    return only<person>(all,
                        [](const person& who, number) {
                            return newcomer{who.id, who.name.str()};
                        })
        .key_by(&newcomer::id)
        .either(only<auction>(all, [](const auction& opened, number) { return opened.seller; })
                    .key_by(itself))
        .window("newcomers", tumbling{10s}, newcomer{},
                [](newcomer& who, std::variant<newcomer, number> given) {
                    if (given.index() == 0)
                        who.name = std::get<newcomer>(std::move(given)).name;
                    else
                        who.has_sold = true;
                })
        .filter([](const seen& who) { return who.value.has_sold && !who.value.name.empty(); })
        .map([](const seen& who) { return row(who.start, who.key, hash_of(who.value.name)); });
}

/// How many bids were in each bidder's sessions?
rows q11(const events& all) {
    return only<bid>(all, [](const bid& made, number) { return made.bidder; })
        .key_by(itself)
        .window("sessions", tidegate::sessions{10s}, number{0}, count_one, add_counts)
        .map([](const windowed<number, number>& bids) {
            return row(bids.key, bids.start, bids.end, bids.value);
        });
}

}  // namespace

const std::map<std::string, query>& queries_by_name() {
    static const std::map<std::string, query> all{{"sum", sum}, {"q3", q3}, {"q4", q4},  {"q5", q5},
                                                  {"q7", q7},   {"q8", q8}, {"q11", q11}};
    return all;
}

}  // namespace nexmark
