// Says which keys in the back end have a timer due next, by time and then by key, with a few pages
// in memory however many keys there are. It needs no scan of the back end.
//
// A key whose stored entry has timers has one *note*, for the earliest. Notes are written in sorted
// *runs*, and read by merging those. A note is never changed: another one withdraws it, and the two
// vanish when a merge brings them together. A merge moves notes from the fronts of some runs to the
// back of a new one, so a checkpoint can come between any two of its steps.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/state/slot_pool.hpp>
#include <tidegate/flow/detail/state/timer_run.hpp>

namespace tidegate::detail {

template <class = on_use>
class timer_index {
public:
    using run = timer_run<>;

    /// Its pages are stored in `group`. Those in memory take a small part of `budget`.
    timer_index(const stage_plan& plan, const stage_storage& storage, key_group group,
                std::size_t budget, entry_sink& sink)
        : storage_(storage),
          group_(group),
          pages_{entry_prefix(storage.mark, storage.now.id, entry_kind::timer_page),
                 std::clamp<std::size_t>(budget / 256, 16, 32768), plan.input.form, sink},
          bits_of_tier_(budget < 65536 ? 1 : 3),
          by_key_{plan.input.form == key_form::bytes},
          keys_(*plan.maker) {}

    [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
    /// No note has an earlier time.
    [[nodiscard]] event_time earliest() const noexcept { return first_->stored.earliest; }

    /// Whether it is known that every note comes after the key's timer at `earliest()`.
    [[nodiscard]] bool begins_after(key_slot& slot) const {
        return first_->has_page() && by_key_(slot, first_->first_key);
    }

    // Adding.

    void adopt(const stored_run& stored) {
        open(stored);
        tidy();
    }

    /// The notes of one run come in order.
    void add(const timer_note& note) {
        if (adding_ == nullptr) adding_ = &open_new();
        adding_->push_back(note);
        credit_ += credit_for_note;
    }

    void end_run() {
        if (adding_ == nullptr) return;
        std::exchange(adding_, nullptr)->end_page();
        credit_ = std::min(credit_, most_credit) + credit_for_run;
        if (merged_ == nullptr) choose_merge();
        tidy();
    }

    // Reading. After `take` or `merge`, the runs in `wanting` need their next page.

    /// Removes up to `most` notes that have a time up to `until`, and visits their keys.
    void take(event_time until, std::size_t most, std::invocable<std::string_view> auto visit) {
        take_from([](const run&) { return true; }, until, most,
                  [&](const timer_note& note) {
                      if (note.count > 0) visit(note.key);
                  });
    }

    [[nodiscard]] bool can_merge() const noexcept { return merged_ != nullptr && credit_ != 0; }

    void merge() {
        const std::size_t taken =
            take_from([](const run& each) { return each.is_merging; }, end_of_time,
                      std::min(credit_, most_in_a_step),
                      [&](const timer_note& note) { merged_->push_back(note); });
        credit_ -= std::min(credit_, taken);
    }

    void set_page(run& of, std::optional<std::string> page) {
        of.set_page(std::move(page));
        tidy();
    }

    /// Writes all that is only in memory.
    std::vector<stored_run> save() {
        if (merged_ != nullptr) merged_->end_page();
        tidy();
        std::vector<stored_run> all;
        for (const auto& each : runs_) {
            if (!each->empty()) all.push_back(each->stored);
        }
        return all;
    }

    /// Frees the user's keys.
    void clear() noexcept { keys_.clear(); }

    std::vector<run*> wanting;

private:
    // Merging is paid for by adding, so that it keeps up, and never takes long at once.
    static constexpr std::size_t credit_for_note = 8;
    static constexpr std::size_t credit_for_run = 1024;
    static constexpr std::size_t most_credit = std::size_t{1} << 22U;
    static constexpr std::size_t most_in_a_step = 8192;

    run& open(const stored_run& stored) {
        return *runs_.emplace_back(std::make_unique<run>(stored, pages_, keys_.take()));
    }

    run& open_new() { return open({storage_.now.id, group_, (*storage_.next_id)++}); }

    /// A run whose first key is not known goes before the others of its time.
    [[nodiscard]] bool precedes(const run& a, const run& b) const {
        if (a.stored.earliest != b.stored.earliest) return a.stored.earliest < b.stored.earliest;
        return b.has_page() && (!a.has_page() || by_key_(a.first_key, b.first_key));
    }

    /// Visits the sum of the notes for each time and key, unless that is 0. It stops at a run that
    /// needs a page. Returns how many notes it has removed.
    std::size_t take_from(std::predicate<const run&> auto is_chosen, event_time until,
                          std::size_t most, std::invocable<const timer_note&> auto visit) {
        const auto follows = [this](const run* a, const run* b) { return precedes(*b, *a); };
        std::vector<run*> heap;
        for (const auto& each : runs_) {
            if (!each->empty() && is_chosen(*each)) heap.push_back(each.get());
        }
        std::make_heap(heap.begin(), heap.end(), follows);
        std::size_t taken = 0;
        while (!heap.empty() && taken < most && heap[0]->has_page() &&
               heap[0]->first.time <= until) {
            timer_note sum{heap[0]->first.time, 0, key_ = heap[0]->first.key};
            auto end = heap.end();
            for (; end != heap.begin() && heap[0]->has_page() && heap[0]->first.time == sum.time &&
                   heap[0]->first.key == sum.key;
                 ++taken) {
                sum.count += heap[0]->first.count;
                std::pop_heap(heap.begin(), end--, follows);
            }
            for (auto each = end; each != heap.end(); ++each) (*each)->pop_front();
            heap.erase(std::remove_if(end, heap.end(), [](run* each) { return each->empty(); }),
                       heap.end());
            while (end != heap.end()) std::push_heap(heap.begin(), ++end, follows);
            if (sum.count != 0) visit(sum);
        }
        for (run* each : heap) {
            if (each->stored.earliest <= until) want_page(*each);
        }
        tidy();
        return taken;
    }

    void want_page(run& of) {
        if (of.stored.page == of.stored.end_page) of.end_page();
        if (!of.has_page() && std::find(wanting.begin(), wanting.end(), &of) == wanting.end()) {
            wanting.push_back(&of);
        }
    }

    /// Chooses all the runs if many notes are withdrawn, and otherwise runs of about one size.
    void choose_merge() {
        std::array<std::size_t, 65> in_tier{};
        std::uint64_t notes = 0;
        std::uint64_t withdrawals = 0;
        const auto tier_of = [&](const run& one) {
            return static_cast<std::size_t>(std::bit_width(one.stored.notes)) / bits_of_tier_;
        };
        for (const auto& each : runs_) {
            ++in_tier[tier_of(*each)];
            notes += each->stored.notes;
            withdrawals += each->stored.withdrawals;
        }
        const bool takes_all = 3 * withdrawals > notes && runs_.size() > 1;
        std::size_t tier = 0;
        while (tier < in_tier.size() && in_tier[tier] >> bits_of_tier_ == 0) ++tier;
        if (!takes_all && tier == in_tier.size()) return;
        for (const auto& each : runs_) each->is_merging = takes_all || tier_of(*each) == tier;
        merged_ = &open_new();
    }

    /// Ends a merge that is done, drops empty runs, and finds the first.
    void tidy() {
        const bool has_merged =
            merged_ != nullptr && std::none_of(runs_.begin(), runs_.end(), [](const auto& each) {
                return each->is_merging && !each->empty();
            });
        if (has_merged) std::exchange(merged_, nullptr)->end_page();
        std::erase_if(runs_, [&](const auto& each) {
            if (!each->empty() || each.get() == merged_) return false;
            keys_.give_back(each->first_key);
            return true;
        });
        if (has_merged) choose_merge();
        first_ = nullptr;
        for (const auto& each : runs_) {
            if (!each->empty() && (!first_ || precedes(*each, *first_))) first_ = each.get();
        }
    }

    const stage_storage& storage_;
    const key_group group_;
    const run_pages pages_;
    const std::size_t bits_of_tier_;  // 2 to this power is how many runs are merged
    const key_order by_key_;
    slot_pool<> keys_;

    std::vector<std::unique_ptr<run>> runs_;
    const run* first_ = nullptr;
    run* adding_ = nullptr;
    run* merged_ = nullptr;  // what the merge under way writes to
    std::size_t credit_ = 0;
    std::string key_;
};

}  // namespace tidegate::detail
