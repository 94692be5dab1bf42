// Cuts the power at each step of some work, starts the work again, and checks what came of it.
//
// A *step* is a change to the disk or a sync. Before the cut, the process may also be killed or see
// one step fail. That leaves changes which show and are not durable, for the next attempt to find.
#pragma once

#include <algorithm>
#include <cctype>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/testing/seeded_random.hpp>

#include "support/failures.hpp"
#include "support/insist.hpp"
#include "support/threads.hpp"

namespace power {

using seeded::insist;
using sync_kinds = std::set<std::string>;

inline constexpr std::size_t never = SIZE_MAX;

/// tests/proof/power makes every cut. Other builds take a sample where there are many.
#ifdef TIDEGATE_TEST_EVERY_CUT
inline constexpr bool makes_every_cut = true;
#else
inline constexpr bool makes_every_cut = false;
#endif

struct plan {
    std::size_t cut_at = never;  // or once the work is done
    std::optional<std::uint64_t> seed{};
    std::size_t fault_at = never;
    bool is_killed = false;  // by the fault
    std::string skipped{};   // a kind of sync

    [[nodiscard]] std::string text() const {
        const auto at = [](std::size_t step) {
            return step == never ? " at the end" : " at step " + std::to_string(step);
        };
        const std::string fault = (is_killed ? "a kill" : "a failure") + at(fault_at) + " and ";
        return (fault_at == never ? "" : fault) + "a cut" + at(cut_at) +
               (seed ? " with seed " + std::to_string(*seed) : "");
    }
};

/// Has `#` in place of each number and random label.
inline std::string pattern_of(const std::string& path) {
    const auto is_in_word = [](unsigned char each) { return std::isalnum(each) != 0; };
    std::string pattern;
    for (auto word = path.begin(); word != path.end();) {
        const auto end = std::find_if_not(word, path.end(), is_in_word);
        const std::string text(word, end == word ? end + 1 : end);
        pattern += text.size() == 16 || text.find_first_of("0123456789") != text.npos ? "#" : text;
        word += std::ssize(text);
    }
    return pattern;
}

/// Carries out a plan for a disk.
struct supply {
    /// False if the step must fail.
    bool takes_step() {
        if (!is_counting) return true;
        if (is_down) return false;
        const std::size_t step = steps++;
        is_cut = step == chosen.cut_at;
        is_down = is_cut || (step == chosen.fault_at && chosen.is_killed);
        return !is_down && step != chosen.fault_at;
    }

    /// False if that kind of sync must do nothing.
    bool makes_sync(const std::string& kind) {
        if (is_counting) syncs.insert(kind);
        return kind != chosen.skipped;
    }

    plan chosen{};
    bool is_counting = false;
    bool is_down = false;
    bool is_cut = false;
    std::size_t steps = 0;
    sync_kinds syncs{};
};

/// What the work sees of a disk.
struct site {
    tidegate::any_file_system files;
    std::string root;  // starts each path
};

class memory_disk {
public:
    static constexpr std::size_t most_faults = never;

    explicit memory_disk(supply& from) : files_{&from} {
        files_.memory.set_fault([&from](tidegate::file_step step, const std::string&) {
            using enum tidegate::file_step;
            if ((step == commit || step == remove || step == sync) && !from.takes_step()) {
                throw tidegate::error(tidegate::errc::io_error, "simulated fault");
            }
        });
    }

    [[nodiscard]] site place() const { return {files_, ""}; }
    void lose_power(std::optional<std::uint64_t> seed) const { files_.memory.lose_power(seed); }

private:
    struct skipping_files {
        [[nodiscard]] tidegate::detail::memory_reader<> open(const std::string& path,
                                                             const std::stop_token& stop) const {
            return memory.open(path, stop);
        }
        [[nodiscard]] tidegate::detail::memory_writer<> create(const std::string& path,
                                                               tidegate::write_options how) const {
            how.sync = how.sync && from->makes_sync(pattern_of(path));
            return memory.create(path, how);
        }
        [[nodiscard]] std::vector<tidegate::file_info> list(const std::string& path,
                                                            const std::stop_token& stop) const {
            return memory.list(path, stop);
        }
        void remove(const std::string& path) const { memory.remove(path); }
        void sync_directory(const std::string& path) const {
            const std::string kind = pattern_of(path.ends_with('/') ? path : path + '/');
            if (from->makes_sync(kind)) memory.sync_directory(path);
        }
        void remove_empty_directories(const std::string& path,
                                      const tidegate::name_filter& is_unwanted) const {
            if (!from->is_down) memory.remove_empty_directories(path, is_unwanted);
        }
        static tidegate::storage_kind storage_of(const std::string& /*path*/) {
            return tidegate::storage_kind::memory;
        }

        supply* from;
        tidegate::memory_file_system memory{{.can_lose_power = true}};
    };

