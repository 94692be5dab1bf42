// What a result store has said stays true after a loss of power at any step.
#include <cstddef>
#include <exception>
#include <string>
#include <system_error>
#include <vector>

#include "results/fixtures.hpp"
#include "support/catch.hpp"
#include "support/power_cuts.hpp"

namespace {

/// Takes one id through its whole life, and into the next where the retention frees it.
class life_of_an_id {
public:
    /// If it `asks`, it learns from questions whether a call that failed has had its effect.
    /// Otherwise it makes the call again.
    life_of_an_id(const power::site& place, const test::named_retention& retention, bool asks)
        : at_{.files = place.files, .retention = retention.policy, .sync = true}, asks_(asks) {
        if (retention.name != "delete") stages_.emplace_back("clean first");
        if (retention.name != "keep")
            stages_.insert(stages_.end(), {"absent none", "dirty second"});
    }

    void run() {
        test::process one(at_);
        while (reached_ + 1 < stages_.size()) {
            try {
                advance(one);
            } catch (const tidegate::error&) {
                advance(one);
            }
            ++reached_;
        }
    }

    void check() {
        test::process one(at_);
        const std::string found = stage_in(one);
        const bool is_next = reached_ + 1 < stages_.size() && found == stages_[reached_ + 1];
        const bool is_half_swept = is_sweep_next() && found == "clean none";
        power::insist(found == stages_[reached_] || is_next || is_half_swept,
                      "an entry that was " + stages_[reached_] + " may be " + found);
    }

private:
    static std::string stage_in(test::process& one) {
        const std::string state = one.state("a");
        return state + ' ' + one.status("a");
    }

    [[nodiscard]] bool is_sweep_next() const {
        return stages_[reached_] == "clean first" && reached_ + 1 < stages_.size();
    }

    void advance(test::process& one) {
        const std::string& next = stages_[reached_ + 1];
        if (asks_ && stage_in(one) == next) return;
        if (is_sweep_next()) {
            at_.clock.advance(test::life);
            const tidegate::sweep_report swept = one.sweep();
            if (!swept.failed.empty()) std::rethrow_exception(swept.failed[0].failure);
            return;
        }
        const bool creates = next.starts_with("dirty ");
        const std::error_code code = creates ? one.create("a", next.substr(6)) : one.clean("a");
        if (code &&
            code != (creates ? tidegate::errc::already_exists : tidegate::errc::not_found)) {
            throw tidegate::error(static_cast<tidegate::errc>(code.value()), "a call has failed");
        }
    }

    test::site at_;
    bool asks_;
    std::vector<std::string> stages_{"absent none", "dirty first"};
    std::size_t reached_ = 0;  // the last stage that a store has confirmed
};

TEST_CASE("a result store keeps its word through a loss of power, and needs each sync", "[power]") {
    const bool asks = GENERATE(true, false);
    for (const test::named_retention& retention : test::every_retention()) {
        const std::string name =
            "results that " + retention.name + (asks ? ", with questions" : ", with repeats");
        CAPTURE(name);
        auto trial = power::trial_on<power::memory_disk>(
            name, [&](const power::site& at) { return life_of_an_id(at, retention, asks); });
        CHECK(trial.wrong_result(200) == "");
        CHECK(trial.has_made({"store/a.tg-result"}));
        CHECK(trial.spare_syncs() == power::sync_kinds{});
    }
}

}  // namespace
