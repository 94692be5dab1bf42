// A flow as the engine sees it: a graph with no types in it.
//
// A *producer* is a source or a keyed stage. A *port* is a place in a producer where rows stand
// ready. A *step* is fused user code that takes the rows of a port. It fills another port of the
// same producer, or it sends its records along an *edge* to a stage or a sink.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/shape.hpp>
#include <tidegate/flow/detail/data/edge_writer.hpp>
#include <tidegate/flow/detail/joint_commit.hpp>
#include <tidegate/flow/detail/stage_core.hpp>
#include <tidegate/flow/source.hpp>
#include <tidegate/order/watermark_generator.hpp>

namespace tidegate::detail {

inline constexpr std::size_t no_index = SIZE_MAX;

/// What the step that gives records their time knows of its split.
struct split_timing {
    std::optional<watermark_generator<>> generator;  // none if the source gives the watermarks
    std::uint64_t late = 0;
    /// If not null, gets each new watermark of the generator, with the cause that raised it.
    plain_vector<stamp>* rises = nullptr;
};

/// One run of a step.
struct step_call {
    const rows& in;
    void* values;   // those of `in`, or of the port whose values `in` refers to
    bool may_move;  // no later step reads them
    edge_writer* edge = nullptr;
    rows* out = nullptr;
    rows* late = nullptr;
    split_timing* timing = nullptr;
    stamp failed_at{};
};

class flow_step {
public:
    virtual ~flow_step() = default;
    [[nodiscard]] virtual flow_step* clone() const = 0;
    virtual void run(step_call& call) = 0;
};

class split_reader {
public:
    virtual ~split_reader() = default;
    virtual bool read(read_buffer& into, const std::stop_token& stop) = 0;
    virtual std::string position() = 0;
    virtual void resume(std::string_view position) = 0;
    /// For a split that has a `joint`: its position in the final checkpoint, which is empty if it
    /// has none yet. The call may come during a read.
    virtual void note_final(std::string_view /*position*/) {}

    /// For a split that has a `joint`: where its system has a record of the last read, such as at
    /// which offset. The record may have been moved from.
    [[nodiscard]] virtual std::string place_of(const void* /*record*/) const { return {}; }

    bool never_waits = false;
    bool is_endless = false;
    std::shared_ptr<joint_commit> joint;
};

/// Makes the typed parts of a keyed stage.
class stage_maker {
public:
    virtual ~stage_maker() = default;
    [[nodiscard]] virtual stage_code* make_code() const = 0;
    virtual void make_slot(void* place) const = 0;
    [[nodiscard]] virtual timer_key* make_timer_key(std::string_view encoded) const = 0;

    std::size_t slot_size = 0;
    std::size_t slot_alignment = 0;
};

/// A sink's rows wait for their checkpoint as bytes. All calls but `append` may block.
class sink_writer {
public:
    virtual ~sink_writer() = default;
    virtual void append(const column& values, std::size_t first, std::size_t end,
                        byte_writer& to) const = 0;
    virtual void check(const pending_output& first, const recovery_point& from,
                       bool is_repeatable) = 0;
    virtual pending_output prepare(std::string bytes, std::uint64_t first_row) = 0;
    virtual void commit(const pending_output& pending) = 0;
    virtual void flush() = 0;
    /// Comes before each `prepare`.
    virtual void note_progress(const stream_progress& /*progress*/) {}

    /// How long after a commit `flush` is due.
    duration flush_after = duration::max();
    /// No two sinks of a flow may have one destination, unless that is empty.
    std::string destination;
    bool takes_text = false;
    /// The sink passes its `stream_progress` on, so new progress alone calls for a checkpoint.
    bool tells_time = false;
    std::shared_ptr<joint_commit> joint;
};

struct subtask_maker;

struct step_plan {
    std::unique_ptr<flow_step> code;
    std::size_t from = no_index;     // the port that the step reads
    std::size_t to_edge = no_index;  // or else
    std::size_t to_port = no_index;
    std::size_t late_port = no_index;
    /// It gives event time. Its ports get runs and times, and the values stay where they are.
    bool leaves_values = false;
};

struct producer_id {
    bool is_stage = false;
    std::size_t index = 0;

