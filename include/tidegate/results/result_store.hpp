// Remembers which jobs have ended, so that after a crash they are cleaned up and not run again.
//
//     tidegate::result_store<std::string> store{main, io, files, "jobs/results"};
//     main.run_until(store.create_dirty("import-17", "finished"));
//     // After a restart, finish each clean-up that is owed.
//     const auto owed = main.run_until(store.list_dirty());
//     for (const auto& entry : owed.entries) main.run_until(store.mark_clean(entry.id));
#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/order/keyed_runner.hpp>
#include <tidegate/results/detail/result_files.hpp>
#include <tidegate/results/detail/result_reading.hpp>
#include <tidegate/results/detail/result_sweep.hpp>

namespace tidegate {
namespace detail {

template <class Executor>
struct result_runner_policy : default_runner_policy {
    using executor_type = Executor;
    static constexpr failure_mode on_failure = failure_mode::report_and_go_on;
};

}  // namespace detail

/// An id is absent, dirty (its job has ended, and a clean-up is owed) or clean. Calls for one id
/// run in call order, and calls for different ids overlap. Processes may share a directory.
///
/// A call that is refused fails its future: with `errc::queue_full` beyond the limits, `closed`,
/// or `invalid_argument` for an id that is empty or too long. No failure affects a later call.
///
/// Thread safety: its own executor only. I/O and the codec run on `io`, several calls at once.
/// Blocking: nothing waits, and nothing runs the mailbox.
/// Lifetime: destruction cancels and does not wait.
template <class Result, class Codec = codec<Result>, class Executor = mailbox_executor>
class result_store {
    static_assert(codec_for<Codec, Result>,
                  "tidegate::result_store: Result needs a codec. List its members in `static auto "
                  "fields(auto& self)`, specialise tidegate::codec, or pass a Codec with "
                  "encode(value, byte_writer&) and decode(byte_reader&).");
    static_assert(serial_executor<Executor>,
                  "tidegate::result_store: Executor must be serial: a mailbox's or a strand, not a "
                  "pool's. The pool is the constructor's second argument.");

    using files = detail::result_files<>;

public:
    /// Does no I/O. The first write makes the directory.
    result_store(Executor owner, any_executor io, any_file_system where, std::string directory,
                 const result_store_options& options = {}, Codec codec = {})
        : io_(std::move(io)),
          files_(std::make_shared<const files>(std::move(where), std::move(directory), options,
                                               stop_.get_token())),
          codec_(std::make_shared<const Codec>(std::move(codec))),
          runner_(std::move(owner), limits_of(options)) {}

    template <context_of<Executor> Context>
    result_store(Context& owner, any_executor io, any_file_system where, std::string directory,
                 const result_store_options& options = {}, Codec codec = {})
        : result_store(Executor(owner.get_executor()), std::move(io), std::move(where),
                       std::move(directory), options, std::move(codec)) {}

    result_store(const result_store&) = delete;
    result_store& operator=(const result_store&) = delete;
    ~result_store() { stop_.request_stop(); }

    /// Any thread.
    [[nodiscard]] Executor get_executor() const { return runner_.get_executor(); }

    /// Fails with `errc::already_exists`, and changes nothing, if the id is taken. Of those who
    /// race for an id, one wins. After any other failure the entry may be there, whole.
    future<void> create_dirty(const std::string& id, Result result) {
        return call(id, [codec = codec_, value = std::move(result)](const files& store,
                                                                    const std::string& key) {
            store.create(key, [&](byte_writer& out) {
                detail::call_to_end([&] { return codec->encode(value, out); });
            });
        });
    }

    /// Does nothing to a clean entry, and fails with `errc::not_found` if there is none.
    future<void> mark_clean(const std::string& id) { return call(id, &files::mark_clean); }

    /// These three go by file names, so a damaged entry counts.
    future<bool> has_dirty(const std::string& id) { return call(id, &files::has_dirty); }
    future<bool> has_clean(const std::string& id) { return call(id, &files::has_clean); }
    future<bool> has_any(const std::string& id) { return call(id, &files::has_any); }

    /// A dirty or a clean result, or nothing. Fails if the entry is damaged.
    future<std::optional<stored_result<Result>>> read(const std::string& id) {
        return call(id, [codec = codec_](const files& store, const std::string& key) {
            const bool clean = store.clean_since(key).has_value();
            return detail::load_result<Result>(store, *codec, key, clean);
        });
    }

