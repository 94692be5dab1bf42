// The two things that a `keyed_job`'s user writes: a source, and what records and timers do.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/checkpoint/job/subtask.hpp>
#include <tidegate/checkpoint/keyed_state.hpp>
#include <tidegate/core/codec.hpp>

namespace tidegate {

/// Takes what a source has read, in the order of the stream.
template <class Key, class Record>
class job_input {
public:
    explicit job_input(detail::stream_writer& stream) noexcept : stream_(stream) {}

    /// How many records this read is asked for: at least 1. More are taken too, but an aligned
    /// checkpoint then has to wait for them.
    [[nodiscard]] std::size_t room() const noexcept { return stream_.room; }

    void add(const Key& key, const Record& record) {
        stream_.add_record(encoded(key, key_), encoded(record, record_));
    }

    /// Makes the timers up to and including `time` due. One that does not rise is ignored.
    void add_watermark(event_time time) { stream_.add_watermark(time); }

private:
    template <class T>
    static std::string_view encoded(const T& value, byte_writer& out) {
        out.clear();
        codec<T>{}.encode(value, out);
        return detail::bytes_as_text(out.bytes());
    }

    detail::stream_writer& stream_;
    byte_writer key_;
    byte_writer record_;
};

/// One record or timer at work. It holds its key, so nothing else reads or writes that key's state.
///
/// Thread safety: `get_executor()` only, which is where a coroutine resumes.
/// Lifetime: until the future or coroutine that the logic returned has finished.
template <class Key, class State>  // unconstrained: a logic names it while its types are incomplete
class job_task {
public:
    using keyed_state_type = keyed_state<Key, State, detail::subtask_policy>;

    job_task(detail::job_subtask& subtask, keyed_state_type& state,
             detail::subtask_runner::context& context, detail::result_origin origin)
        : subtask_(subtask),
          state_(state),
          context_(context),
          origin_(origin),
          key_(tidegate::decode<Key>(context.key())) {}

    [[nodiscard]] const Key& key() const noexcept { return key_; }
    [[nodiscard]] subtask_executor get_executor() const { return subtask_.get_executor(); }

    /// The last watermark before the record, or the one that fired the timer.
    [[nodiscard]] event_time watermark() const { return context_.watermark(); }

    /// None if the key has no state.
    future<std::optional<State>> read() { return state_.read(key_); }
    future<void> write(const State& value) { return state_.write(key_, value); }
    future<void> erase() { return state_.erase(key_); }

    /// False if it was set already. One that is due fires as soon as this task has finished.
    bool set_timer(event_time time) {
        const bool added = context_.set_timer(time);
        if (added && time <= watermark()) {
            subtask_.origins.on_set_due(context_.key(), time, origin_);
        }
        return added;
    }

    /// False if there was none.
    bool delete_timer(event_time time) {
        const bool deleted = context_.delete_timer(time);
        if (deleted) subtask_.origins.on_deleted(context_.key(), time);
        return deleted;
    }

    /// Adds one result to the output, exactly once.
    void emit(std::string_view bytes) { subtask_.emit({origin_, context_.key(), bytes}); }

private:
    detail::job_subtask& subtask_;
    keyed_state_type& state_;
    detail::subtask_runner::context& context_;
    detail::result_origin origin_;
    Key key_;
};

template <class L>
concept has_job_types = encodable<typename L::key> && encodable<typename L::record> &&
                        encodable<typename L::state> && requires(const typename L::key& key) {
                            { key < key } -> std::convertible_to<bool>;
                        };

/// Each subtask has a copy. `on_record(task, record)` and `on_timer(task, time)`, which a logic
/// that sets no timers may leave out, return nothing or a future, or are coroutines.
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
