// Runs jobs 1 to N and records each result, so that no kill makes a recorded job run again.
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <functional>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <tidegate/core/field_names.hpp>
#include <tidegate/order.hpp>
#include <tidegate/results.hpp>

#include "support/command_line.hpp"
#include "support/run_main.hpp"

namespace {

using tidegate::errc;
using tidegate::lazy;

struct job_result {
    std::uint64_t square = 0;

    TIDEGATE_FIELDS(square);
};

/// The jobs themselves. Each leaves a scratch file, which is what a clean-up removes.
class workshop {
public:
    explicit workshop(const std::string& root) : directory_(tidegate::join_path(root, "scratch")) {}

    [[nodiscard]] job_result run(std::uint64_t number) const {
        try {
            tidegate::write_file(files_, scratch_of(std::to_string(number)), "working\n");
        } catch (const tidegate::error& failure) {
            // A run that was killed before it was recorded has left one.
            if (failure.code() != errc::already_exists) throw;
        }
        return {number * number};
    }

    void clean_up(const std::string& id) const { files_.remove(scratch_of(id)); }

private:
    [[nodiscard]] std::string scratch_of(const std::string& id) const {
        return tidegate::join_path(directory_, "job-" + id + ".tmp");
    }

    tidegate::local_file_system files_;
    std::string directory_;
};

/// Decides on the main thread, where every coroutine resumes, and does all I/O on the pool.
class dispatcher {
public:
    explicit dispatcher(const std::string& root)
        : workshop_(root),
          store_(main_, io_.get_executor(), tidegate::local_file_system{},
                 tidegate::join_path(root, "results")) {}

    void finish_owed_clean_ups() {
        const auto owed = main_.run_until(store_.list_dirty());
        for (const auto& [id, failure] : owed.failed) report(id, failure);
        for (const auto& entry : owed.entries) {
            submit(entry.id, [this, id = entry.id] { return clean_up(id); });
        }
        main_.run_until(jobs_.drain());
        recovered_ = owed.entries.size();
    }

    void submit_jobs(std::uint64_t count) {
        // The runner holds an id from before the store is asked until its job is cleaned up, so a
        // second submission could not slip in between the answer and the record.
        for (std::uint64_t done = 0; done < count; ++done) {
            submit(std::to_string(done + 1), [this, done] { return dispatch(done + 1); });
        }
        main_.run_until(jobs_.drain());
    }

    void sum_up() const {
        (void)std::fprintf(stderr, "new=%zu known=%zu recovered=%zu\n", new_, known_, recovered_);
        if (unreadable_.empty()) return;
        throw std::runtime_error(
            "results that cannot be read: " + std::to_string(unreadable_.size()) +
            "; to run such a job again, remove its files from the store");
    }

private:
    void submit(const std::string& id, std::function<lazy<void>()> task) {
        try {
            jobs_.submit(id, std::move(task));
        } catch (...) {
            main_.run_until(jobs_.drain());  // the jobs under way still record and announce
            throw;
        }
    }

    lazy<void> dispatch(std::uint64_t number) {
        const std::string id = std::to_string(number);
        const bool has_ended = co_await store_.has_any(id);
        if (has_ended) co_return co_await check(id);

        auto running = async(io_.get_executor(), [this, number] { return workshop_.run(number); });
        const job_result result = co_await std::move(running);
        try {
            co_await store_.create_dirty(id, result);
            announce(id);
        } catch (const tidegate::error& failure) {
            if (failure.code() != errc::already_exists) throw;
            ++known_;  // another dispatcher was quicker
        }
        co_await clean_up(id);
    }

    /// A job that has ended never runs again, even if its result cannot be read.
    lazy<void> check(std::string id) {
        ++known_;
        try {
            (void)co_await store_.read(id);
        } catch (const tidegate::error&) {
            report(id, std::current_exception());
        }
    }

    lazy<void> clean_up(std::string id) {
        auto removing = async(io_.get_executor(), [this, id] { workshop_.clean_up(id); });
        co_await std::move(removing);
        co_await store_.mark_clean(id);
    }

    void announce(const std::string& id) {
        ++new_;
        if (std::printf("ran %s\n", id.c_str()) < 0 || std::fflush(stdout) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot write to stdout");
        }
    }

    void report(const std::string& id, const std::exception_ptr& failure) {
        if (!unreadable_.insert(id).second) return;
        (void)std::fprintf(stderr, "job %s: %s\n", id.c_str(), tidegate::describe(failure).c_str());
    }

    const workshop workshop_;
    std::size_t new_ = 0;
    std::size_t known_ = 0;
    std::size_t recovered_ = 0;
    std::set<std::string> unreadable_;
    tidegate::mailbox main_{tidegate::sleep_at_once{}};
    tidegate::thread_pool io_{8, tidegate::sleep_at_once{}};
    tidegate::result_store<job_result> store_;
    tidegate::keyed_runner<std::string> jobs_{main_, {.max_in_flight = 8}};
};

void run(int argc, const char* const* argv) {
    std::string root;
    std::size_t jobs = 0;
    support::command_line flags(
        "Runs the jobs that have no result yet, and prints 'ran ID' for each.");
    flags.add_text({"--store", "DIR", "Where results are kept; made if it is missing", true}, root);
    flags.add_count({"--jobs", "N", "Submits jobs 1 to N", true}, jobs);
    flags.parse(argc, argv);
    if (root.empty() || !tidegate::is_local_path(root)) {
        throw std::invalid_argument("--store must name a local directory");
    }
    std::filesystem::create_directories(root);

    // The first failure ends the program, and those of the jobs beside it come here.
    tidegate::set_unread_failure_hook([](const std::exception_ptr& failure) {
        (void)std::fprintf(stderr, "job_dispatcher: %s\n", tidegate::describe(failure).c_str());
    });
    dispatcher coordinator(root);
    coordinator.finish_owed_clean_ups();
    coordinator.submit_jobs(jobs);
    coordinator.sum_up();
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("job_dispatcher", [&] { run(argc, argv); });
}
