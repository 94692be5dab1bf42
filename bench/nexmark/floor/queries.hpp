// The queries of README.md as plain loops. They still stream: results leave, and state is dropped,
// as the watermark passes. They treat ids as opaque keys, though arrays indexed by id would be
// faster on these events.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "nexmark/floor/containers.hpp"
#include "nexmark/floor/events.hpp"

namespace bench::nexmark {

inline constexpr number end_of_time = std::numeric_limits<number>::max();
inline constexpr number window_ms = 10'000;
inline constexpr number slide_ms = 2'000;
inline constexpr number gap_ms = 10'000;

/// FNV-1a, by which a string becomes one of a row's fields.
constexpr std::uint64_t fnv(std::string_view text) {
    std::uint64_t h = 0xCBF29CE484222325;
    for (char c : text) h = (h ^ static_cast<unsigned char>(c)) * 0x100000001B3;
    return h;
}

struct digest {
    std::uint64_t rows = 0;
    std::uint64_t checksum = 0;

    void row(auto... fields) {
        std::uint64_t h = 0;
        ((h = mix(h + golden_gamma + static_cast<std::uint64_t>(fields))), ...);
        ++rows;
        checksum += h;
    }
};

struct total {
    number count = 0, sum = 0;

    void add(number price) {
        ++count;
        sum += price;
    }
};

struct sum_query {
    tumbling<flat_map<total>, window_ms> windows;

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind == event_kind::bid) windows.at(e.time)[e.as_bid.auction].add(e.as_bid.price);
    }

    void on_watermark(number watermark, digest& out) {
        windows.advance(watermark, [&](number start, const auto& totals) {
            totals.for_each([&](number id, total t) { out.row(start, id, t.count, t.sum); });
        });
    }
};

struct q3 {
    static constexpr std::uint32_t none = ~0U;
    struct seller {
        std::uint32_t person = none, waiting = none;
    };
    struct waiting_auction {
        number auction;
        std::uint32_t next;
    };
    flat_map<seller> sellers;
    std::vector<person> persons;
    std::vector<waiting_auction> waiting;

    static void emit(const person& p, number auction, digest& out) {
        out.row(p.id, auction, fnv(p.name.view()), fnv(p.city), fnv(p.state));
    }

    void on_event(const event& e, digest& out) {
        if (e.kind == event_kind::person) {
            const person& p = e.as_person;
            if (p.state != "OR" && p.state != "ID" && p.state != "CA") return;
            seller& known = sellers[p.id];
            for (auto at = known.waiting; at != none; at = waiting[at].next) {
                emit(p, waiting[at].auction, out);
            }
            known = {static_cast<std::uint32_t>(persons.size()), none};
            persons.push_back(p);
        } else if (e.kind == event_kind::auction && e.as_auction.category == 10) {
            seller& known = sellers[e.as_auction.seller];
            if (known.person != none) return emit(persons[known.person], e.as_auction.id, out);
            waiting.push_back({e.as_auction.id, known.waiting});
            known.waiting = static_cast<std::uint32_t>(waiting.size() - 1);
        }
    }

    static void on_watermark(number /*watermark*/, digest& /*out*/) {}
};

struct q4 {
    struct open_auction {
        number time, expires, category, best;
    };
    struct offer {
        number auction, time, price;
    };
    flat_map<open_auction> open;
    std::vector<offer> unmatched;
    timer_heap timers;
    flat_map<total> categories;

    bool match(const offer& made) {
        open_auction* a = open.find(made.auction);
        if (!a) return false;
        const number valid = (a->time <= made.time) & (made.time <= a->expires);  // no branch
        a->best = std::max(a->best, made.price * valid);
        return true;
    }

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind == event_kind::bid) {
            const offer made{e.as_bid.auction, e.time, e.as_bid.price};
            if (!match(made)) unmatched.push_back(made);
        } else if (e.kind == event_kind::auction) {
            open[e.as_auction.id] = {e.time, e.as_auction.expires, e.as_auction.category, 0};
            timers.set(e.as_auction.expires, e.as_auction.id);
        }
    }

    void on_watermark(number watermark, digest& out) {
        // An auction that has yet to arrive starts after the watermark.
        std::erase_if(unmatched, [&](const offer& o) { return match(o) || o.time <= watermark; });
        timers.advance(watermark, [&](number id) {
            const open_auction& a = *open.find(id);
            if (a.best > 0) categories[a.category].add(a.best);
            open.erase(id);
        });
        if (watermark == end_of_time) {
            categories.for_each(
                [&](number category, total t) { out.row(category, t.count, t.sum); });
        }
    }
};