    /// Starts once every earlier call has ended, and does not hold up later calls for an id.
    future<dirty_listing<Result>> list_dirty() {
        return scan(std::make_shared<detail::dirty_scan<Result, Codec>>(files_, codec_));
    }

    /// Removes the clean entries that the retention no longer keeps. Ordered as `list_dirty` is.
    future<sweep_report> sweep() {
        return scan(std::make_shared<detail::result_sweep<>>(files_, swept_));
    }

    /// Ready when there is room for a call. It reserves nothing.
    future<void> ready() { return runner_.ready(); }
    future<void> ready(std::string id) { return runner_.ready(std::move(id)); }

    /// Ready when no call is left. The calls' own failures do not fail it.
    future<void> drain() { return runner_.drain(); }

    /// Its keys are ids, and each listing or sweep is a pending epoch.
    [[nodiscard]] runner_status<std::string> status() const { return runner_.status(); }

    /// Refuses new calls. Those that were accepted finish.
    void close() {
        runner_.close();
        closed_ = true;
    }

    /// Closes, fails the calls that have not begun their I/O with `errc::cancelled`, and asks the
    /// file system to stop the others.
    void cancel() {
        close();
        stop_.request_stop();
        runner_.cancel();
    }

private:
    static runner_options limits_of(const result_store_options& options) {
        detail::require_positive(options.max_in_flight, "result_store: max_in_flight");
        detail::require_positive(options.max_per_id, "result_store: max_per_id");
        detail::require_positive(options.max_scans, "result_store: max_scans");
        detail::require_positive(options.scan_concurrency, "result_store: scan_concurrency");
        // Scans are counted here, as the runner would wait, and shut out the other calls too.
        return {.max_in_flight = options.max_in_flight,
                .max_per_key = options.max_per_id,
                .max_pending_epochs = std::numeric_limits<std::size_t>::max()};
    }

    void check_open() const {
        if (!owner_.running_in_this_thread()) {
            detail::raise(errc::wrong_thread,
                          "a result_store belongs to its executor; hop there first with "
                          "then(store.get_executor(), f)");
        }
        if (closed_) detail::raise(errc::closed, "this result_store is closed to new calls");
    }

    template <std::invocable<const files&, const std::string&> Step,
              class Value = std::invoke_result_t<Step, const files&, const std::string&>>
    future<Value> call(const std::string& id, Step step) try {
        check_open();
        const std::string name = detail::entry_stem(id);
        auto blocking = [store = files_, key = id, step = std::move(step)] {
            detail::throw_if_stopped(store->stop());
            return std::invoke(step, *store, key);
        };
        auto admitted =
            runner_.try_submit_with_result(id, [io = io_, work = std::move(blocking)]() mutable {
                return tidegate::async(io, std::move(work));
            });
        if (admitted) return std::move(*admitted);
        detail::raise(errc::queue_full, "result_store has no room for a call for '" + name +
                                            "': max_in_flight or max_per_id is reached; wait for "
                                            "ready(id)");
    } catch (...) {
        return make_failed_future<Value>(std::current_exception());
    }

    template <std::derived_from<detail::entry_scan<>> Scan,
              class Report = decltype(std::declval<Scan&>().report())>
    future<Report> scan(const std::shared_ptr<Scan>& job) try {
        check_open();
        if (status().epochs.pending >= files_->options().max_scans) {
            detail::raise(
                errc::queue_full,
                "result_store has max_scans listings and sweeps unfinished; wait for one");
        }
        return runner_.on_non_record_with_result(epoch_mode::parallel, [io = io_, job] {
            return Scan::run(io, job).then(inline_executor{}, [job] { return job->report(); });
        });
    } catch (...) {
        return make_failed_future<Report>(std::current_exception());
    }

    any_executor io_;
    std::stop_source stop_;
    std::shared_ptr<const files> files_;
    std::shared_ptr<const Codec> codec_;
    // Scans run one at a time, so this needs no lock.
    std::shared_ptr<detail::result_sweep<>::clean_times> swept_ =
        std::make_shared<detail::result_sweep<>::clean_times>();
    keyed_runner<std::string, detail::result_runner_policy<Executor>> runner_;
    detail::owner_of_t<Executor> owner_ = detail::owner_of(runner_.get_executor());
    bool closed_ = false;
};

}  // namespace tidegate
