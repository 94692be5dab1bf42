// A user's sources and sinks, without their types.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/checkpoint/output.hpp>
#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/sink.hpp>

namespace tidegate::detail {

/// `Input` is made from the read's buffer.
template <class Source, class Input>
class typed_reader final : public split_reader {
public:
    explicit typed_reader(Source&& source) : source_(std::move(source)) {
        if constexpr (requires { Source::never_waits; }) never_waits = Source::never_waits;
        if constexpr (requires { source_.endless(); }) is_endless = source_.endless();
        if constexpr (is_joint) joint = source_.joint();
    }

    bool read(read_buffer& into, const std::stop_token& stop) override {
        Input input(into);
        return source_.read(input, stop);
    }

    std::string position() override { return source_.position(); }

    void resume(std::string_view position) override {
        call_to_end([&] { return source_.resume(position); });
    }

    void note_final([[maybe_unused]] std::string_view position) override {
        if constexpr (is_joint) source_.note_final(position);
    }

    [[nodiscard]] std::string place_of([[maybe_unused]] const void* record) const override {
        if constexpr (is_joint) {
            return source_.place_of(*static_cast<const typename Source::record*>(record));
        }
        return {};
    }

private:
    static constexpr bool is_joint = requires(Source& source) {
        { source.joint() } -> std::convertible_to<std::shared_ptr<joint_commit>>;
    };

    Source source_;
};

/// An adapter's sink, which deals with the engine by itself.
template <class Sink>
concept makes_own_writer = requires(Sink& sink, const std::string& name) {
    typename Sink::row;
    { std::move(sink).make_writer(name) } -> std::convertible_to<std::unique_ptr<sink_writer>>;
};

template <class Sink>
class writer_of : public sink_writer {
public:
    explicit writer_of(Sink&& given) : sink(std::move(given)) {
        if constexpr (requires { std::string(sink.destination()); })
            destination = sink.destination();
        // The longest duration stands for a sink that needs no flush, even when the job ends.
        if constexpr (flushes_later<Sink>) {
            flush_after = std::min<duration>(sink.flush_after(), duration::max() / 2);
        }
    }

    void flush() final {
        if constexpr (flushes_later<Sink>) call_to_end([&] { return sink.flush(); });
    }

protected:
    Sink sink;
};

/// Writes the bytes of each string, and nothing between them.
template <committed_output Output>
class text_writer final : public writer_of<Output> {
public:
    explicit text_writer(Output&& given) : writer_of<Output>(std::move(given)) {
        this->takes_text = true;
    }

    void append(const column& values, std::size_t first, std::size_t end,
                byte_writer& to) const override {
        for (; first < end; ++first) to.put_encoded(values.values<std::string>()[first]);
    }

    void check(const pending_output& first, const recovery_point& from,
               bool /*is_repeatable*/) override {
        check_output(this->sink, first, from);
    }

    pending_output prepare(std::string bytes, std::uint64_t /*first_row*/) override {
        return std::as_const(this->sink).prepare(std::move(bytes));
    }

    void commit(const pending_output& pending) override {
        call_to_end([&] { return std::as_const(this->sink).commit(pending); });
    }
};

/// Compares the rows that a sink holds with those that a checkpoint accounts for.
template <class = on_use>
struct row_count_check {
    /// Returns how many of the checkpoint's rows the sink has.
    [[nodiscard]] std::uint64_t rows_to_skip(std::uint64_t held,
                                             const pending_output& pending) const {
        if (held >= pending.offset) return held - pending.offset;
        raise(errc::incompatible, "sink \"" + name + "\" has " + std::to_string(held) +
                                      " rows, and the checkpoint needs at least " +
                                      std::to_string(pending.offset) +
                                      ". Restore the sink's destination, or to start over, empty "
                                      "it and remove the checkpoints");
    }

    /// A job that falls back to an older checkpoint gives rows again that the sink has already.
    void check_start(std::uint64_t held, std::uint64_t given, const pending_output& first,
                     const recovery_point& from, bool is_repeatable) {
        (void)rows_to_skip(held, first);
        most_seen = held;
        if (held <= std::max(given, first.digest)) return;
        if (!from.checkpoint) {
            raise(errc::already_exists,
                  "sink \"" + name + "\" holds rows, and the job has no checkpoint that wrote " +
                      "them. To resume, check that the checkpoint directory is spelt right and " +
                      "mounted. To start a new job, empty the sink first");
        }
        if (!from.damaged.empty() && is_repeatable) return;
        raise(errc::incompatible, "sink \"" + name + "\" has " + std::to_string(held) +
                                      " rows, and the checkpoint accounts for only " +
                                      std::to_string(given));
    }

    std::string name;
    std::uint64_t most_seen = 0;  // each checkpoint keeps it, as its output's `digest`
};

/// A checkpoint holds its rows encoded, and the number of rows before them as their `offset`.
template <encodable Row, row_sink<Row> Sink>
class row_writer final : public writer_of<Sink> {
public:
    row_writer(Sink&& given, const std::string& name)
        : writer_of<Sink>(std::move(given)), counts_{name} {}

    void append(const column& values, std::size_t first, std::size_t end,
                byte_writer& to) const override {
        for (; first < end; ++first) {
            to.put_number(0);  // so that a row with no fields counts too
            codec<Row>{}.encode(values.values<Row>()[first], to);
        }
    }

    void check(const pending_output& first, const recovery_point& from,
               bool is_repeatable) override {
        if constexpr (counts_its_rows<Sink>) {
            counts_.check_start(this->sink.committed_rows(), first.offset + rows_of(first).size(),
                                first, from, is_repeatable);
        }
    }

    pending_output prepare(std::string bytes, std::uint64_t first_row) override {
        return {{}, first_row, std::move(bytes), counts_.most_seen};
    }

    void commit(const pending_output& pending) override {
        const column rows = rows_of(pending);
        std::uint64_t skipped = 0;
        if constexpr (counts_its_rows<Sink>) {
            if (rows.size() != 0)
                skipped = counts_.rows_to_skip(this->sink.committed_rows(), pending);
        }
        if (skipped >= rows.size()) return;
        const std::span<const Row> rest(rows.values<Row>() + skipped, rows.size() - skipped);
        call_to_end([&] { return this->sink.commit(pending.offset + skipped, rest); });
    }

private:
    static column rows_of(const pending_output& pending) {
        column rows(saved_type<Row>);
        for (byte_reader in(text_as_bytes(pending.bytes), "a sink's rows"); !in.at_end();) {
            in.get_number(0);
            rows.append<Row>([&] { return codec<Row>{}.decode(in); });
        }
        return rows;
    }

    row_count_check<> counts_;
};

}  // namespace tidegate::detail
