// Calls a keyed stage's logic.
//
// A `Logic` names its `key`, `record`, `state` and `context`, says whether it `has_timers`, and has
// `on_record(context&, record&)` and `on_timer(context&, time, tag)`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/flow/detail/engine.hpp>
#include <tidegate/flow/detail/typed/key_access.hpp>
#include <tidegate/future/detail/work.hpp>

namespace tidegate::detail {

template <class Logic>
using record_outcome = decltype(std::declval<Logic&>().on_record(
    std::declval<typename Logic::context&>(), std::declval<typename Logic::record&>()));

template <class Logic>
using timer_outcome =
    decltype(std::declval<Logic&>().on_timer(std::declval<typename Logic::context&>(), 0, 0));

template <class Logic>
concept logic_that_waits = any_work<record_outcome<Logic>> || any_work<timer_outcome<Logic>>;

/// A mistake in the program or a lack of memory would turn good records into dead letters.
inline bool is_fault_of_record(const std::exception_ptr& failure) noexcept {
    try {
        std::rethrow_exception(failure);
    } catch (const std::bad_alloc&) {
        return false;
    } catch (const error& ours) {
        const std::error_code code = ours.code();
        return code != errc::would_deadlock && code != errc::wrong_thread &&
               code != errc::no_state && code != errc::executor_closed &&
               code != errc::protocol_error;
    } catch (...) {
        return true;
    }
}

/// What a record's call is rolled back to if the record becomes a dead letter.
template <class Logic>
class undo_point : key_access<typename Logic::key, typename Logic::state> {
    using record = typename Logic::record;

public:
    undo_point(const call_site& site, const record& given)
        : undo_point::key_access(site), record_(copy_of(given)), timers_(site.slot->timers.copy()) {
        if (const auto* before = this->find_state()) state_.emplace(copy_of(*before));
    }

    /// The dead letters are the stage's last output stream.
    void divert(const std::exception_ptr& cause) {
        stage_core& stage = *this->site().stage;
        stage.drop_results(this->site());
        this->erase_state();
        if (state_) this->slot().set_state([&] { return std::move(*state_); });
        stage.timers_added += timers_.count() - this->slot().timers.count();
        this->slot().timers = std::move(timers_);
        this->template add_result<dead_letter<record>>(stage.streams - 1, this->site().time, [&] {
            return dead_letter<record>{std::move(record_), stage.place_of(this->site()),
                                       describe(cause)};
        });
    }

private:
    record record_;
    std::optional<typename Logic::state> state_;
    slot_timers<> timers_;
};

template <class Logic, bool HasDeadLetters>
class plain_code final : public stage_code {
    using record = typename Logic::record;

public:
    explicit plain_code(Logic logic) : logic_(std::move(logic)) {}

    std::size_t run(stage_core& stage, batch_of_records& in, std::size_t first,
                    std::size_t end) override {
        const record_header* const headers = in.headers.begin();
        record* const records = in.columns[0].template values<record>();
        const bool always_finishes = stage.finishes_every_call;
        for (std::size_t index = first; index < end; ++index) {
            const record_header& header = headers[index];
            if (!(header.at < stage.bound) || stage.must_halt()) return index;
            stage.index.prefetch(&header, headers + end, !number_key<typename Logic::key>);
            key_slot* slot = find(stage, in, header);
            if (slot == nullptr || !slot->is_loaded) [[unlikely]] {
                slot = stage.load(header, in);
                if (slot == nullptr) return index;
            }
            call_site site{&stage, slot, header.at, header.time};
            if constexpr (number_key<typename Logic::key>) {
                stage.word_in_call.store(header.key, std::memory_order_relaxed);
            } else {
                stage.slot_in_call.store(slot, std::memory_order_relaxed);
            }
            call(site, records[index]);
            if (slot->needs_care || always_finishes) stage.finish(site);
        }
        return end;
    }

    void fire(const call_site& site, std::int64_t tag) override {
        typename Logic::context context(site);
        try {
            call_to_end([&] { return logic_.on_timer(context, site.time, tag); });
        } catch (...) {
            site.stage->fail(site);
        }
    }

private:
    [[gnu::always_inline]] static key_slot* find(const stage_core& stage,
                                                 const batch_of_records& in,
                                                 const record_header& header) noexcept {
        if constexpr (number_key<typename Logic::key>) {
            return stage.index.find(header.key);
        } else {
            return stage.index.find(header.hash, in.key_of(header));
        }
    }

    [[gnu::always_inline]] void call(const call_site& site, record& given) {
        typename Logic::context context(site);
        const auto call_logic = [&] { return logic_.on_record(context, given); };
        if constexpr (HasDeadLetters) {
            undo_point<Logic> before(site, given);
            try {
                call_to_end(call_logic);
            } catch (...) {
                if (!is_fault_of_record(std::current_exception())) site.stage->fail(site);
                before.divert(std::current_exception());
            }
        } else {
            try {
                call_to_end(call_logic);
            } catch (...) {
                site.stage->fail(site);
            }
        }
    }

