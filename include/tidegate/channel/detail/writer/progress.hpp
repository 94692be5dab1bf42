// Which checkpoints a group of subtasks has under way, and what each subtask still owes them.
//
// A subtask's part in a checkpoint goes
//
//     absent -> open -> finished -> taken -> its result is delivered
//            start   both sides   the dispatcher has had all its data
//
// and from any of these to `out`, if the subtask leaves or breaks the protocol. Calls are recorded
// as they are made, not as the dispatcher gets to them, so a checkpoint that every subtask has
// finished is not ended by a newer one, however far the writing lags.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/writer/outcomes.hpp>
#include <tidegate/channel/writer_options.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// Has no lock and runs no user code: what a call sets off is collected in `outcomes`.
template <class Use = on_use>
class writer_progress {
public:
    explicit writer_progress(std::size_t max_pending) noexcept : max_pending_(max_pending) {}

    writer_outcomes<Use> outcomes;

    /// Only before the first start.
    void join(std::string name) { members_.push_back({.name = '"' + std::move(name) + '"'}); }

    [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }
    [[nodiscard]] const std::string& name(std::size_t member) const {
        return members_[member].name;
    }
    [[nodiscard]] bool has_left(std::size_t member) const { return members_[member].left; }

    /// A checkpoint that has ended already gives a failed future.
    future<channel_state> start(std::size_t member, checkpoint_id id) {
        require_present(member);
        if (!pending_.contains(id)) {
            if (is_stale(id)) return make_failed_future<channel_state>(why_stale(member, id));
            if (id == newest_) refuse(member, id, "started it twice");
            open(id);
        }
        part& own = pending_.at(id).parts[member];
        if (own.state != stage::absent) refuse(member, id, "started it twice");
        own.result.emplace();
        own.state = stage::open;
        members_[member].started = id;
        return own.result->get_future();
    }

    /// Whether the side takes data. It is no error to go on with a checkpoint that has failed.
    [[nodiscard]] bool accepts(std::size_t member, checkpoint_id id, channel_side side) {
        require_present(member);
        const part* own = find(member, id);
        if (own == nullptr && id != members_[member].delivered) {
            if (is_stale(id) || id == members_[member].started) return false;
        } else if (own != nullptr && own->state == stage::out) {
            return false;
        } else if (own == nullptr || own->finished[index_of(side)]) {
            refuse(member, id, "had finished its " + name_of(side));
        } else if (own->state == stage::open) {
            return true;
        }
        raise(errc::protocol_error, about(member, id) + " has not started it; call start() first");
    }

    /// For a side that `accepts`. Returns whether both sides are now finished.
    bool finish(std::size_t member, checkpoint_id id, channel_side side) {
        part& own = *find(member, id);
        own.finished[index_of(side)] = true;
        if (own.finished[0] && own.finished[1]) own.state = stage::finished;
        return own.state == stage::finished;
    }

    /// For a side that `accepts`.
    void expect_future(std::size_t member, checkpoint_id id) { ++find(member, id)->futures; }

    /// Returns whether the future's data is still wanted.
    bool future_arrived(std::size_t member, checkpoint_id id) {
        part* own = find(member, id);
        if (own == nullptr || own->state == stage::out) return false;
        --own->futures;
        return true;
    }

    [[nodiscard]] bool awaits_future(std::size_t member) const {
        return !pending_.empty() && pending_.rbegin()->second.parts[member].futures > 0;
    }

    /// Ends `id` for the whole group, now or when it is started, and older ones that are open.
    /// With no `culprit`, everybody gets the cause itself.
    void abort(std::optional<std::size_t> culprit, checkpoint_id id, std::exception_ptr cause) {
        if (is_stale(id) && !pending_.contains(id)) return;
        const std::string culprit_name = culprit ? name(*culprit) : "";
        checkpoint_ending<Use> ending(id, culprit, culprit_name, std::move(cause));
        subsume_before(id);
        end(id, [&](std::size_t member) { return ending.failure_for(member); });
        if (!is_stale(id)) aborted_.emplace(std::move(ending));
    }

