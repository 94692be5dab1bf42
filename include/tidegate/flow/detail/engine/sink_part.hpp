// The end of a stream: gathers rows in the order of their stamps until a barrier takes them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include <tidegate/flow/detail/engine/part.hpp>

namespace tidegate::detail {

template <class = on_use>
class sink_part final : public job_part<> {
public:
    sink_part(job_control<>& control, std::size_t index)
        : job_part(control, {part_kind::sink, index}, {control.plan.sinks[index].input}),
          writer_(*control.plan.sinks[index].writer) {}

private:
    std::size_t work(const stamp& limit) override {
        const std::size_t bytes_before = output_.bytes().size();
        std::size_t steps = 0;
        while (!inputs.first().empty() && inputs.first().next < limit) {
            const auto& from = inputs.first();
            const stamp bound = std::min(inputs.second(), limit);
            const auto& headers = from.batch().headers;
            std::size_t end = from.taken + 1;
            while (end < headers.size() && headers[end].at < bound) ++end;
            writer_.append(from.batch().columns[0], from.taken, end, output_);
            steps += end - from.taken;
            inputs.take(end - from.taken);
        }
        rows_ += steps;
        frontier = inputs.first().next;
        control().add_output(output_.bytes().size() - bytes_before);
        return steps;
    }

    void save(part_snapshot& into) override {
        into.sink = id().index;
        into.output = std::exchange(output_, {}).take();
        into.rows = std::exchange(rows_, 0);
        const event_time open = frontier.first_open_time();
        into.sink_watermark = open == start_of_time || open == end_of_time ? open : open - 1;
    }

    const sink_writer& writer_;
    byte_writer output_;
    std::uint64_t rows_ = 0;
};

}  // namespace tidegate::detail
