// A state back end takes batches of bytes, and logic wants one typed value at a time. `keyed_state`
// encodes single reads and writes, and gathers them into batches in the order of the calls.
//
//     tidegate::keyed_state<std::string, int> stock{mailbox, backend};
//     mailbox.run_until(stock.backend().restore(0, {}, {}, where));  // start empty
//     mailbox.run_until(stock.write("apples", 3));
//     const std::optional<int> apples = mailbox.run_until(stock.read("apples"));
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/checkpoint/detail/state/state_dispatch.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/order/batcher.hpp>

namespace tidegate {

/// A value for each key. Calls take effect in the order in which they are made, so a read sees an
/// earlier write whether or not anybody waited for it. Over an `immediate_state_backend` the
/// futures are ready at once; otherwise they are fulfilled on the executor.
///
/// Restore the back end first. `Policy` names the executor, as a batcher's or a runner's does. A
/// write that is refused or fails makes every later snapshot fail; what a codec's `encode` throws
/// reaches the caller, and changes nothing. So does `errc::invalid_argument`, for a key that holds
/// a NaN or does not equal itself.
///
/// Thread safety: its executor only.
/// Blocking: never.
/// Lifetime: destruction cancels what has not been sent, and does not wait.
template <class Key, class Value, class Policy = default_batcher_policy,
          class KeyCodec = codec<Key>, class ValueCodec = codec<Value>>
class keyed_state {
    static_assert(codec_for<KeyCodec, Key> && codec_for<ValueCodec, Value>,
                  "tidegate::keyed_state: Key and Value need codecs. Give a struct "
                  "TIDEGATE_FIELDS(a, b), or specialise tidegate::codec.");

public:
    using executor_type = typename Policy::executor_type;

    keyed_state(executor_type place, any_state_backend backend, batcher_options options = {},
                KeyCodec key_codec = {}, ValueCodec value_codec = {})
        : owner_(detail::owner_of(place)),
          backend_(std::move(backend)),
          batcher_(std::move(place), detail::state_dispatch<>{backend_}, options),
          max_queued_(options.max_queued),
          key_codec_(std::move(key_codec)),
          value_codec_(std::move(value_codec)) {}

    template <context_of<executor_type> Context>
    keyed_state(Context& context, any_state_backend backend, batcher_options options = {},
                KeyCodec key_codec = {}, ValueCodec value_codec = {})
        : keyed_state(executor_type(context.get_executor()), std::move(backend), options,
                      std::move(key_codec), std::move(value_codec)) {}

    /// None if the key has no value.
    future<std::optional<Value>> read(const Key& key) {
        set_key(key, false);
        try {
            if (served_at_once()) return make_ready_future(decoded(access_.value, value_codec_));
        } catch (...) {
            return make_failed_future<std::optional<Value>>(std::current_exception());
        }
        access_.value.reset();
        return batcher_.submit({std::move(access_)})
            .then(inline_executor{}, [codec = value_codec_](const detail::state_reply& bytes) {
                return decoded(bytes, codec);
            });
    }

    future<void> write(const Key& key, const Value& value) {
        set_value(key, value);
        return change();
    }

    future<void> erase(const Key& key) {
        set_key(key, true);
        access_.value.reset();
        return change();
    }

    // The same for a `lazy`, which writes `co_await stock.get(key)`. The coroutine waits in the
    // batch itself, with no future. The call takes effect when it is awaited, and this object must
    // exist until then.

    lazy<std::optional<Value>> get(Key key) {
        set_key(key, false);
        if (served_at_once()) co_return decoded(access_.value, value_codec_);
        access_.value.reset();
        const ValueCodec value_codec = value_codec_;  // this object may be gone after the wait
        auto asked = batcher_.call(detail::state_request<>(std::move(access_)));
        const detail::state_reply bytes = co_await std::move(asked);
        co_return decoded(bytes, value_codec);
    }

    lazy<void> put(Key key, Value value) {
        set_value(key, value);
        if (served_at_once()) co_return;
        if (closed_ || batcher_.status().queued >= max_queued_) [[unlikely]] {
            future<void> refused = change();
            co_return co_await std::move(refused);
        }
        auto asked = batcher_.call(detail::state_request<>(std::move(access_)));
        co_await std::move(asked);
    }

    /// The back end's snapshot, after every call so far and before every later one.
    future<saved_state> snapshot(checkpoint_id id, snapshot_location where) {
        check_owner();
        if (refusal_) return make_failed_future<saved_state>(refusal_);
        if (batcher_.status().queued == 0) return backend_.snapshot(id, where);
        const auto queued = std::make_shared<detail::queued_snapshot<>>(id, std::move(where));
        future<detail::state_reply> begun = batcher_.submit({{}, queued});
        batcher_.flush();
        return std::move(begun).then(inline_executor{}, [queued](const detail::state_reply&) {
            return std::move(queued->saved);
        });
    }

    /// For `restore`, `completed` and `aborted`.
    [[nodiscard]] const any_state_backend& backend() const noexcept { return backend_; }

    [[nodiscard]] batcher_status status() const { return batcher_.status(); }

    /// Refuses new calls with `errc::closed`. Those accepted are still served.
    void close() {
        batcher_.close();
        closed_ = true;
        refusal_ = detail::stock_failure<errc::closed>();
    }

    /// Closes, and fails the calls that have not been sent with `errc::cancelled`.
    void cancel() {
        close();
        batcher_.cancel();
    }

private:
    static std::optional<Value> decoded(const detail::state_reply& bytes, const ValueCodec& codec) {
        if (!bytes) return std::nullopt;
        return tidegate::decode<Value>(*bytes, codec);
    }

    void check_owner() const {
        if (!owner_.running_in_this_thread()) [[unlikely]] {
            detail::raise(
                errc::wrong_thread,
                "a keyed_state belongs to its executor; hop there with then(executor, f)");
        }
    }

    void set_key(const Key& key, bool writes) {
        check_owner();
        key_bytes_.clear();
        detail::put_key(key, key_codec_, key_bytes_);
        access_.key = detail::bytes_as_text(key_bytes_.bytes());
        access_.group = key_group_of(access_.key, backend_.groups().total);
        access_.writes = writes;
    }

    void set_value(const Key& key, const Value& value) {
        set_key(key, true);
        value_bytes_.clear();
        value_codec_.encode(value, value_bytes_);
        access_.value = detail::bytes_as_text(value_bytes_.bytes());
    }

    bool served_at_once() { return !closed_ && backend_.try_apply_now(access_); }

    future<void> change() {
        try {
            if (served_at_once()) return make_ready_future();
        } catch (...) {
            return make_failed_future(std::current_exception());
        }
        future<detail::state_reply> reply = batcher_.submit({std::move(access_)});
        if (reply.is_ready()) [[unlikely]] {  // refused, so the back end knows nothing of it
            refusal_ = detail::failure_of(std::move(reply));
            return make_failed_future(refusal_);
        }
        return std::move(reply).then(inline_executor{}, [](const detail::state_reply&) {});
    }

    detail::owner_of_t<executor_type> owner_;
    any_state_backend backend_;
    batcher<detail::state_request<>, detail::state_reply, Policy> batcher_;
    std::size_t max_queued_;
    [[no_unique_address]] KeyCodec key_codec_;
    [[no_unique_address]] ValueCodec value_codec_;
    byte_writer key_bytes_{encoding::key};
    byte_writer value_bytes_;
    state_access access_;  // kept for the memory of its strings
    bool closed_ = false;
    std::exception_ptr refusal_;  // why snapshots are refused, if they are
};

}  // namespace tidegate
