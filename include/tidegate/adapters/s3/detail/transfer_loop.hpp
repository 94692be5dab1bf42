// Runs transfers on the calling thread, through a sliding window of requests.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <tidegate/adapters/s3/detail/session.hpp>
#include <tidegate/adapters/s3/detail/transfer.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::s3 {

struct job {
    std::unique_ptr<transfer> work;
    /// Called once `work` has been tidied up and destroyed.
    std::function<void(result<std::uint64_t>)> report;
};

/// Gives the next job, if there is one.
using job_source = std::function<std::optional<job>()>;

/// A job is taken only when there is room for its first request, and always has one under way. So
/// the window bounds the open files and the memory too.
class transfer_loop {
public:
    transfer_loop(session& on, std::stop_token stop) : session_(on), stop_(std::move(stop)) {}

    void run(const job_source& source) {
        const std::stop_callback wake(stop_, [this] { session_.wake(); });
        for (refill(source); !active_.empty(); refill(source)) session_.advance();
    }

private:
    struct active final : request_owner {
        explicit active(job given) : task(std::move(given)) {}

        void ended(std::exception_ptr cause) noexcept override {
            --under_way;
            if (cause && undoing) {
                failure = with_failed_undo(failure, cause);
            } else if (!failure) {
                failure = std::move(cause);
            }
        }

        job task;
        std::size_t under_way = 0;
        std::exception_ptr failure;
        bool undoing = false;
    };

    void refill(const job_source& source) {
        // A job with no request under way has just freed a place in the window, and gets it first.
        for (active& each : active_) attend(each);
        active_.remove_if(is_over);
        for (active& each : active_) widen(each);
        while (takes_new_work()) {
            std::optional<job> next = source();
            if (!next) break;
            active& added = active_.emplace_back(std::move(*next));
            attend(added);
            is_over(added) ? active_.pop_back() : widen(added);
        }
    }

    static bool is_over(const active& each) noexcept { return !each.task.work; }

    // A failure is reported, and stops the batch, only after the job has undone its work.
    [[nodiscard]] bool takes_new_work() const {
        return session_.has_room() && !stop_.stop_requested() &&
               std::ranges::none_of(active_, [](const active& each) { return !!each.failure; });
    }

    // Afterwards the job has ended, or has a request under way.
    void attend(active& each) {
        if (stop_.stop_requested() || (each.failure && !each.undoing)) session_.stop(each);
        if (each.under_way > 0) return;
        if (!each.failure && start_next(each)) return;
        std::uint64_t bytes = 0;
        if (!each.failure) guarded(each, [&] { bytes = each.task.work->finish(); });
        if (each.failure && start_undo(each)) return;
        each.task.work.reset();
        each.task.report(each.failure ? result<std::uint64_t>(each.failure)
                                      : result<std::uint64_t>(std::in_place, bytes));
    }

    void widen(active& each) {
        while (!each.failure && session_.has_room() && !stop_.stop_requested()) {
            if (!start_next(each)) return;
        }
    }

    bool start_next(active& each) {
        const std::size_t before = each.under_way;
        guarded(each, [&] {
            std::optional<request> next = each.task.work->next();
            if (!next) return;
            throw_if_stopped(stop_);
            start(each, std::move(*next));
        });
        return each.under_way > before;
    }

    bool start_undo(active& each) {
        if (std::exchange(each.undoing, true)) return false;
        std::optional<request> undo = each.task.work->undo();
        if (!undo) return false;
        start(each, std::move(*undo));
        if (stop_.stop_requested()) session_.stop(each);  // starts `stop_grace`
        return true;
    }

    void start(active& each, request asked) {
        session_.start(std::move(asked), each);
        ++each.under_way;
    }

    static void guarded(active& each, std::invocable auto step) {
        each.failure = result<void>::of(step).failure();
    }

    session& session_;
    std::stop_token stop_;
    std::list<active> active_;
};

}  // namespace tidegate::detail::s3
