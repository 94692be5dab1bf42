// The promises of the `committed_output` concept, each as a check that throws if it is broken.
#pragma once

#include <array>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/output.hpp>
#include <tidegate/flow/detail/ends/sink_trial.hpp>

namespace tidegate::detail::conformance {

template <class Open, class Read>
class output_checks {
public:
    static std::vector<std::string> run(Open& open, Read& read) {
        return run_sink_checks<trial>(promises, {{open, read}});
    }

private:
    using output = typename sink_trial<Open, Read>::sink;

    struct trial : sink_trial<Open, Read> {
        /// Starts as a job does whose checkpoint has `first`.
        output start(const pending_output& first = {}, bool falls_back = false) {
            recovery_point from;
            if (first != pending_output()) from.checkpoint = {.id = 1, .outputs = {first}};
            if (falls_back) from.damaged.push_back({"manifest-2", "the check pretends so"});
            output started = this->open();
            check_output(started, first, from);
            commit(started, first);
            return started;
        }

        /// A run that commits "one" and "two", and is gone without a flush.
        std::array<pending_output, 2> write_two() {
            const output to = start();
            return {add(to, "one\n"), add(to, "two\n")};
        }

        void expect_text(output& through, const std::string& expected) {
            const std::string found = this->contents(through);
            expect(found == expected, "it shows \"" + found + "\" for \"" + expected + '"');
        }
    };

    static void commit(const output& to, const pending_output& pending) {
        call_to_end([&] { return to.commit(pending); });
    }

    static pending_output add(const output& to, std::string bytes) {
        pending_output pending = to.prepare(std::move(bytes));
        commit(to, pending);
        return pending;
    }

    static void commits_append(trial& place) {
        output to = place.start();
        add(to, "");
        place.expect_text(to, "");
        add(to, "one\n");
        place.expect_text(to, "one\n");
        for (const char* each : {"one\n", "", "two\nthree\n"}) add(to, each);
        place.expect_text(to, "one\none\ntwo\nthree\n");
        place.expect_text(to, "one\none\ntwo\nthree\n");
    }

    /// The output of a checkpoint that was not published goes into the next one.
    static void prepare_changes_nothing(trial& place) {
        output to = place.start();
        add(to, "one\n");
        (void)to.prepare("two\n");
        place.expect_text(to, "one\n");
        add(to, "two\nthree\n");
        place.expect_text(to, "one\ntwo\nthree\n");
    }

    static void commits_may_repeat(trial& place) {
        output to = place.start();
        for (const char* each : {"one\n", "two\n"}) commit(to, add(to, each));
        place.expect_text(to, "one\ntwo\n");
    }

    static void restarts_go_on(trial& place) {
        const pending_output committed = place.write_two()[1];
        const pending_output only_published = place.start(committed).prepare("three\n");
        output to = place.start(only_published);
        add(to, "four\n");
        place.expect_text(to, "one\ntwo\nthree\nfour\n");
    }

    static void fall_backs_repeat_nothing(trial& place) {
        output to = place.start(place.write_two()[0], true);
        for (const char* each : {"", "two\nthree\n", "four\n"}) add(to, each);
        place.expect_text(to, "one\ntwo\nthree\nfour\n");
    }

    static void new_jobs_are_refused(trial& place) {
        const pending_output last = place.write_two()[1];
        expect(failure_of([&] { check_output(place.open(), {}, {}); }) != nullptr,
               "a job with no checkpoint may start");
        output to = place.start(last);
        place.expect_text(to, "one\ntwo\n");
    }

    static void lost_output_is_noticed(trial& place) {
        const pending_output last = place.write_two()[1];
        place.name += "-empty";
        expect(failure_of([&] { return place.start(last); }) != nullptr,
               "the job goes on in an empty destination");
    }

    static void fenced_jobs_change_nothing(trial& place) {
        const output fenced = place.start();
        add(fenced, "one\n");
        const pending_output published = fenced.prepare("two\n");
        std::optional<output> successor;
        const std::exception_ptr refusal =
            failure_of([&] { successor.emplace(place.start(published)); });
        if (refusal) return expect_code(refusal, errc::fenced);

        add(*successor, "three\n");
        const pending_output next = successor->prepare("four\n");
        (void)failure_of([&] { commit(fenced, published); });
        commit(*successor, next);
        place.expect_text(*successor, "one\ntwo\nthree\nfour\n");
    }

    static constexpr auto promises = std::to_array<promise_check<trial>>({
        {"a commit appends its bytes", commits_append},
        {"prepare changes nothing", prepare_changes_nothing},
        {"a commit may be repeated", commits_may_repeat},
        {"a restart goes on after its checkpoint, even with no flush", restarts_go_on},
        {"a fall-back to an older checkpoint repeats nothing", fall_backs_repeat_nothing},
        {"a new job is refused where there is output", new_jobs_are_refused},
        {"a job that resumes is refused where its output is gone", lost_output_is_noticed},
        {"a job that was fenced out changes nothing", fenced_jobs_change_nothing},
    });
};

}  // namespace tidegate::detail::conformance
