// Upgrades of state on each back end.
#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>

#include "state/account_job.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace accounts {
namespace {

tidegate::job_options upgrading(const std::function<void()>& on_call = [] {}) {
    return {.upgrades = {tidegate::upgrade<old_payment>([on_call](const old_payment& old) {
                on_call();
                return payment::of(old.amount());
            })}};
}

TEST_CASE("an upgrade converts each entry of every list and map once", "[upgrade]") {
    job place(GENERATE("memory", "scan", "rocksdb", "redis"));
    CAPTURE(place.backend);
    place.run_round();
    int calls = 0;
    place.subtasks = 3;
    place.run_round<payment>(upgrading([&] { ++calls; }));
    place.run_round<payment>(upgrading([&] { ++calls; }));
    CHECK(calls == 2 * (2 * payments_in_a_round(0) + keys - 2));
    place.run_to_end<payment>();
    CHECK(place.rows.rows() == expected_rows(3));
    CHECK(place.traffic.sizes.empty());
}

TEST_CASE("the old program goes on after an upgrade that failed or was cut off", "[upgrade]") {
    job place(GENERATE("memory", "rocksdb", "redis"));
    CAPTURE(place.backend);
    place.run_round();
    const int all = 2 * (2 * payments_in_a_round(0) + keys - 2);
    int calls = 0;
    place.start<payment>(upgrading([&] {
        if (++calls == all) throw std::runtime_error("the last one");
    }));
    CHECK_THROWS_WITH(place.site.finish(), Contains("the last one"));

    place.start<payment>(upgrading([&] {
        if (++calls == 2 * all - 10) place.flow->cancel();
    }));
    CHECK(test::code_thrown_by([&] { place.site.finish(); }) == tidegate::errc::cancelled);

    // This one converts everything and does more work, but takes no checkpoint.
    place.add_round();
    tidegate::job_options unsaved = upgrading();
    unsaved.checkpoint_every = tidegate::duration::max();
    place.start<payment>(unsaved);
    place.site.pass(std::chrono::milliseconds(100));
    CHECK(place.flow->status().pending_output > 0);
    place.flow->cancel();
    CHECK(test::code_thrown_by([&] { place.site.finish(); }) == tidegate::errc::cancelled);

    place.run_to_end();
    CHECK(place.rows.rows() == expected_rows(2));
}

TEST_CASE("a dropped stage's keys, collections and timers leave the back end", "[upgrade]") {
    job place("scan");
    place.run_round();
    REQUIRE(place.traffic.sizes.size() > 650);
    place.stage = "renamed";
    place.run_to_end({.drop = {"accounts"}});
    CHECK(place.traffic.sizes.empty());
    CHECK(place.rows.rows() == expected_rows(1, false));
}

TEST_CASE("an upgrade and a drop are refused by name if the back end has no scan", "[upgrade]") {
    job place("no scan");
    place.run_round();
    CHECK_THROWS_WITH(place.run_to_end<payment>(upgrading()),
                      Contains("upgrading the state of stage \"accounts\"") && Contains("scan()"));
    place.stage = "renamed";
    CHECK_THROWS_WITH(place.run_to_end({.drop = {"accounts"}}),
                      Contains("dropping stage \"accounts\"") && Contains("scan()"));
}

}  // namespace
}  // namespace accounts
