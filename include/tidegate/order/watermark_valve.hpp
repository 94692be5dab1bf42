// A stage with several inputs may advance only as far as the slowest, but an idle or finished input
// must not stall it. A valve makes one watermark out of many.
//
//     tidegate::watermark_valve valve{2};
//     auto out = valve.on_watermark(0, 100);                    // none: input 1 has sent none
//     out = valve.on_watermark(1, 40);                          // out.watermark is 40
//     out = valve.on_status(1, tidegate::stream_status::idle);  // out.watermark is 100
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

enum class stream_status : std::uint8_t {
    active,
    idle,      ///< It has nothing to send for now, and nobody should wait for it.
    finished,  ///< It will never send again.
};

/// What a call changed. Pass `active` on before the watermark, and `idle` or `finished` after it.
struct valve_output {
    std::optional<event_time> watermark{};
    std::optional<stream_status> status{};

    friend bool operator==(const valve_output&, const valve_output&) = default;
};

struct valve_input {
    event_time watermark = start_of_time;  ///< The last one before `end_of_time`.
    stream_status status = stream_status::active;

    static auto fields(auto& self) { return std::tie(self.watermark, self.status); }
    friend bool operator==(const valve_input&, const valve_input&) = default;
};

/// All that a valve knows, for a checkpoint. `encode` and `decode` take it as it is.
struct valve_state {
    event_time watermark = start_of_time;
    std::vector<valve_input> inputs;

    static auto fields(auto& self) { return std::tie(self.watermark, self.inputs); }
    friend bool operator==(const valve_state&, const valve_state&) = default;
};

/// Merges the watermarks of several inputs into one that never falls.
///
/// The output is the lowest watermark of the active inputs, leaving out any that came back from
/// idleness and is still behind. If that leaves none, it is the highest that any input has sent,
/// which is where some order of going idle would have led; so every order leads there. It is
/// `end_of_time` only when all inputs have finished.
///
/// Thread safety: a plain value. A call takes O(log N) and allocates nothing.
class watermark_valve {
public:
    template <class = detail::on_use>
    explicit watermark_valve(std::size_t inputs)
        : watermark_valve(valve_state{.inputs = std::vector<valve_input>(inputs)}) {}

    template <class = detail::on_use>
    explicit watermark_valve(valve_state saved) : state_(std::move(saved)), lowest_(2 * size()) {
        detail::require_positive(size(), "watermark_valve: the number of inputs");
        for (std::size_t input = 0; input < size(); ++input) {
            valve_input& each = state_.inputs[input];
            check(each.status);
            if (each.watermark == end_of_time) each = {start_of_time, stream_status::finished};
            count(each.status, true);
            highest_ = std::max(highest_, each.watermark);
            lowest_[size() + input] = pace_of(each);
        }
        for (std::size_t node = size() - 1; node > 0; --node) lowest_[node] = below(node);
    }

    /// Ignored if it does not rise or the input is not active. `end_of_time` finishes the input.
    [[nodiscard]] valve_output on_watermark(std::size_t input, event_time time) {
        if (time == end_of_time) return on_status(input, stream_status::finished);
        valve_input& source = at(input);
        if (source.status != stream_status::active || time <= source.watermark) return {};
        source.watermark = time;
        highest_ = std::max(highest_, time);
        return {.watermark = advance(input)};
    }

    /// Ignored if the input has finished.
    [[nodiscard]] valve_output on_status(std::size_t input, stream_status now) {
        valve_input& source = at(input);
        check(now);
        if (source.status == stream_status::finished) return {};
        const stream_status before = status();
        count(std::exchange(source.status, now), false);
        count(now, true);
        return {.watermark = advance(input),
                .status = status() != before ? std::optional(status()) : std::nullopt};
    }

    [[nodiscard]] std::size_t size() const noexcept { return state_.inputs.size(); }
    [[nodiscard]] event_time watermark() const noexcept { return state_.watermark; }
    [[nodiscard]] const valve_state& state() const noexcept { return state_; }

    /// Active if any input is, and finished if all are.
    [[nodiscard]] stream_status status() const noexcept {
        if (active_ != 0) return stream_status::active;
        return idle_ != 0 ? stream_status::idle : stream_status::finished;
    }

    /// An input that holds the watermark where it is.
    [[nodiscard]] std::optional<std::size_t> slowest_input() const noexcept {
        if (lowest_[1] == end_of_time) return std::nullopt;
        std::size_t node = 1;
        while (node < size()) node = 2 * node + (lowest_[2 * node] == lowest_[node] ? 0 : 1);
        return node - size();
    }

private:
    static void check(stream_status given) {
        if (given > stream_status::finished) {
            detail::raise(errc::invalid_argument,
                          "watermark_valve: " + std::to_string(static_cast<int>(given)) +
                              " is not a stream_status");
        }
    }

    valve_input& at(std::size_t input) {
        if (input >= size()) {
            detail::raise(errc::invalid_argument,
                          "watermark_valve: there is no input " + std::to_string(input) +
                              "; they are numbered from 0 to " + std::to_string(size() - 1));
        }
        return state_.inputs[input];
    }

    void count(stream_status of, bool joins) noexcept {
        if (of == stream_status::finished) return;
        std::size_t& total = of == stream_status::active ? active_ : idle_;
        total = joins ? total + 1 : total - 1;
    }

    /// How far an input lets the output go.
    [[nodiscard]] event_time pace_of(const valve_input& input) const noexcept {
        const bool counts = input.status == stream_status::active && input.watermark >= watermark();
        return counts ? input.watermark : end_of_time;
    }

    [[nodiscard]] event_time below(std::size_t node) const noexcept {
        return std::min(lowest_[2 * node], lowest_[2 * node + 1]);
    }

    /// Takes in a change to one input. Returns the output if it rose.
    std::optional<event_time> advance(std::size_t input) noexcept {
        std::size_t node = size() + input;
        lowest_[node] = pace_of(state_.inputs[input]);
        while ((node /= 2) != 0 && lowest_[node] != below(node)) lowest_[node] = below(node);

        const bool is_paced = lowest_[1] != end_of_time || status() == stream_status::finished;
        const event_time reached = is_paced ? lowest_[1] : highest_;
        if (reached <= watermark()) return std::nullopt;
        return state_.watermark = reached;
    }

    valve_state state_;
    std::vector<event_time> lowest_;  // a tournament tree: the root is 1, the leaves start at N
    event_time highest_ = start_of_time;
    std::size_t active_ = 0;
    std::size_t idle_ = 0;
};

}  // namespace tidegate