    Logic logic_;
};

/// Returns no future if the call has ended.
template <std::invocable Call>
future<void> start_call(const stage_core& stage, Call call) {
    using returned = std::invoke_result_t<Call>;
    if constexpr (std::same_as<returned, lazy<void>>) {
        return start_here(stage.get_executor(), call());
    } else if constexpr (std::same_as<returned, future<void>>) {
        future<void> pending = call();
        (void)pending.is_ready();  // throws if it is empty
        return pending;
    } else if constexpr (any_work<returned>) {
        return end_of_call(stage.get_executor(), call);
    } else {
        call_to_end(call);
        return {};
    }
}

template <class Logic, bool HasDeadLetters>
class waiting_code final : public stage_code {
    using record_type = typename Logic::record;

public:
    explicit waiting_code(Logic logic) : logic_(std::move(logic)) {}

    key_visit* make_visit(void* given) override { return new visit(logic_, given); }

private:
    struct no_undo_point {};

    /// Keeps the context and the record in one place for as long as a call lasts.
    class visit final : public key_visit {
    public:
        visit(Logic& logic, void* given) : logic_(logic) {
            if (given != nullptr) record_.emplace(std::move(*static_cast<record_type*>(given)));
        }

        future<void> start_record() override {
            if constexpr (HasDeadLetters) before_.emplace(site, *record_);
            return start_call(*site.stage, [this] { return logic_.on_record(context_, *record_); });
        }

        future<void> start_timer(std::int64_t tag) override {
            tag_ = tag;
            return start_call(*site.stage,
                              [this] { return logic_.on_timer(context_, site.time, tag_); });
        }

        [[nodiscard]] const void* record() const noexcept override {
            return std::addressof(*record_);
        }

        bool divert(const std::exception_ptr& cause) override {
            if constexpr (HasDeadLetters) {
                if (!before_ || !is_fault_of_record(cause)) return false;
                before_->divert(cause);
                return true;
            }
            return false;
        }

    private:
        Logic& logic_;
        typename Logic::context context_{site};
        std::optional<record_type> record_;
        std::int64_t tag_ = 0;
        [[no_unique_address]] std::conditional_t<HasDeadLetters, std::optional<undo_point<Logic>>,
                                                 no_undo_point>
            before_;
    };

    Logic logic_;
};

template <class Logic, bool HasDeadLetters>
class typed_maker final : public stage_maker {
    using slot = typed_slot<typename Logic::key, typename Logic::state>;

public:
    explicit typed_maker(Logic logic) : logic_(std::move(logic)) {
        slot_size = sizeof(slot);
        slot_alignment = alignof(slot);
    }

    [[nodiscard]] stage_code* make_code() const override {
        if constexpr (logic_that_waits<Logic>) {
            return new waiting_code<Logic, HasDeadLetters>(logic_);
        } else {
            return new plain_code<Logic, HasDeadLetters>(logic_);
        }
    }

    void make_slot(void* place) const override { ::new (place) slot; }

    [[nodiscard]] timer_key* make_timer_key(std::string_view encoded) const override {
        if constexpr (number_key<typename Logic::key>)
            return nullptr;
        else
            return new typed_timer_key<typename Logic::key>(encoded);
    }

private:
    Logic logic_;
};

struct stage_limits {
    event_time time_to_live = 0;  // 0 for none
    duration timeout = duration::max();
};

/// Returns the stage's index. Its ports and edges are still to be added.
template <bool HasDeadLetters, class Logic>
std::size_t add_stage(flow_plan& plan, const std::string& name, const std::string& kind,
                      Logic logic, const stage_limits& limits) {
    using key = typename Logic::key;
    using record = typename Logic::record;
    if constexpr (check_work_without_value<subtask_executor, record_outcome<Logic>>() &&
                  check_work_without_value<subtask_executor, timer_outcome<Logic>>()) {
        stage_plan& added = plan.add_stage(name, shape_of<key>(), describe_type<record>(),
                                           describe_type<typename Logic::state>());
        added.maker.reset(new typed_maker<Logic, HasDeadLetters>(std::move(logic)));
        added.input = {&saved_type<record>, form_of_key<key>};
        added.kind = kind;
        added.time_to_live = limits.time_to_live;
        added.timeout = limits.timeout;
        added.has_dead_letters = HasDeadLetters;
        if constexpr (logic_that_waits<Logic>) added.waiting = engine<>::waiting_subtasks();
        added.takes_timers = Logic::has_timers;
    }
    return plan.stages.size() - 1;
}

}  // namespace tidegate::detail
