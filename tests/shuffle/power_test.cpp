// A data set's manifest under a loss of power at any step.
#include <vector>

#include <tidegate/shuffle/detail/shuffle_directory.hpp>

#include "support/catch.hpp"
#include "support/power_cuts.hpp"

namespace {

/// Publishes a data set of synced partitions, and then withdraws it.
struct data_set_life {
    data_set_life(const power::site& at, bool withdraws)
        : directory(at.files, "d", {}), is_withdrawn(withdraws) {
        write_file(at.files, directory.describe(ids[0]).location, "", {.sync = true});
    }

    void run() {
        if (!is_published) directory.publish(5, ids, {});
        is_published = true;
        if (!is_withdrawn) return;
        directory.sweep(7);
        directory.withdraw(5, ids, {});
    }

    void check() const {
        const bool is_there = directory.load(5).has_value();
        power::insist(is_there || !is_published || is_withdrawn, "a published data set stays");
        power::insist(!is_there || directory.missing(ids, {}).empty(), "a data set has its files");
    }

    std::vector<tidegate::partition_id> ids{{7, 3, 2, 1}};
    tidegate::detail::shuffle_directory<> directory;
    bool is_withdrawn;  // in the end
    bool is_published = false;
};

TEST_CASE("a data set is whole or gone after a loss of power, and needs each sync", "[power]") {
    const bool is_withdrawn = GENERATE(false, true);
    auto trial = power::trial_on<power::memory_disk>(
        is_withdrawn ? "a data set that is withdrawn" : "a data set",
        [&](const power::site& at) { return data_set_life(at, is_withdrawn); });
    CHECK(trial.wrong_result(400) == "");
    CHECK(trial.spare_syncs() == power::sync_kinds{});
}

}  // namespace