    friend bool operator==(const producer_id&, const producer_id&) = default;
};

struct port_plan {
    const element_type* type = nullptr;
    producer_id producer;
    std::string contents;  // such as "the late records"
    bool is_discarded = false;
};

struct edge_plan {
    producer_id from;
    bool to_stage = false;  // or else to a sink
    std::size_t to = 0;
};

struct source_plan {
    std::string name;
    std::vector<std::unique_ptr<split_reader>> splits{};
    source_options options{};
    bool has_time = false;
    std::optional<watermark_options<>> watermarks{};  // if the flow makes them
};

struct stage_plan {
    std::string name;
    std::unique_ptr<stage_maker> maker{};
    record_kind input{};
    std::size_t streams = 0;  // how many the stage emits to
    std::string kind{};       // what must not change between runs, such as the size of its windows
    std::string key_shape{};
    described_type record_type{};
    described_type state_type{};
    event_time time_to_live = 0;  // 0 for none
    duration timeout = duration::max();
    bool has_dead_letters = false;  // as its last stream
    /// Null for plain logic, so that a program with no other does not compile the runner.
    const subtask_maker* waiting = nullptr;
    bool takes_timers = false;
    /// Set while the checkpoint to resume from holds the stage's state in another shape. It turns
    /// one key's stored state into the present encoding, and may be called from several threads.
    std::function<std::string(std::string_view)> upgrade_state{};
};

struct sink_plan {
    std::string name;
    std::unique_ptr<sink_writer> writer{};
    record_kind input{};
    std::string header{};
    described_type row_type{};
    bool is_new = true;  // no checkpoint knows it
};

template <class = on_use>
class basic_flow_plan {
public:
    /// Returns the port of the source's records.
    std::size_t add_source(const std::string& name, const element_type& type,
                           const source_options& options) {
        claim_name(name);
        sources.push_back({.name = name, .options = options});
        return add_port(type, {false, sources.size() - 1}, "the records");
    }

    void add_split(split_reader* reader) {
        std::unique_ptr<split_reader> owned(reader);
        sources.back().splits.push_back(std::move(owned));
    }

    /// Takes the shapes of the stage's types.
    stage_plan& add_stage(const std::string& name, const std::string& key,
                          const described_type& record, const described_type& state) {
        claim_name(name);
        // A keyed_job has one stage, so the names of its shapes need no stage.
        const std::string of_stage = is_keyed_job ? "" : " of " + name;
        shapes.push_back({"key" + of_stage, key});
        shapes.push_back({"record" + of_stage, record.shape});
        shapes.push_back({"state" + of_stage, state.shape});
        stages.push_back(
            {.name = name, .key_shape = key, .record_type = record, .state_type = state});
        return stages.back();
    }

    /// Returns the port of one more stream that the stage emits to.
    std::size_t add_stream(std::size_t stage, const element_type& type, std::string contents) {
        ++stages[stage].streams;
        return add_port(type, {true, stage}, std::move(contents));
    }

    std::size_t add_sink(const std::string& name, sink_writer* writer, const element_type& type,
                         const described_type& row, const std::string& header) {
        std::unique_ptr<sink_writer> owned(writer);
        claim_name(name);
        for (const sink_plan& other : sinks) {
            if (owned->destination.empty() || owned->destination != other.writer->destination)
                continue;
            raise(errc::invalid_argument, "sinks \"" + other.name + "\" and \"" + name +
                                              "\" both write to '" + owned->destination +
                                              "'; give each a place of its own");
        }
        if (!is_keyed_job) shapes.push_back({"row of " + name, row.shape});
        sinks.push_back({name, std::move(owned), {&type}, header, row});
        return sinks.size() - 1;
    }

    std::size_t add_port(const element_type& type, producer_id producer, std::string contents) {
        check_is_open();
        ports.push_back({&type, producer, std::move(contents)});
        return ports.size() - 1;
    }

