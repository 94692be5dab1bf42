// The order in which a job starts from a store: check everything, take over, and then restore.
#pragma once

#include <cstdint>
#include <exception>
#include <utility>

#include <tidegate/checkpoint/detail/store/manifest_log.hpp>
#include <tidegate/checkpoint/recovery_plan.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/future/lazy.hpp>

namespace tidegate::detail {

/// Carries out a `recovery_plan` on the store's strand.
template <class Use = on_use>
class store_recovery {
    template <class T>
    using coroutine = deferred<lazy<T>, Use>;

public:
    store_recovery(manifest_log<Use>& log, recovery_plan plan)
        : log_(log), plan_(std::move(plan)) {}

    coroutine<recovery_point> run() {
        log_.resign();
        const bool verified = co_await find_whole_checkpoint();
        co_await perform(plan_.accept);
        const std::uint64_t accepted = found_.number;

        found_ = log_.claim(plan_, rejected_);
        try {
            co_await restore(verified && found_.number == accepted);
            log_.resume_from(found_);
            if (found_.number != accepted) co_await perform(plan_.accept);
        } catch (...) {
            log_.resign();
            throw;
        }
        co_return std::move(found_.point);
    }

private:
    /// A running job may retire each checkpoint before it can be verified. After this many tries,
    /// verifying waits until that job is fenced out.
    static constexpr int tries_beside_a_writer = 3;

    /// False if `found_` could not be verified yet.
    coroutine<bool> find_whole_checkpoint() {
        for (int tries = tries_beside_a_writer; tries > 0;) {
            find_next();
            const bool whole = co_await passes(plan_.verify);
            if (whole) co_return true;
            if (log_.has_retired(found_.number)) {
                rejected_.erase(found_.number);
                --tries;
            }
        }
        co_return false;
    }

    coroutine<void> restore(bool verified) {
        for (;; verified = false) {
            bool whole = verified;
            if (!verified) whole = co_await passes(plan_.verify);
            if (whole) whole = co_await passes(plan_.restore);
            if (whole) co_return;
            find_next();
        }
    }

    void find_next() { found_ = log_.latest_for(plan_, rejected_); }

    coroutine<void> perform(const recovery_plan::step& step) const {
        if (step) co_await step(found_.point);
    }

    /// False if the step found damage, and `found_` is now rejected. Throws any other failure.
    coroutine<bool> passes(const recovery_plan::step& step) {
        try {
            co_await perform(step);
            co_return true;
        } catch (const error& failure) {
            if (!found_.point.checkpoint || !is_damage(failure)) throw;
            rejected_[found_.number] = without_prefix(failure.what());
            co_return false;
        }
    }

    static bool is_damage(const error& failure) {
        return failure.code() == errc::damaged || failure.code() == errc::not_found ||
               dynamic_cast<const altered_version*>(&failure) != nullptr;
    }

    manifest_log<Use>& log_;
    deferred<recovery_plan, Use> plan_;
    found_checkpoint<Use> found_;
    deferred<damage_causes, Use> rejected_;
};

}  // namespace tidegate::detail
