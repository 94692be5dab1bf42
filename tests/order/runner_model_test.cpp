// Holds keyed_runner against running the same stream one task at a time.
//
// A seed gives the stream, the limits, the order of completions, the failures and the shutdown.
#include <algorithm>
#include <cstddef>
#include <deque>
#include <exception>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace model {
namespace {

using tidegate::failure_mode;

enum class kind { record, derived, trigger, action };
enum class phase { unsent, queued, running, ended, dropped };
enum class ending { none, close, cancel, destroy, close_executor, cancel_executor };

constexpr std::size_t no_epoch = std::numeric_limits<std::size_t>::max();

/// One callable: first what it is to do, then what became of it.
struct step {
    [[nodiscard]] bool is_task() const { return what == kind::record || what == kind::derived; }
    [[nodiscard]] bool is_live() const { return now == phase::queued || now == phase::running; }
    [[nodiscard]] std::string name() const { return "step " + std::to_string(id); }

    std::size_t id = 0;  // its place when everything runs one at a time
    kind what = kind::record;
    std::size_t key = 0;
    std::size_t epoch = 0;
    std::size_t root = 0;
    std::size_t depth = 0;
    bool is_serial = false;
    bool is_slow = false;
    bool fails = false;
    bool derives_late = false;
    std::vector<step*> children;

    phase now = phase::unsent;
    std::size_t arrival = 0;
    int failure_reads = 0;
    tidegate::future<void> outcome;
};

class dice {
public:
    explicit dice(unsigned seed) : engine_(seed) {}

    // The standard distributions differ between libraries, and a seed must replay anywhere.
    std::size_t below(std::size_t bound) { return engine_() % bound; }
    bool one_in(std::size_t odds) { return below(odds) == 0; }

private:
    std::mt19937 engine_;
};

/// A random stream, with its steps in the order of running them one at a time.
class stream {
public:
    explicit stream(dice& random) : random_(random) {
        for (std::size_t left = 5 + random_.below(30); left > 0; --left) {
            if (random_.one_in(4)) {
                add_non_record();
            } else {
                inputs.emplace_back(&add(kind::record, random_.below(keys_), nullptr), nullptr);
            }
        }
    }

    /// Whether derived work may race with other keys' records. If not, each key's order is fixed.
    [[nodiscard]] bool races() const { return races_; }

    std::deque<step> steps;
    std::vector<std::pair<step*, step*>> inputs;  // a record or an action, and its trigger if any

private:
    void add_non_record() {
        is_serial_ = random_.one_in(2);
        step* trigger = random_.one_in(2) ? &add(kind::trigger, 0, nullptr) : nullptr;
        inputs.emplace_back(&add(kind::action, 0, nullptr), trigger);
        ++epoch_;
    }

    step& add(kind what, std::size_t key, const step* parent) {
        step& added = steps.emplace_back();
        added.id = steps.size() - 1;
        added.what = what;
        added.key = key;
        added.epoch = epoch_;
        added.root = parent != nullptr ? parent->root : added.id;
        added.depth = parent != nullptr ? parent->depth + 1 : 0;
        added.is_serial = is_serial_;
        added.is_slow = !random_.one_in(3);
        added.fails = has_failures_ && random_.one_in(20);
        added.derives_late = added.is_slow && random_.one_in(2);
        const bool may_derive = added.depth < 3 && (races_ || added.is_task() || is_serial_);
        while (may_derive && random_.one_in(3)) {
            const std::size_t target = races_ || !added.is_task() ? random_.below(keys_) : key;
            added.children.push_back(&add(kind::derived, target, &added));
        }
        return added;
    }

    dice& random_;
    std::size_t keys_ = 1 + random_.below(4);
    bool races_ = random_.one_in(2);
    bool has_failures_ = random_.one_in(2);
    std::size_t epoch_ = 0;
    bool is_serial_ = false;
};

/// Follows the steps from outside the runner, and writes down each rule that is broken.
class referee {
public:
    referee(stream& input, tidegate::runner_options limits, failure_mode on_failure)
        : input_(input), limits_(limits), stops_(on_failure == failure_mode::stop) {}