    /// A part that owes nothing more is still written, unless `cancelling`.
    void leave(std::size_t member, bool cancelling) {
        members_[member].left = true;
        for (auto& [id, each] : pending_) {
            if (!cancelling && missing_from(each.parts[member]).empty()) continue;
            withdraw(member, id, make_failure(errc::cancelled, about(member, id) + " has left"));
        }
    }

    // For the dispatcher.

    [[nodiscard]] std::optional<std::stop_token> stop_if_pending(checkpoint_id id) const {
        const auto found = pending_.find(id);
        if (found == pending_.end()) return std::nullopt;
        return found->second.stop.get_token();
    }

    void mark_taken(std::size_t member, checkpoint_id id) {
        part* own = find(member, id);
        if (own != nullptr && own->state == stage::finished) own->state = stage::taken;
    }

    struct sealable {
        checkpoint_id id;
        std::vector<std::size_t> out{};
    };

    /// The oldest checkpoint, if the dispatcher has had all its data.
    [[nodiscard]] std::optional<sealable> next_to_seal() {
        if (pending_.empty()) return std::nullopt;
        auto& [id, oldest] = *pending_.begin();
        for (; oldest.settled < oldest.parts.size(); ++oldest.settled) {
            if (oldest.parts[oldest.settled].state < stage::taken) return std::nullopt;
        }
        sealable due{id};
        for (std::size_t member = 0; member < oldest.parts.size(); ++member) {
            if (oldest.parts[member].state == stage::out) due.out.push_back(member);
        }
        return due;
    }

    /// Moves each state that its subtask still wants into `outcomes`, and leaves the others.
    void deliver(checkpoint_id id, deferred<std::vector<channel_state>, Use>& states) {
        auto sealed = pending_.extract(id);
        for (std::size_t member = 0; sealed && member < states.size(); ++member) {
            part& each = sealed.mapped().parts[member];
            if (!each.result) continue;
            members_[member].delivered = id;
            outcomes.delivered.emplace_back(std::move(*each.result),
                                            std::exchange(states[member], {}));
        }
    }

    /// Ends every checkpoint, because nothing can be written.
    void fail_all(const std::exception_ptr& cause) {
        while (!pending_.empty()) abort(std::nullopt, pending_.begin()->first, cause);
    }

    void report(channel_writer_status& status) const {
        status.group_size = members_.size();
        status.pending_checkpoints = pending_.size();
        status.open_checkpoint = open_checkpoint();
        for (std::size_t member = 0; status.open_checkpoint && member < members_.size(); ++member) {
            const std::string_view missing = missing_from(pending_.rbegin()->second.parts[member]);
            if (!missing.empty())
                status.waiting_for.push_back((name(member) + ' ').append(missing));
        }
    }

    [[nodiscard]] std::string about(std::size_t member, checkpoint_id id) const {
        return "checkpoint " + std::to_string(id) + ": " + name(member);
    }

private:
    enum class stage : unsigned char { absent, open, finished, taken, out };

    struct part {
        stage state = stage::absent;
        std::array<bool, 2> finished{};
        std::size_t futures = 0;  // that have not arrived
        deferred<std::optional<promise<channel_state>>, Use> result{};
    };

    struct checkpoint {
        std::vector<part> parts;
        std::stop_source stop{};
        std::size_t settled = 0;  // the parts before this one are taken or out, and stay so
    };

    struct member_record {
        std::string name;
        bool left = false;
        std::optional<checkpoint_id> started{}, delivered{};  // the latest
    };

    static std::size_t index_of(channel_side side) { return side == channel_side::input ? 0 : 1; }
    static std::string name_of(channel_side side) {
        return side == channel_side::input ? "input" : "output";
    }

