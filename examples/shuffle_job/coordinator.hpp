// Runs the tasks that the tracker says are ready, and tells it how each one ended.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/shuffle.hpp>

#include "shuffle_job/text_file.hpp"
#include "shuffle_job/worker_process.hpp"
#include "support/storage.hpp"

namespace shuffle_job {

struct job_options {
    std::string shuffle;
    std::size_t workers = 3;
    bool kill_worker = false;
};

struct job_outcome {
    std::vector<std::string> sorted_runs;  ///< One list of counts for each reduce.
    std::size_t maps_rerun = 0;
};

/// With N workers, tasks 0 to N-1 are maps and the next N are reduces. Worker `w` has seat `w % N`
/// and runs one of each; a lost one's seat goes to a new process.
class coordinator {
public:
    coordinator(job_options options, const text_file& text, std::stop_token stop)
        : options_(std::move(options)), text_(text), stop_(std::move(stop)) {}

    job_outcome run() {
        const std::stop_callback on_stop(stop_, [this] {
            main_.get_executor().execute([this] {
                for (const auto& each : seats_) each->interrupt();
            });
        });
        for (std::size_t seat = 0; seat < width_; ++seat) seats_.push_back(start_worker(seat));
        plan();
        try {
            run_tasks();
        } catch (...) {
            abort();
            check_stop(stop_);
            throw;
        }
        main_.run_until(tracker_.finish_job(job_));
        check_stop(stop_);
        return std::move(outcome_);
    }

private:
    static constexpr std::uint32_t most_attempts = 5;

    void plan() {
        tidegate::task_connection all_to_all;
        for (std::uint32_t map = 0; map < width_; ++map) {
            all_to_all.producers.push_back(map);
            all_to_all.consumers.push_back(width_ + map);
        }
        tracker_.add_job(job_);
        tracker_.connect(job_, all_to_all);
        outcome_.sorted_runs.resize(width_);
    }

    /// In waves: every task that is ready, until none is.
    void run_tasks() {
        for (;;) {
            check_stop(stop_);
            if (options_.kill_worker && tracker_.is_ready({job_, width_})) {
                options_.kill_worker = false;
                replace(seats_.front()->id());
            }
            std::vector<tidegate::task_attempt> attempts;
            std::vector<tidegate::future<void>> ends;
            for (std::uint32_t task = 0; task < 2 * width_; ++task) {
                if (!tracker_.is_ready({job_, task})) continue;
                const std::vector<tidegate::partition_options> outputs(task < width_ ? 1 : 0);
                auto started = tracker_.start({job_, task}, worker_for(task).id(), outputs);
                attempts.push_back(started.attempt);
                ends.push_back(tidegate::spawn(
                    main_.get_executor(),
                    task < width_ ? map(std::move(started)) : reduce(std::move(started))));
            }
            if (ends.empty()) return;
            const auto outcomes = main_.run_until(tidegate::when_all_settled(std::move(ends)));
            check_stop(stop_);
            for (std::size_t i = 0; i < attempts.size(); ++i) {
                if (!outcomes[i]) recover(attempts[i], outcomes[i].failure());
            }
        }
    }

    tidegate::lazy<void> map(tidegate::started_task started) {
        const std::uint32_t task = started.attempt.task;
        if (started.attempt.attempt > 1) ++outcome_.maps_rerun;
        const auto border = [&](std::uint64_t index) {
            return text_.begin() + (text_.end() - text_.begin()) * index / width_;
        };
        request asked{.wanted = action::map,
                      .text = {text_.begin(), border(task), border(task + 1), text_.end()},
                      .reducers = width_};
        asked.partitions = co_await std::move(started.outputs);
        auto answer = worker_for(task).ask(std::move(asked));
        co_await std::move(answer);
        tracker_.finish(started.attempt);
    }

    /// A worker reads the store and its own memory itself. What others hold passes through here.
    tidegate::lazy<void> reduce(tidegate::started_task started) {
        co_await std::move(started.outputs);
        const std::uint32_t reducer = started.attempt.task - width_;
        worker_process& runner = worker_for(reducer);
        const auto make_request = [&](action wanted) {
            return request{
                .wanted = wanted, .reducer = reducer, .attempt = started.attempt.attempt};
        };
        request last = make_request(action::reduce);
        const auto inputs = tracker_.inputs({job_, started.attempt.task});
        for (const tidegate::partition_descriptor& input : inputs) {
            if (!input.holder || input.holder == runner.id()) {
                last.partitions.push_back(input);
                continue;
            }
            request fetch = make_request(action::fetch);
            fetch.partitions.push_back(input);
            auto fetched = worker_for(*input.holder).ask(std::move(fetch));
            request gather = make_request(action::gather);
            gather.list = co_await std::move(fetched);
            auto gathered = runner.ask(std::move(gather));
            co_await std::move(gathered);
        }
        auto sorted = runner.ask(std::move(last));
        outcome_.sorted_runs[reducer] = co_await std::move(sorted);
        tracker_.finish(started.attempt);
    }