    void expect(bool holds, const char* rule, const step* about = nullptr) {
        if (!holds) broken.push_back((about != nullptr ? about->name() + ": " : "") + rule);
    }

    void on_queued(step& it) {
        it.now = phase::queued;
        it.arrival = ++arrivals_;
    }

    void on_start(step& it) {
        expect(it.now == phase::queued, "starts once", &it);
        expect(it.epoch < failed_from_ && !cancelled, "nothing starts after a stop", &it);
        for (const step& other : input_.steps) {
            if (&other == &it || other.now == phase::unsent) continue;
            if (it.is_task()) {
                expect(may_start_beside(it, other), "a key runs in order, one at a time", &it);
            } else if (other.id < it.id) {
                expect(other.now == phase::ended, "an action follows all before it", &it);
            }
        }
        it.now = phase::running;
        if (it.is_task()) started_[it.key].push_back(it.id);
    }

    /// The runner has let go of the callable.
    void on_gone(step& it) {
        it.now = it.now == phase::running ? phase::ended : phase::dropped;
        if (it.now == phase::ended && it.fails && stops_) {
            failed_from_ = std::min(failed_from_, it.epoch);
        }
    }

    [[nodiscard]] bool has_room_for(const step& record) const {
        std::size_t in_flight = 0;
        std::size_t of_key = 0;
        std::size_t oldest = record.epoch;
        for (const step& other : input_.steps) {
            if (!other.is_live()) continue;
            in_flight += other.what == kind::record ? 1U : 0U;
            of_key += other.is_task() && other.key == record.key ? 1U : 0U;
            oldest = std::min(oldest, other.epoch);
        }
        const bool awaits_serial = std::ranges::any_of(input_.steps, [&](const step& other) {
            return other.what == kind::action && other.is_serial && other.epoch >= oldest &&
                   other.epoch < record.epoch;
        });
        return in_flight < limits_.max_in_flight && of_key < limits_.max_per_key &&
               record.epoch - oldest < limits_.max_pending_epochs && !awaits_serial;
    }

    void check_end(bool drained_well, bool was_cut_short) {
        bool all_well = failed_from_ == no_epoch;
        for (const step& it : input_.steps) {
            expect(!it.is_live(), "every callable is let go", &it);
            if (it.now != phase::dropped) continue;
            all_well = false;
            expect(was_cut_short || it.epoch >= failed_from_, "only a stop drops work", &it);
        }
        expect(all_well || !drained_well, "drain hides no lost work");
        expect(!all_well || drained_well || was_cut_short, "drain fails only for a reason");
        if (!input_.races()) check_against_one_at_a_time();
    }

    names broken;
    bool cancelled = false;

private:
    static bool may_start_beside(const step& it, const step& other) {
        if (!other.is_task() || other.key != it.key || !other.is_live()) return true;
        if (other.now == phase::running) return false;
        if (it.root != other.root) return it.root < other.root;
        return it.depth != other.depth ? it.depth > other.depth : it.arrival < other.arrival;
    }

    void check_against_one_at_a_time() {
        std::map<std::size_t, std::vector<std::size_t>> expected;
        for (const step& it : input_.steps) {
            if (it.is_task()) expected[it.key].push_back(it.id);
        }
        for (const auto& [key, ids] : started_) {
            expected[key].resize(ids.size());
            expect(ids == expected[key], "a key sees a prefix of the one-at-a-time order");
        }
    }

