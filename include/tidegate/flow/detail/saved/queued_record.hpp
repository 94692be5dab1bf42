// How a record that a barrier found in a queue is stored. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/flow/detail/data/batch.hpp>

namespace tidegate::detail {

enum class part_kind : std::uint8_t { subtask, collector, sink };

struct part_id {
    part_kind kind = part_kind::subtask;
    std::size_t index = 0;  // of the stage or the sink
    std::size_t subtask = 0;
};

struct queued_record {
    part_kind kind = part_kind::subtask;
    std::uint64_t index = 0;
    std::uint64_t input = 0;
    std::uint64_t column = 0;
    stamp at{};
    event_time time = start_of_time;
    std::string key{};
    std::string timer_key{};  // for the result of an unranked timer whose key is not an integer
    std::string value{};

    void put(byte_writer& out) const {
        for (const std::uint64_t number : {std::uint64_t(kind), index, input, column}) {
            out.put_number(number);
        }
        codec<event_time>::encode(at.time, out);
        out.put_word(at.cause);
        out.put_word(at.order);
        codec<event_time>::encode(time, out);
        out.put_string(key);
        out.put_string(timer_key);
        out.put_string(value);
    }

    static queued_record get(byte_reader& in) {
        return {static_cast<part_kind>(in.get_number(std::uint64_t(part_kind::sink))),
                in.get_number(),
                in.get_number(),
                in.get_number(),
                {codec<event_time>::decode(in), in.get_word(), in.get_word()},
                codec<event_time>::decode(in),
                std::string(in.get_string()),
                std::string(in.get_string()),
                std::string(in.get_string())};
    }
};

/// Encodes the queued batches of one part.
template <class = on_use>
class queued_writer {
public:
    queued_writer(const part_id& part, const std::vector<record_kind>& kinds, result_order order)
        : kinds_(kinds), order_(order), record_{part.kind, part.index} {}

    /// Leaves out the first `taken` records.
    void add(std::size_t input, const batch_of_records& batch, std::size_t taken) {
        record_.input = input;
        std::vector<std::size_t> next_value(kinds_.size());
        for (std::size_t index = 0; index < batch.headers.size(); ++index) {
            const record_header& header = batch.headers[index];
            const std::size_t value = next_value[header.column]++;
            if (index >= taken) put(batch, header, batch.columns[header.column].at(value));
        }
    }

    /// For a record that has left its batch.
    void add(std::size_t input, const stamp& at, event_time time, std::string key,
             const void* value) {
        record_ = {record_.kind, record_.index, input, 0, at, time, std::move(key)};
        put(value);
    }

    std::string take() && { return std::move(out_).take(); }

private:
    void put(const batch_of_records& batch, const record_header& header, const void* value) {
        const record_kind& kind = kinds_[header.column];
        record_.column = header.column;
        record_.at = header.at;
        record_.time = header.time;
        record_.key = batch.encoded_key(header, kind.form);
        record_.timer_key.clear();
        if (order_.counts_keys(header.at)) {
            record_.timer_key = batch.timer_keys[header.at.order]->encoded;
        }
        put(value);
    }

    void put(const void* value) {
        value_.clear();
        kinds_[record_.column].type->encode(value, value_);
        record_.value = bytes_as_text(value_.bytes());
        record_.put(out_);
    }

    const std::vector<record_kind>& kinds_;
    result_order order_;
    queued_record record_;
    byte_writer value_;
    byte_writer out_;
};

}  // namespace tidegate::detail