    skipping_files files_;
};

/// - `run()` is one process, which goes on with the work to its end or throws.
/// - `check()` throws if the disk has lost what a process was told is safe.
template <class W>
concept work = requires(W& given) {
    given.run();
    given.check();
};

/// `make(site)` prepares the work on a new disk.
template <class Disk, std::invocable<site> Make>
    requires work<std::invoke_result_t<Make, site>>
class trial {
public:
    trial(std::string name, Make make) : name_(std::move(name)), make_(std::move(make)) {
        const std::size_t steps = carry_out({});
        for (std::size_t step = 0; step <= steps; ++step) add_plans(step);
        tidegate::seeded_random random(0);
        for (std::vector<plan>* plans : {&cuts_, &cuts_soon_after_faults_, &cuts_after_faults_}) {
            for (std::size_t left = plans->size(); left > 1; --left) {
                std::swap((*plans)[left - 1], (*plans)[random.below(left)]);
            }
        }
        cuts_after_faults_.resize(std::min(cuts_after_faults_.size(), Disk::most_faults));
    }

    /// The first wrong result, if there is one. A quick build makes `sample` cuts of each sort.
    [[nodiscard]] std::string wrong_result(int sample) {
        const auto most =
            makes_every_cut ? never : static_cast<std::size_t>(std::max(test::scaled(sample), 1));
        if (makes_every_cut) {
            std::cout << name_ << ": " << cuts_.size() << " cuts, "
                      << cuts_soon_after_faults_.size() + cuts_after_faults_.size()
                      << " more after a kill or a failure\n";
        }
        return search("", most);
    }

    [[nodiscard]] bool has_made(const sync_kinds& kinds) const {
        return std::ranges::includes(syncs_, kinds);
    }

    /// The kinds of sync that the work has made so far, and can skip with no wrong result.
    [[nodiscard]] sync_kinds spare_syncs(const sync_kinds& proved_elsewhere = {}) {
        sync_kinds kinds = syncs_;
        std::erase_if(kinds, [&](const std::string& each) {
            return proved_elsewhere.contains(each) || !search(each, never).empty();
        });
        return kinds;
    }

private:
    static constexpr std::size_t seeds = makes_every_cut ? 3 : 1;
    /// So many steps after a fault, the next attempt has long synced what it found.
    static constexpr std::size_t reach_of_a_fault = 16;
    /// Within so many, it syncs what it found, and may do that in the wrong order.
    static constexpr std::size_t soon = 3;

    void add_plans(std::size_t step) {
        cuts_.push_back({step});
        for (std::size_t each = 0; each < seeds; ++each) cuts_.push_back({step, cuts_.size()});
        for (const bool kills : {true, false}) {
            for (std::size_t later = 1; later <= reach_of_a_fault; ++later) {
                std::vector<plan>& plans = cuts_after_faults_;
                (later <= soon ? cuts_soon_after_faults_ : plans)
                    .push_back({step + later, {}, step, kills});
                for (std::size_t each = 0; each < seeds; ++each) {
                    plans.push_back({step + later, plans.size(), step, kills});
                }
            }
        }
    }

    [[nodiscard]] std::string search(const std::string& skipped, std::size_t most) {
        for (const std::vector<plan>* plans :
             {&cuts_, &cuts_soon_after_faults_, &cuts_after_faults_}) {
            for (std::size_t index = 0; index < std::min(most, plans->size()); ++index) {
                plan next = (*plans)[index];
                next.skipped = skipped;
                const auto outcome = tidegate::result<void>::of([&] { (void)carry_out(next); });
                if (outcome) continue;
                return name_ + ", after " + next.text() + ": " +
                       tidegate::describe(outcome.failure());
            }
        }
        return {};
    }

    /// Returns the number of steps before the cut.
    std::size_t carry_out(const plan& chosen) {
        const test::unread_failures unread;
        supply from;
        Disk disk(from);
        auto given = make_(disk.place());
        from.chosen = chosen;
        from.is_counting = true;
        while (!run_once(given, from) && !from.is_cut) from.is_down = false;
        from.is_counting = from.is_down = false;

        disk.lose_power(chosen.seed);
        given.check();
        given.run();
        disk.lose_power(std::nullopt);
        given.check();
        syncs_.merge(from.syncs);
        return from.steps;
    }

    static bool run_once(work auto& given, const supply& from) {
        const bool may_fail = from.steps <= from.chosen.fault_at;
        try {
            given.run();
            return true;
        } catch (const tidegate::error& failure) {
            const bool has_failed = may_fail && from.steps > from.chosen.fault_at;
            if (failure.code() != tidegate::errc::io_error || !(from.is_down || has_failed)) throw;
            return false;
        }
    }

    std::string name_;
    Make make_;
    sync_kinds syncs_;
    std::vector<plan> cuts_;
    std::vector<plan> cuts_soon_after_faults_;
    std::vector<plan> cuts_after_faults_;
};

template <class Disk, std::invocable<site> Make>
trial<Disk, Make> trial_on(std::string name, Make make) {
    return {std::move(name), std::move(make)};
}

}  // namespace power