    stream& input_;
    tidegate::runner_options limits_;
    bool stops_;
    std::size_t arrivals_ = 0;
    std::size_t failed_from_ = no_epoch;
    std::map<std::size_t, std::vector<std::size_t>> started_;
};

template <failure_mode OnFailure>
struct policy : tidegate::default_runner_policy {
    static constexpr failure_mode on_failure = OnFailure;
};

/// Feeds a stream to a runner, and completes its work in random order.
template <failure_mode OnFailure>
class trial {
    using runner = tidegate::keyed_runner<std::size_t, policy<OnFailure>>;
    using context = typename runner::context;

public:
    explicit trial(unsigned seed) : random_(seed) {}

    /// Returns the rules that were broken.
    names run() && {
        const std::size_t last_turn = random_.one_in(3) ? 10'000 : random_.below(120);
        for (std::size_t turn = 0; turn < last_turn && is_feeding(); ++turn) take_turn();
        auto drained = runner_->drain();
        const auto how = static_cast<ending>(random_.below(6));
        shut_down(how);
        while (main_.poll() != 0 || !slow_.empty()) complete_one();

        const bool drained_well = read(std::move(drained), nullptr);
        for (auto& room : waits_) read(std::move(room), nullptr);
        runner_.reset();
        main_.poll();
        const bool lost_executor = how >= ending::close_executor;
        for (step& it : input_.steps) check_outcome(it, lost_executor);
        referee_.check_end(drained_well, how > ending::close);
        return referee_.broken;
    }

private:
    struct leaver {
        void operator()(step* it) const { judge->on_gone(*it); }
        referee* judge;
    };

    struct callable {
        tidegate::future<void> operator()(context& own) { return home->start(*it, &own); }
        trial* home;
        std::unique_ptr<step, leaver> it;
    };

    /// The runner keeps the key of a task that takes no context in another way.
    struct without_context : callable {
        tidegate::future<void> operator()() { return this->home->start(*this->it, nullptr); }
    };

    struct slow_step {
        step* it;
        context* own;
        tidegate::promise<void> done;
    };

    callable wrap(step& it) {
        referee_.on_queued(it);
        return {this, {&it, leaver{&referee_}}};
    }

    [[nodiscard]] bool is_feeding() const { return fed_ < input_.inputs.size(); }

    void take_turn() {
        const std::size_t choice = random_.below(8);
        if (choice < 3) return feed();
        if (choice < 5) return complete_one();
        if (choice < 7) return (void)main_.run_one();
        waits_.push_back(runner_->ready(random_.below(4)));
    }

    void feed() {
        if (runner_->status().gate == tidegate::admission::failed) {
            fed_ = input_.inputs.size();
            return;
        }
        const auto [it, trigger] = input_.inputs[fed_];
        const auto mode = it->is_serial ? serial : parallel;
        if (it->what == kind::record) {
            if (!offer(*it)) return;
        } else if (runner_->status().epochs.pending >= limits_.max_pending_epochs) {
            return;
        } else if (trigger != nullptr) {
            runner_->on_non_record(mode, wrap(*it), wrap(*trigger));
        } else {
            it->outcome = runner_->on_non_record_with_result(mode, wrap(*it));
        }
        ++fed_;
    }

    bool offer(step& record) {
        const bool has_room = referee_.has_room_for(record);
        if (!record.children.empty()) return offer(wrap(record), has_room);
        return offer(without_context{wrap(record)}, has_room);
    }

    bool offer(auto task, bool has_room) {
        step& record = *task.it;
        const bool accepted =
            random_.one_in(2) ? offer_for_result(task) : offer_without_result(task);
        referee_.expect(accepted == has_room, "admission is exact", &record);
        if (!accepted) task.it.release()->now = phase::unsent;
        return accepted;
    }

    bool offer_without_result(auto& task) {
        const std::size_t key = task.it->key;
        return runner_->try_submit(key, std::move(task));
    }

    bool offer_for_result(auto& task) {
        step& record = *task.it;
        auto outcome = runner_->try_submit_with_result(record.key, std::move(task));
        if (outcome) record.outcome = std::move(*outcome);
        return outcome.has_value();
    }

