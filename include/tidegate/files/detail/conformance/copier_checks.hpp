// The promises of the `file_copier` concept, each as a check that throws if it is broken.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/detail/conformance/recording_batch.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>
#include <tidegate/files/detail/copy/copy_plan.hpp>

namespace tidegate::detail::conformance {

/// Requests to copy files of one directory to the same names in another.
template <class = on_use>
struct copy_trial {
    any_file_copier copier;
    scratch from;
    scratch to;
    std::vector<copy_request> requests{};
    tree sources{};

    void request(const std::string& name, std::optional<std::uint64_t> size = {}) {
        requests.push_back({from.path(name), to.path(name), size});
    }

    void add(const std::string& name, std::string contents,
             std::optional<std::uint64_t> size = {}) {
        from.put(name, sources[name] = std::move(contents));
        request(name, size);
    }

    /// In batches that keep to the copier's limits, one after another.
    [[nodiscard]] outcomes run(const batch_setup& setup = {}) const {
        for (const copy_request& each : requests) {
            expect(copier.can_copy(each.source, each.destination),
                   "it declines '" + each.source + "' to '" + each.destination + "'");
        }
        outcomes all;
        const copy_plan<> plan(requests, {copier}, {});
        for (const auto& batches : plan.runs) {
            for (const planned_batch& each : batches) {
                recording_batch batch({&requests[each.first], each.count}, setup);
                for (auto& outcome : batch.give_to(copier)) all.push_back(std::move(outcome));
            }
        }
        return all;
    }

    /// What succeeded is there and whole, and nothing else is. The sources are as they were.
    void expect_as_reported(const outcomes& reported) {
        tree copied;
        for (std::size_t i = 0; i < reported.size(); ++i) {
            if (!reported[i]) continue;
            const std::string name = requests[i].source.substr(from.root.size() + 1);
            copied[name] = sources.at(name);
            expect(reported[i].value() == copied[name].size(),
                   "it reported the wrong size for '" + name + "'");
        }
        to.expect_only(copied);
        from.expect_only(sources);
    }

    void expect_all_copied(const batch_setup& setup = {}) {
        const outcomes reported = run(setup);
        for (const auto& each : reported) {
            if (!each) rethrow(each.failure());
        }
        expect_as_reported(reported);
    }

    /// Any request but `culprit` has succeeded or been cancelled.
    static void expect_no_failures(const outcomes& reported,
                                   std::optional<std::size_t> culprit = {}) {
        for (std::size_t i = 0; i < reported.size(); ++i) {
            if (i != culprit && !reported[i]) expect_code(reported[i].failure(), errc::cancelled);
        }
    }
};

template <class = on_use>
struct copier_checks {
    static void copies_are_exact(copy_trial<>& trial) {
        for (const std::size_t size : sample_sizes) {
            trial.add("declared-" + std::to_string(size), sample(size, 1), size);
            trial.add("new/parents/undeclared-" + std::to_string(size), sample(size, 2));
        }
        trial.expect_all_copied();
    }

    static void empty_batches_succeed(copy_trial<>& trial) {
        recording_batch({}, {}).give_to(trial.copier);
        trial.to.expect_only({});
    }

    static void copied_names_are_literal(copy_trial<>& trial) {
        for (const std::string& name : awkward_names()) {
            if (!trial.copier.can_copy(trial.from.path(name), trial.to.path(name))) continue;
            if (!trial.to.try_put(name, "")) continue;
            trial.to.files.remove(trial.to.path(name));
            if (!trial.from.try_put(name, name)) continue;
            trial.sources[name] = name;
            trial.request(name);
        }
        trial.expect_all_copied();
    }

    static void missing_sources_are_named(copy_trial<>& trial) {
        trial.add("before", sample(1000, 1));
        trial.request("missing");
        trial.add("after", sample(1000, 2));
        const outcomes reported = trial.run();
        expect_failure(reported[1].failure(), errc::not_found, trial.requests[1].source);
        copy_trial<>::expect_no_failures(reported, 1);
        trial.expect_as_reported(reported);
    }

    static void wrong_sizes_are_refused(copy_trial<>& trial) {
        trial.add("file", sample(1000));
        for (const unsigned declared : {0U, 999U, 1001U}) {
            trial.requests[0].size = declared;
            expect_failure(trial.run()[0].failure(), errc::source_changed,
                           trial.requests[0].source);
            trial.to.expect_only({});
        }
    }

    static void existing_destinations_are_kept(copy_trial<>& trial) {
        trial.add("file", "new");
        trial.to.put("file", "the old one");
        expect_failure(trial.run()[0].failure(), errc::already_exists,
                       trial.requests[0].destination);
        trial.to.expect_only({{"file", "the old one"}});
        trial.expect_all_copied({.overwrite = true, .sync = true});
    }

    static void failures_leave_destinations_untouched(copy_trial<>& trial) {
        trial.to.put("file", "kept");
        trial.request("file", 4);
        expect_code(trial.run({.overwrite = true})[0].failure(), errc::not_found);
        trial.to.expect_only({{"file", "kept"}});
        trial.from.put("file", "too long");
        expect_code(trial.run({.overwrite = true})[0].failure(), errc::source_changed);
        trial.to.expect_only({{"file", "kept"}});
    }

    static void nothing_lands_in_a_directory(copy_trial<>& trial) {
        trial.add("folder", "x");
        trial.to.put("folder/inner", "kept");
        for (const bool overwrite : {false, true}) {
            trial.to.expect_folder_kept(trial.run({.overwrite = overwrite})[0].has_value(), "x");
        }
    }

    static void nothing_starts_after_a_stop(copy_trial<>& trial) {
        trial.add("file", "x");
        batch_setup stopped;
        stopped.stop.request_stop();
        expect_code(trial.run(stopped)[0].failure(), errc::cancelled);
        trial.to.expect_only({});
    }

    static void stops_leave_whole_files(copy_trial<>& trial) {
        trial.add("large", sample(sample_sizes.back()));
        for (std::size_t i = 0; i < 4; ++i)
            trial.add("small-" + std::to_string(i), sample(1000, i));
        const outcomes reported = trial.run({.stop_at_first_report = true});
        copy_trial<>::expect_no_failures(reported);
        trial.expect_as_reported(reported);
    }

    static constexpr auto promises = std::to_array<promise_check<copy_trial<>>>({
        {"a copy has the bytes of its source", copies_are_exact},
        {"an empty batch succeeds", empty_batches_succeed},
        {"names are literal", copied_names_are_literal},
        {"a missing source fails alone, by name", missing_sources_are_named},
        {"a wrong declared size fails", wrong_sizes_are_refused},
        {"a destination is replaced only if asked", existing_destinations_are_kept},
        {"a failure leaves the destination untouched", failures_leave_destinations_untouched},
        {"a directory is no destination", nothing_lands_in_a_directory},
        {"nothing starts after a stop", nothing_starts_after_a_stop},
        {"a stop leaves only the files that were reported", stops_leave_whole_files},
    });
};

}  // namespace tidegate::detail::conformance