struct q5 {
    static constexpr std::size_t panes_per_window = window_ms / slide_ms;
    tumbling<flat_map<number>, slide_ms> panes;
    std::array<std::vector<std::pair<number, number>>, panes_per_window> recent;
    flat_map<number> counts;  // over the recent panes
    std::vector<number> hottest;
    number last_start = 0;

    /// Adds the pane at `start`, takes away the one that leaves, and emits that window.
    void slide(number start, const flat_map<number>& pane, digest& out) {
        auto& oldest = recent[static_cast<std::uint64_t>(start / slide_ms) % panes_per_window];
        for (auto [id, n] : oldest) {
            const number left = counts[id] -= n;
            if (left == 0) counts.erase(id);
        }
        oldest.clear();
        pane.for_each([&](number id, number n) {
            oldest.emplace_back(id, n);
            counts[id] += n;
        });
        number most = 0;
        hottest.clear();
        counts.for_each([&](number id, number n) {
            if (n < most) return;
            if (n > most) hottest.clear();
            most = n;
            hottest.push_back(id);
        });
        for (number id : hottest) out.row(start + slide_ms - window_ms, id, most);
        last_start = start;
    }

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind == event_kind::bid) ++panes.at(e.time)[e.as_bid.auction];
    }

    void on_watermark(number watermark, digest& out) {
        panes.advance(watermark, [&](number start, const auto& pane) { slide(start, pane, out); });
        if (watermark != end_of_time) return;
        for (std::size_t n = 1; n < panes_per_window; ++n) slide(last_start + slide_ms, {}, out);
    }
};

struct q7 {
    struct top_bids {
        number price = 0;
        std::vector<event> bids;

        void clear() {
            price = 0;
            bids.clear();
        }
    };
    tumbling<top_bids, window_ms> windows;

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind != event_kind::bid) return;
        top_bids& top = windows.at(e.time);
        if (e.as_bid.price < top.price) return;
        if (e.as_bid.price > top.price) top.bids.clear();
        top.price = e.as_bid.price;
        top.bids.push_back(e);
    }

    void on_watermark(number watermark, digest& out) {
        windows.advance(watermark, [&](number start, const top_bids& top) {
            for (const event& e : top.bids) {
                out.row(start, e.as_bid.auction, e.as_bid.bidder, e.as_bid.price, e.time);
            }
        });
    }
};

struct q8 {
    struct newcomer {
        short_text name;  // empty until the person comes
        bool sold;
    };
    tumbling<flat_map<newcomer>, window_ms> windows;

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind == event_kind::person) {
            windows.at(e.time)[e.as_person.id].name = e.as_person.name;
        } else if (e.kind == event_kind::auction) {
            windows.at(e.time)[e.as_auction.seller].sold = true;
        }
    }

    void on_watermark(number watermark, digest& out) {
        windows.advance(watermark, [&](number start, const auto& people) {
            people.for_each([&](number id, const newcomer& seen) {
                if (seen.sold && seen.name.size > 0) out.row(start, id, fnv(seen.name.view()));
            });
        });
    }
};

/// Disorder is far shorter than the gap, so a bidder has two open sessions at most, and a bid
/// either joins the newer one or starts another after it. One timer a bidder, moved when it fires.
struct q11 {
    struct session {
        number first, last, count;
    };
    struct open_sessions {
        session newer, older;
    };
    flat_map<open_sessions> bidders;
    timer_heap timers;

    void on_event(const event& e, digest& /*out*/) {
        if (e.kind != event_kind::bid) return;
        auto& [newer, older] = bidders[e.as_bid.bidder];
        if (e.time - newer.last > gap_ms) {
            if (newer.count == 0) timers.set(e.time + gap_ms - 1, e.as_bid.bidder);
            older = std::exchange(newer, {e.time, e.time, 1});
            return;
        }
        newer = {std::min(newer.first, e.time), std::max(newer.last, e.time), newer.count + 1};
        if (newer.first - older.last <= gap_ms) {
            newer = {older.first, newer.last, older.count + newer.count};
            older = {};
        }
    }

    void on_watermark(number watermark, digest& out) {
        timers.advance(watermark, [&](number id) {
            open_sessions& bidder = *bidders.find(id);
            for (session* s : {&bidder.older, &bidder.newer}) {
                if (s->count == 0) continue;
                if (s->last + gap_ms - 1 > watermark) return timers.set(s->last + gap_ms - 1, id);
                out.row(id, s->first, s->last + gap_ms, s->count);
                *s = {};
            }
            bidders.erase(id);
        });
    }
};

}  // namespace bench::nexmark