    tidegate::future<void> start(step& it, context* own) {
        referee_.on_start(it);
        referee_.expect(own == nullptr || own->epoch() == it.epoch, "work stays in its epoch", &it);
        if (!it.derives_late) derive_children(it, own);
        if (it.is_slow) return slow_.emplace_back(slow_step{&it, own, {}}).done.get_future();
        if (it.fails) throw std::runtime_error(it.name());
        return tidegate::make_ready_future();
    }

    void derive_children(const step& parent, context* own) {
        for (step* child : parent.children) {
            try {
                own->derive(child->key, wrap(*child));
            } catch (const std::exception& refusal) {
                // A stop drops the child, which check_end() judges. A limit is no loss.
                const std::string text = refusal.what();
                if (text.find("max_derived") != std::string::npos) child->now = phase::unsent;
            }
        }
    }

    void complete_one() {
        if (slow_.empty()) return;
        std::swap(slow_[random_.below(slow_.size())], slow_.back());
        slow_step chosen = std::move(slow_.back());
        slow_.pop_back();
        if (chosen.it->derives_late) derive_children(*chosen.it, chosen.own);
        if (chosen.it->fails) return chosen.done.set_exception(test::failure(chosen.it->name()));
        chosen.done.set_value();
    }

    void shut_down(ending how) {
        referee_.cancelled = how == ending::cancel || how == ending::destroy;
        if (how == ending::close) runner_->close();
        if (how == ending::cancel) runner_->cancel();
        if (how == ending::destroy) runner_.reset();
        if (how == ending::close_executor) main_.close();
        if (how == ending::cancel_executor) main_.cancel();
    }

    /// Returns whether it succeeded, and credits a failure to the step that it names.
    bool read(tidegate::future<void> settled, const step* about) {
        referee_.expect(settled.is_ready(), "every future settles", about);
        if (!settled.is_ready()) return false;
        try {
            std::move(settled).get();
            return true;
        } catch (const std::exception& failure) {
            for (step& it : input_.steps) it.failure_reads += it.name() == failure.what() ? 1 : 0;
            return false;
        }
    }

    void check_outcome(step& it, bool lost_executor) {
        const bool ran = it.now == phase::ended;
        if (it.outcome.valid()) {
            const bool succeeded = read(std::move(it.outcome), &it);
            referee_.expect(succeeded == (ran && !it.fails) || (lost_executor && !succeeded),
                            "a result tells what happened", &it);
        }
        const auto reports = std::ranges::count(unread_.texts(), it.name());
        referee_.expect(reports == (ran && it.fails && it.failure_reads == 0 ? 1 : 0),
                        "a failure is read, or else reported once", &it);
    }

    test::unread_failures unread_;
    dice random_;
    stream input_{random_};
    tidegate::runner_options limits_{.max_in_flight = 1 + random_.below(8),
                                     .max_per_key = 1 + random_.below(5),
                                     .max_pending_epochs = 1 + random_.below(4),
                                     .max_derived = input_.races() ? random_.below(12) : 1000};
    referee referee_{input_, limits_, OnFailure};
    tidegate::manual_executor main_;
    std::optional<runner> runner_{std::in_place, main_, limits_};
    std::size_t fed_ = 0;
    std::vector<slow_step> slow_;
    std::vector<tidegate::future<void>> waits_;
};

template <failure_mode OnFailure>
void try_seeds() {
    for (unsigned seed = 1; seed <= 1000; ++seed) {
        CAPTURE(seed);
        REQUIRE(trial<OnFailure>(seed).run() == names{});
    }
}

}  // namespace
}  // namespace model

TEST_CASE("a runner that stops at a failure agrees with one task at a time", "[runner]") {
    model::try_seeds<tidegate::failure_mode::stop>();
}

TEST_CASE("a runner that goes on after a failure agrees with one task at a time", "[runner]") {
    model::try_seeds<tidegate::failure_mode::report_and_go_on>();
}
