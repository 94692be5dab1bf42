// What a subtask is told when its checkpoint ends, kept until no lock is held.
#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

template <class Use = on_use>
struct writer_outcomes {
    using state_promise = deferred<promise<channel_state>, Use>;

    struct failure {
        std::size_t member;
        checkpoint_id id;
        bool had_futures;
        state_promise result;
        std::exception_ptr why;
    };

    std::vector<failure> failed;
    std::vector<std::pair<state_promise, channel_state>> delivered;
    deferred<std::vector<promise<void>>, Use> given_room;
    deferred<std::vector<std::stop_source>, Use> stopped;
    bool needs_review = false;  // the dispatcher may have a file to drop or to seal

    /// Runs continuations and stop callbacks.
    void settle() noexcept {
        for (std::stop_source& each : stopped) each.request_stop();
        for (failure& each : failed) each.result.set_exception(std::move(each.why));
        for (auto& [result, state] : delivered) result.set_value(std::move(state));
        for (auto& each : given_room) each.set_value();
    }
};

inline std::exception_ptr subsumed_by(checkpoint_id newer, checkpoint_id id) {
    return make_failure(errc::subsumed, "checkpoint " + std::to_string(id) +
                                            " was ended by checkpoint " + std::to_string(newer));
}

/// Why a checkpoint ended for a whole group. Where it can, it gives each subtask an exception of
/// its own: ThreadSanitizer cannot see the runtime's count on a shared one, and reports a race.
template <class = on_use>
class checkpoint_ending {
public:
    /// With no `culprit`, the cause is everybody's.
    checkpoint_ending(checkpoint_id id, std::optional<std::size_t> culprit,
                      const std::string& culprit_name, std::exception_ptr cause)
        : id_(id), culprit_(culprit), text_(text_of(cause)), cause_(std::move(cause)) {
        if (culprit) {
            text_ = culprit_name + " ended checkpoint " + std::to_string(id) + ": " + text_;
        } else if (is_plain_error(cause_)) {
            code_ = static_cast<errc>(error_code_of(std::exchange(cause_, nullptr)).value());
        }
    }

    [[nodiscard]] checkpoint_id id() const noexcept { return id_; }

    std::exception_ptr failure_for(std::size_t member) {
        if (cause_ && !culprit_) return cause_;
        if (cause_ && member == culprit_) return std::exchange(cause_, nullptr);
        return make_failure(code_, text_);
    }

private:
    static std::string text_of(const std::exception_ptr& cause) {
        return std::string(without_prefix(describe(cause)));
    }

    static bool is_plain_error(const std::exception_ptr& cause) noexcept {
        try {
            std::rethrow_exception(cause);
        } catch (const error& failure) {
            return typeid(failure) == typeid(error);
        } catch (...) {
            return false;
        }
    }

    checkpoint_id id_;
    std::optional<std::size_t> culprit_;
    std::string text_;
    std::exception_ptr cause_;
    errc code_ = errc::peer_failed;
};

}  // namespace tidegate::detail
