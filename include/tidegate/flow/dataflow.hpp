// A flow is a pipeline of sources, functions, keyed stages and sinks that runs inside your process.
// Killed at any moment and started again, it gives each result exactly once.
//
//     tidegate::dataflow flow;
//     flow.read("words", tidegate::lines_of("words.txt"))
//         .key_by([](const std::string& word) { return word; })
//         .process<int, std::string>("count", [](auto& at, const std::string& word) {
//             at.emit(word + ' ' + std::to_string(++at.state()) + '\n');
//         })
//         .write("counts", tidegate::output_file{"counts.txt"});
//     tidegate::run(flow, "checkpoints");
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine.hpp>
#include <tidegate/flow/detail/picture.hpp>
#include <tidegate/flow/job_options.hpp>
#include <tidegate/flow/keyed_stream.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate {

class dataflow;

/// Runs the flow to its end on threads of its own, with checkpoints in a local `directory`. It
/// blocks, calls the observers in `options` on this thread, and throws what ends the job.
template <class = detail::on_use>
job_summary run(dataflow& flow, const std::string& directory, job_options options = {});

/// Holds a flow while it is built, and while it runs. It runs once.
///
/// Thread safety: one thread, which is the job's home. Any thread may destroy it, and may call
/// `close()`, `cancel()` and `status()` at any time. Blocking: never. Lifetime: destruction cancels
/// and does not wait. Once the future of `run` has settled, the job calls none of its sources,
/// functions and sinks again, unless an executor has closed.
class dataflow {
public:
    template <class = detail::on_use>
    dataflow() : plan_(std::make_shared<detail::flow_plan>()) {}

    dataflow(const dataflow&) = delete;
    dataflow& operator=(const dataflow&) = delete;

    ~dataflow() { cancel(); }

    /// Adds a `flow_source`. Its name, which no other part may have, is its identity in a
    /// checkpoint.
    template <class Source>
    auto read(const std::string& name, Source source, const source_options& options = {}) {
        return read_splits(name, &source, 1, options);
    }

    /// Adds a source whose *splits* are read in parallel. Each has its own position and watermark,
    /// and their number cannot change between runs. The split with the lowest watermark goes first,
    /// and splits with equal watermarks take turns.
    template <class Source>
    auto read(const std::string& name, std::vector<Source> splits,
              const source_options& options = {}) {
        return read_splits(name, splits.data(), splits.size(), options);
    }

    /// Takes over the checkpoint directory, resumes from its latest whole checkpoint if it has one,
    /// and runs until every source has ended. It first checks the flow, its types, its state, its
    /// sinks and its sources against the checkpoint, and changes nothing if one is wrong.
    ///
    /// Throws `errc::invalid_argument` if the flow or an option is wrong. The future fails with a
    /// `stage_error` if a function of the flow throws, and otherwise with the first cause.
    template <class Use = detail::on_use>
    future<job_summary> run(job_environment environment, job_options options = {}) {
        job_.set(detail::engine<Use>::make_job(*plan_, std::move(environment), std::move(options)));
        return job_.get()->run();
    }

    /// Stops reading, finishes what was read, and ends with a checkpoint to resume from. Windows
    /// that are open stay open.
    ///
    /// After half of the timeout, which is `close_timeout` unless given, the work that is left goes
    /// into that checkpoint undone. Calls that are still running at the timeout are asked to stop,
    /// and the job then ends with `errc::timed_out` and no further checkpoint.
    void close() noexcept { job_.close(std::nullopt); }
    void close(duration timeout) noexcept { job_.close(timeout); }

    /// Asks the running calls to stop, and ends as soon as they have, with `errc::cancelled` and no
    /// further checkpoint.
    void cancel() noexcept { job_.cancel(); }

    /// Takes a checkpoint and makes a savepoint of it, while the job goes on. Any thread may call
    /// it. The future gives the checkpoint's id, and its failure does not end the job.
    template <class = detail::on_use>
    future<checkpoint_id> save(saved_point to) {
        detail::job_handle* const job = job_.get();
        if (job == nullptr) detail::raise(errc::no_state, "a flow can be saved only once it runs");
        return job->save(std::move(to));
    }

    template <class = detail::on_use>
    [[nodiscard]] job_status status() const {
        const detail::job_handle* const job = job_.get();
        return job != nullptr ? job->status() : job_status{};
    }

    /// The sources, stages and sinks, as the text of a Mermaid flowchart.
    template <class Use = detail::on_use>
    [[nodiscard]] std::string to_mermaid() const {
        const detail::job_handle* const job = job_.get();
        return detail::flow_picture<Use>::of(job != nullptr ? job->plan() : *plan_);
    }

private:
    template <class Use>
    friend job_summary run(dataflow& flow, const std::string& directory, job_options options);

    template <class Source>
    auto read_splits(const std::string& name, Source* splits, std::size_t count,
                     const source_options& options) {
        static_assert(flow_source<Source>,
                      "tidegate::dataflow::read: a source must be movable, name its `record`, and "
                      "have bool read(tidegate::source_input<record>&, std::stop_token), "
                      "std::string position() and resume(std::string_view). To read a container, "
                      "write tidegate::range_source{container}.");
        using record = typename Source::record;
        stream<record> records;
        detail::stream_access::ports_of(records).add(
            plan_, plan_->add_source(name, detail::unsaved_type<record>, options));
        for (std::size_t index = 0; index < count; ++index) {
            plan_->add_split(
                new detail::typed_reader<Source, source_input<record>>(std::move(splits[index])));
        }
        return records;
    }

    std::shared_ptr<detail::flow_plan> plan_;
    detail::job_slot job_;
};

template <class Use>
job_summary run(dataflow& flow, const std::string& directory, job_options options) {
    return detail::engine<Use>::run_on_own_threads(*flow.plan_, flow.job_, directory,
                                                   std::move(options));
}

}  // namespace tidegate