    static std::string_view missing_from(const part& own) {
        if (own.state == stage::absent) return "has not started";
        if (own.futures > 0) return "has a pending future";
        if (own.state != stage::open) return {};
        return own.finished[0] ? "has not finished its output" : "has not finished its input";
    }

    /// The checkpoint that a subtask has yet to finish. Only the newest can be such a one.
    [[nodiscard]] std::optional<checkpoint_id> open_checkpoint() const {
        if (pending_.empty()) return std::nullopt;
        const auto& [id, newest] = *pending_.rbegin();
        const auto is_incomplete = [](const part& each) { return !missing_from(each).empty(); };
        return std::ranges::any_of(newest.parts, is_incomplete) ? std::optional(id) : std::nullopt;
    }

    [[nodiscard]] bool is_stale(checkpoint_id id) const {
        return id < newest_ || (aborted_ && id <= aborted_->id());
    }

    std::exception_ptr why_stale(std::size_t member, checkpoint_id id) {
        if (aborted_ && id == aborted_->id()) return aborted_->failure_for(member);
        return subsumed_by(std::max(newest_.value_or(0), aborted_ ? aborted_->id() : 0), id);
    }

    part* find(std::size_t member, checkpoint_id id) {
        const auto found = pending_.find(id);
        return found == pending_.end() ? nullptr : &found->second.parts[member];
    }

    void require_present(std::size_t member) const {
        if (has_left(member)) raise(errc::closed, "the writer of " + name(member) + " is closed");
    }

    void open(checkpoint_id id) {
        if (pending_.size() - (open_checkpoint() ? 1 : 0) >= max_pending_) {
            raise(errc::queue_full,
                  "checkpoint " + std::to_string(id) + " cannot start while " +
                      std::to_string(max_pending_) +
                      " are still to be written; wait for one, or raise max_pending_checkpoints");
        }
        checkpoint opened{std::vector<part>(members_.size())};
        for (std::size_t member = 0; member < members_.size(); ++member) {
            if (has_left(member)) opened.parts[member].state = stage::out;
        }
        subsume_before(id);
        pending_.emplace(id, std::move(opened));
        newest_ = id;
    }

    void subsume_before(checkpoint_id newer) {
        const std::optional<checkpoint_id> id = open_checkpoint();
        if (id && *id < newer) end(*id, [&](std::size_t) { return subsumed_by(newer, *id); });
    }

    void end(checkpoint_id id, const std::invocable<std::size_t> auto& failure_for) {
        const auto found = pending_.find(id);
        if (found == pending_.end()) return;
        for (std::size_t member = 0; member < members_.size(); ++member) {
            if (found->second.parts[member].result) withdraw(member, id, failure_for(member));
        }
        outcomes.stopped.push_back(std::move(found->second.stop));
        outcomes.needs_review = true;
        pending_.erase(found);
    }

    void withdraw(std::size_t member, checkpoint_id id, std::exception_ptr why) {
        part* own = find(member, id);
        if (own == nullptr) return;
        if (own->result) {
            outcomes.failed.push_back(
                {member, id, own->futures > 0, std::move(*own->result), std::move(why)});
        }
        *own = {.state = stage::out};
        outcomes.needs_review = true;
    }

    /// The subtask's data can no longer be trusted to be whole, so its result fails too.
    [[noreturn]] void refuse(std::size_t member, checkpoint_id id, const std::string& mistake) {
        const std::string text = about(member, id) + ' ' + mistake;
        withdraw(member, id, make_failure(errc::protocol_error, text));
        raise(errc::protocol_error, text);
    }

    std::size_t max_pending_;
    std::vector<member_record> members_;
    std::map<checkpoint_id, checkpoint> pending_;
    std::optional<checkpoint_id> newest_;            // that was started
    std::optional<checkpoint_ending<Use>> aborted_;  // the highest
};

}  // namespace tidegate::detail
