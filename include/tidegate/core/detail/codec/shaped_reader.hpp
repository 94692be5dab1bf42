// Decodes a value by its stored shape. docs/formats.md gives the bytes of each shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/detail/codec/copy_planner.hpp>

namespace tidegate::detail {

/// Keeps views of its arguments.
template <class Value>
class shaped_reader {
public:
    shaped_reader(std::string_view shape, std::string_view bytes)
        : text_(shape), shape_(shape), in_(text_as_bytes(bytes)) {}

    Value read_all() && {
        if (!shape_.is_valid()) refuse();
        Value whole = read(0, 0);
        in_.expect_end();
        return whole;
    }

private:
    using list = typename Value::list;

    /// Lists nest 256 deep, and a recursive type has a few parts between two of them.
    static constexpr std::size_t max_depth = 1024;

    [[noreturn]] void refuse() const {
        raise(errc::incompatible,
              "the shape '" + std::string(text_) + "' does not say how to read the value");
    }

    Value read(std::size_t index, std::size_t depth) {
        if (depth == max_depth) in_.fail("a value is nested more than 1024 deep");
        if (index == SIZE_MAX) return {};
        index = shape_.resolved(index);
        const auto& part = shape_[index];
        if (part.parts.empty()) return read_leaf(part.word);
        const conversion_step step = outline_of(shape_, index);
        if (step.parts.empty()) refuse();
        if (step.does == conversion_step::choice) {
            return read(step.parts[in_.get_number(step.parts.size() - 1)], depth + 1);
        }
        if (step.does == conversion_step::number) return read_leaf("{");
        if (step.does == conversion_step::list) return repeat(step.parts, in_.get_count(), depth);
        if (part.word == "array") return repeat(step.parts, step.count, depth);
        if (part.word != "{") return read(step.parts[0], depth + 1);
        return shape_[part.parts[0]].name.empty() ? read_each(step.parts, depth)
                                                  : read_fields(step.parts, depth);
    }

    Value repeat(std::span<const std::size_t> parts, std::size_t count, std::size_t depth) {
        list items;
        while (items.size() < count) {
            items.push_back(parts.size() == 1 ? read(parts[0], depth + 1)
                                              : read_each(parts, depth));
        }
        return {std::move(items)};
    }

    Value read_each(std::span<const std::size_t> parts, std::size_t depth) {
        list items;
        items.reserve(parts.size());
        for (const std::size_t each : parts) items.push_back(read(each, depth + 1));
        return {std::move(items)};
    }

    Value read_fields(std::span<const std::size_t> parts, std::size_t depth) {
        typename Value::fields fields;
        fields.reserve(parts.size());
        for (const std::size_t each : parts) {
            std::string_view name = shape_[each].name;
            if (name.starts_with('"')) name = name.substr(1, name.size() - 2);
            fields.push_back({std::string(name), read(each, depth + 1)});
        }
        return {std::move(fields)};
    }

    Value read_leaf(std::string_view word) {
        if (word == "bool") return {get<bool>()};
        if (word == "float32") return {double{get<float>()}};
        if (word == "float64") return {get<double>()};
        if (word == "string") return {std::string(in_.get_string())};
        if (word == "{") {
            in_.get_number(0);
            return {list()};
        }
        if (numbers_in(word) == 0) refuse();
        const bool has_sign = word.starts_with("int") || word.starts_with("year");
        Value first = has_sign ? Value{get<std::int64_t>()} : Value{in_.get_number()};
        if (numbers_in(word) == 1) return first;
        list date{std::move(first)};
        while (date.size() < numbers_in(word)) date.push_back({in_.get_number()});
        return {std::move(date)};
    }

    template <encodable T>
    T get() {
        return codec<T>::decode(in_);
    }

    std::string_view text_;
    shape_tree<> shape_;
    byte_reader in_;
};

}  // namespace tidegate::detail