    /// Adds a step that fills a new port, and returns that port.
    std::size_t add_step(flow_step* code, std::size_t from, const element_type& type) {
        std::unique_ptr<flow_step> owned(code);
        check_is_open();
        steps.push_back({std::move(owned), from});
        const port_plan before = ports[from];
        return steps.back().to_port = add_port(type, before.producer, before.contents);
    }

    void add_edge(flow_step* code, std::size_t from, bool to_stage, std::size_t to) {
        std::unique_ptr<flow_step> owned(code);
        check_is_open();
        steps.push_back({std::move(owned), from, edges.size()});
        edges.push_back({ports[from].producer, to_stage, to});
    }

    /// Adds the step that gives a source's records their time. `watermarks` is null if the source
    /// gives those.
    const step_plan& add_timing(flow_step* code, std::size_t from,
                                const watermark_options<>* watermarks, bool keeps_late) {
        std::unique_ptr<flow_step> owned(code);
        check_is_open();
        const producer_id producer = ports[from].producer;
        if (producer.is_stage || std::exchange(sources[producer.index].has_time, true)) {
            raise(errc::invalid_argument,
                  "event_time() cannot follow " + name_of(producer) +
                      " here: call it once for each source, before any keyed stage");
        }
        if (watermarks != nullptr) {
            (void)watermark_generator<>(*watermarks);  // checks the options
            sources[producer.index].watermarks = *watermarks;
        }
        const element_type& type = *ports[from].type;
        add_step(owned.release(), from, type);
        steps.back().leaves_values = true;
        if (keeps_late) steps.back().late_port = add_port(type, producer, "the late records");
        return steps.back();
    }

    [[nodiscard]] std::string name_of(producer_id producer) const {
        return producer.is_stage ? "stage \"" + stages[producer.index].name + '"'
                                 : "source \"" + sources[producer.index].name + '"';
    }

    /// Sources, stages and sinks that edges join are one *piece* of the flow. Returns the number of
    /// the piece of each source, then of each stage, and then of each sink.
    [[nodiscard]] std::vector<std::size_t> pieces() const {
        const std::size_t first_stage = sources.size();
        const std::size_t first_sink = first_stage + stages.size();
        std::vector<std::size_t> piece(first_sink + sinks.size());
        for (std::size_t part = 0; part < piece.size(); ++part) piece[part] = part;
        for (const edge_plan& edge : edges) {
            const std::size_t from =
                piece[edge.from.index + (edge.from.is_stage ? first_stage : 0)];
            const std::size_t to = piece[edge.to + (edge.to_stage ? first_stage : first_sink)];
            for (std::size_t& each : piece) each = each == to ? from : each;
        }
        return piece;
    }

    void check_is_open() const {
        if (has_run) raise(errc::no_state, "a flow runs once; build another one to resume");
    }

    std::vector<source_plan> sources;
    std::vector<stage_plan> stages;  // each after those that it reads from
    std::vector<sink_plan> sinks;
    std::vector<port_plan> ports;
    std::vector<step_plan> steps;  // each after the one that fills its port
    std::vector<edge_plan> edges;
    std::vector<type_shape> shapes;
    /// What the job's earlier programs had, by which a checkpoint knows a roll-back.
    std::vector<type_shape> former_shapes;
    std::vector<std::string> former_parts;

    /// A `keyed_job`'s logic can ask which watermark fired a timer, and its checkpoints may be of
    /// version 1.
    bool is_keyed_job = false;
    bool has_run = false;

private:
    void claim_name(const std::string& name) {
        check_is_open();
        if (name.empty()) raise(errc::invalid_argument, "a source, stage or sink needs a name");
        for (const std::string& each : names_) {
            if (each != name) continue;
            raise(errc::invalid_argument,
                  "the flow has two parts named \"" + name +
                      "\"; a checkpoint knows a source, stage or sink by its name");
        }
        names_.push_back(name);
    }

    std::vector<std::string> names_;
};

using flow_plan = basic_flow_plan<>;

}  // namespace tidegate::detail
