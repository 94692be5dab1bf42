// Works out the steps that copy a part of a value as it is, which is also how its end is found.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/codec/conversion.hpp>
#include <tidegate/core/detail/codec/shape_tree.hpp>
#include <tidegate/core/detail/to_number.hpp>

namespace tidegate::detail {

/// How many numbers stand for a part with this word, if it is made of nothing else.
constexpr std::size_t numbers_in(std::string_view word) noexcept {
    if (word == "year_month_day") return 3;
    if (word == "year_month") return 2;
    const bool is_one = bits_of_integer(word) != 0 || word == "bool" || word == "year" ||
                        word == "month" || word == "day" || word == "weekday";
    return is_one ? 1 : 0;
}

/// The step for a part that holds others, with the indices of those parts in place of steps. It has
/// no `parts` if the shape is not one that a codec writes.
template <class = on_use>
[[gnu::cold]] conversion_step outline_of(const shape_tree<>& shape, std::size_t index) {
    const std::string_view word = shape[index].word;
    const std::vector<std::size_t>& parts = shape[index].parts;
    const std::size_t count = parts.size();
    conversion_step step{conversion_step::sequence, parts};
    if (((word == "list" || word == "set") && count == 1) || (word == "map" && count == 2)) {
        step.does = conversion_step::list;
    } else if (word == "variant") {
        step.does = conversion_step::choice;
        while (step.places.size() < count) step.places.push_back(step.places.size());
    } else if (word == "optional" && count == 1) {
        step = {conversion_step::choice, {SIZE_MAX, parts[0]}, {0, 1}};
    } else if (word == "array" && count == 2) {
        step.parts.pop_back();
        step.count = to_number<std::size_t>(shape[parts[1]].word).value_or(0);
        if (step.count == 0) step.does = conversion_step::number;
    } else if (word == "duration" && count == 2) {
        step.parts.pop_back();
    } else if (word == "time_point" && count == 2) {
        step.parts = {parts[1]};
    } else if (word != "{" && !(word == "enum" && count == 1)) {
        step.parts.clear();
    }
    return step;
}

template <class = on_use>
class copy_planner {
public:
    /// The first two of a conversion's steps.
    static constexpr std::size_t nothing = 0;
    static constexpr std::size_t one_number = 1;

    copy_planner(const shape_tree<>& shape, std::vector<conversion_step>& steps)
        : shape_(shape), steps_(steps), planned_(shape.size(), nothing) {
        if (!steps.empty()) return;
        steps.push_back({conversion_step::constant});
        steps.push_back({conversion_step::number});
    }

    /// Returns the index of the step. Sets `has_failed` if the shape does not say how to read it.
    [[gnu::cold]] std::size_t plan(std::size_t index) {
        if (index == SIZE_MAX) return nothing;
        index = shape_.resolved(index);
        if (planned_[index] != nothing) return planned_[index];
        const std::size_t number = planned_[index] = steps_.size();
        steps_.push_back({});
        conversion_step step = shape_[index].parts.empty() ? leaf(index) : branch(index);
        steps_[number] = std::move(step);
        return number;
    }

    bool has_failed = false;

private:
    conversion_step leaf(std::size_t index) {
        const std::string_view word = shape_[index].word;
        if (word == "{" || numbers_in(word) == 1) return {conversion_step::number};
        if (word == "float32") return {conversion_step::half_word};
        if (word == "float64") return {conversion_step::word};
        if (word == "string") return {conversion_step::string};
        if (numbers_in(word) != 0) {
            return {conversion_step::sequence, {one_number}, {}, numbers_in(word)};
        }
        const auto pass_over = shape_.note(index).pass_over;
        has_failed = has_failed || pass_over == nullptr;
        return {.does = conversion_step::opaque, .pass_over = pass_over};
    }

    conversion_step branch(std::size_t index) {
        conversion_step step = outline_of(shape_, index);
        has_failed = has_failed || step.parts.empty();
        for (std::size_t& part : step.parts) part = plan(part);
        return step;
    }

    const shape_tree<>& shape_;
    std::vector<conversion_step>& steps_;
    std::vector<std::size_t> planned_;  // the step of each part
};

}  // namespace tidegate::detail
