// The two things that a `keyed_job`'s user writes: a source, and what records and timers do.
//
//     struct count_by_page {
//         using key = std::string;
//         using record = click;
//         using state = long;
//         static void on_record(tidegate::job_task<key, state>& at, const click&) {
//             at.emit(at.key() + ' ' + std::to_string(++at.state()) + '\n');
//         }
//     };
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/flow/detail/typed/job_adapter.hpp>
#include <tidegate/flow/detail/typed/key_access.hpp>
#include <tidegate/flow/detail/typed/survives_codec.hpp>
#include <tidegate/flow/source.hpp>
#include <tidegate/flow/state_list.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// Takes what a source has read, in the order of the stream.
template <class Key, class Record>
class job_input {
public:
    explicit job_input(detail::read_buffer& buffer) noexcept : input_(buffer) {}

    /// How many records this read is asked for: at least 1. More are taken too, but an aligned
    /// checkpoint then has to wait for them.
    [[nodiscard]] std::size_t room() const noexcept { return input_.room(); }

    /// Throws `errc::invalid_argument`, and adds nothing, if the key holds a NaN or does not equal
    /// itself.
    void add(const Key& key, const Record& record) {
        input_.add_result_of([&] { return detail::with_its_key<Key, Record>::make(key, record); });
    }

    /// Makes the timers up to and including `time` due. One that does not rise is ignored.
    void add_watermark(event_time time) { input_.add_watermark(time); }

    /// Says how many records are left to read, for the job's status.
    void set_backlog(std::uint64_t records) noexcept { input_.set_backlog(records); }

private:
    source_input<detail::with_its_key<Key, Record>> input_;
};

/// One record or timer at work. It holds its key, so nothing else reads or writes that key's state.
/// Besides the members below, it has `key()`, `find_state()`, `get_executor()` and
/// `stop_token()`, as a `keyed_context` has.
///
/// Thread safety: `get_executor()` only, which is where a coroutine resumes.
/// Lifetime: until the future or coroutine that the logic returned has finished.
template <class Key, class State>  // unconstrained: a logic names it while its types are incomplete
class job_task : public detail::key_access<Key, State> {
public:
    using detail::key_access<Key, State>::key_access;

    /// The last watermark before the record, or the one that fired the timer.
    [[nodiscard]] event_time watermark() const {
        const detail::call_site& site = this->site();
        return site.at.is_record() ? site.at.time
                                   : site.stage->watermark_that_reached(site.at.time);
    }

    /// The key's state, to read and change. A key that has none gets `State{}`. A state that its
    /// codec may not give back whole passes through that codec after the call.
    [[gnu::always_inline]] State& state() {
        if constexpr (!detail::survives_codec<State>()) {
            this->site().stage->checks_codecs = this->site().stage->finishes_every_call = true;
            this->slot().needs_care = true;
        }
        return detail::key_access<Key, State>::state();
    }

    /// These three take effect at once, and their futures are ready. `read` gives a copy of the
    /// state, or none if the key has no state.
    future<std::optional<State>> read() {
        const State* found = this->find_state();
        return make_ready_future(found ? std::optional<State>(detail::as_stored(*found))
                                       : std::nullopt);
    }
    future<void> write(const State& value) {
        State copy = detail::as_stored(value);
        this->changing().set_state([&] { return std::move(copy); });
        return make_ready_future();
    }
    future<void> erase() {
        this->erase_state();
        return make_ready_future();
    }

    /// `erase` for plain logic, which has no use for a future.
    void clear_state() { this->erase_state(); }

    /// False if it was set already. One that is due fires as soon as this task has finished.
    bool set_timer(event_time time) { return this->site().stage->set_timer(this->slot(), {time}); }

    /// False if there was none.
    bool delete_timer(event_time time) { return this->erase_timer({time}); }

    /// Adds one result to the output, exactly once.
    void emit(std::string_view bytes) {
        this->template add_result<std::string>(0, start_of_time,
                                               [&] { return std::string(bytes); });
    }
};

template <class L>
concept has_job_types = encodable<typename L::key> && encodable<typename L::record> &&
                        encodable<typename L::state> && requires(const typename L::key& key) {
                            { key < key } -> std::convertible_to<bool>;
                        };

/// Each subtask has a copy. `on_record(task, record)` and `on_timer(task, time)`, which a logic
/// that sets no timers may leave out, return nothing or a future, or are coroutines.
///
/// A logic may have `expire_after()`, which gives a duration or a number, and `time_of(record)`,
/// which gives an `event_time`. A key's state is then erased when the watermark is that far past
/// the time of the key's latest record.
template <class L>
concept job_logic =
    std::copy_constructible<L> && has_job_types<L> &&
    requires(L& logic, job_task<typename L::key, typename L::state>& task,
             typename L::record record) { logic.on_record(task, std::move(record)); };

/// Its calls may block, and come one at a time.
///
/// - `read(input, stop)` adds a batch of what there is, and returns false at the end of the stream.
///   It may wait for input, and must then return or throw when asked to stop.
/// - `position()` comes after each read, and gives the bytes from which to go on after it.
/// - `resume(position)` comes first if there is a checkpoint. It throws to refuse.
template <class S, class Logic>
concept job_source =
    std::move_constructible<S> &&
    requires(S& source, job_input<typename Logic::key, typename Logic::record>& input,
             const std::stop_token& stop, std::string_view position) {
        { source.read(input, stop) } -> std::same_as<bool>;
        { source.position() } -> std::convertible_to<std::string>;
        source.resume(position);
    };

}  // namespace tidegate