    /// Only a death or a lost partition can be mended by running tasks again.
    void recover(const tidegate::task_attempt& attempt, const std::exception_ptr& failure) {
        try {
            std::rethrow_exception(failure);
        } catch (const worker_died& death) {
            if (attempt.attempt >= most_attempts) throw;
            replace(death.worker);
        } catch (const tidegate::partition_error&) {
            if (attempt.attempt >= most_attempts) throw;
        }
        tracker_.fail(attempt, failure);
    }

    void replace(tidegate::worker_id worker) {
        if (worker_for(worker).id() != worker) return;
        seats_[worker % width_] = start_worker(worker + width_);  // kills the old one
        const tidegate::recovery cost = tracker_.lose_worker(worker);
        std::cerr << "worker " << worker << " is lost, and with it " << cost.lost.size()
                  << " partition(s)\n";
    }

    /// The workers go first, so that none writes a file after it has been released.
    void abort() {
        for (const auto& each : std::exchange(seats_, {})) tracker_.lose_worker(each->id());
        try {
            main_.run_until(tracker_.abort_job(job_));
        } catch (const std::exception& failure) {
            std::cerr << "shuffle_job: shuffle data may be left: " << failure.what() << '\n';
        }
    }

    /// A worker that has died has let go of everything.
    tidegate::future<void> send_notice(tidegate::worker_id worker,
                                       tidegate::worker_request notice) {
        if (seats_.empty() || worker_for(worker).id() != worker)
            return tidegate::make_ready_future();
        return worker_for(worker)
            .ask({.wanted = action::serve, .notice = std::move(notice)})
            .handle(main_.get_executor(), [](const tidegate::result<std::string>& answer) {
                try {
                    (void)answer.value();
                } catch (const worker_died&) {
                    return;
                }
            });
    }

    tidegate::partition_tracker<> make_tracker() {
        if (is_local(options_.shuffle)) {
            return {main_, tidegate::local_shuffle([this](auto worker, auto notice, const auto&) {
                        return send_notice(worker, std::move(notice));
                    })};
        }
        const tidegate::any_file_system files = support::file_system_for(options_.shuffle);
        probe(files);
        return {main_,
                tidegate::external_shuffle(io_.get_executor(), files, options_.shuffle),
                {.retry = {.max_attempts = 2}}};  // the S3 adapter has retries of its own
    }

    /// A store that is out of reach fails here, before there is anything to tidy up.
    void probe(const tidegate::any_file_system& files) const {
        try {
            (void)files.list(tidegate::join_path(options_.shuffle, std::to_string(job_)), stop_);
        } catch (const tidegate::error& failure) {
            check_stop(stop_);
            throw std::runtime_error("cannot use '" + options_.shuffle + "': " + failure.what());
        }
    }

    [[nodiscard]] std::unique_ptr<worker_process> start_worker(tidegate::worker_id id) const {
        return std::make_unique<worker_process>(id, options_.shuffle, text_.number());
    }

    worker_process& worker_for(std::uint64_t task_or_worker) {
        return *seats_[task_or_worker % width_];
    }

    static tidegate::job_id random_job_id() {
        std::random_device entropy;
        return std::uniform_int_distribution<tidegate::job_id>()(entropy);
    }

    job_options options_;
    const text_file& text_;
    std::stop_token stop_;
    std::uint32_t width_ = static_cast<std::uint32_t>(options_.workers);
    tidegate::job_id job_ = random_job_id();  // so that jobs can share a store
    job_outcome outcome_;
    tidegate::mailbox main_{tidegate::sleep_at_once{}};
    tidegate::thread_pool io_{2, tidegate::sleep_at_once{}};
    std::vector<std::unique_ptr<worker_process>> seats_;
    tidegate::partition_tracker<> tracker_ = make_tracker();
};

}  // namespace shuffle_job
