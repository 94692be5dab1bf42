// Turns stored bytes into words for a person, with nothing but the shape of their type.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/codec/shape_syntax.hpp>

namespace tidegate::detail {

template <class = on_use>
class value_text {
public:
    /// What the shape does not explain is shown as quoted bytes. A long text is cut short.
    static std::string of(std::string_view shape, std::string_view encoded) {
        std::string text = quoted_in_shape(encoded);
        try {
            value_text printer(shape, encoded);
            if (printer.shape_.is_valid()) text = printer.print(0);
        } catch (const error&) {
            // The quoted bytes stand.
        }
        if (text.size() > longest) text.replace(longest, std::string::npos, "...");
        return text;
    }

private:
    static constexpr std::size_t longest = 200;

    value_text(std::string_view shape, std::string_view encoded)
        : shape_(shape), in_(text_as_bytes(encoded)) {}

    std::string print(std::size_t index) {
        const auto& part = shape_[index];
        const std::string_view word = part.word;
        if (word.starts_with("int")) return std::to_string(codec<std::int64_t>::decode(in_));
        if (word.starts_with("uint") || word == "bool") return std::to_string(in_.get_number());
        if (word == "float32") return std::to_string(codec<float>::decode(in_));
        if (word == "float64") return std::to_string(codec<double>::decode(in_));
        if (word == "string") return quoted_in_shape(in_.get_string());
        if (word == "optional") return in_.get_number() == 0 ? "none" : print(part.parts.at(0));
        if (word == "time_point") return print(part.parts.at(1));
        if (word == "variant") return print(part.parts[in_.get_number(part.parts.size() - 1)]);
        if (word == "enum" || word == "duration" || word == "codec") return print(part.parts.at(0));
        if (word == "list" || word == "set") return '[' + print_list(part.parts.at(0)) + ']';
        if (word != "{") in_.fail("the shape does not say how to read it");
        std::string members;
        for (const std::size_t member : part.parts) {
            members +=
                (members.empty() ? "" : ", ") + shape_field(shape_[member].name, print(member));
        }
        return '{' + members + '}';
    }

    std::string print_list(std::size_t item) {
        std::string items;
        for (std::size_t left = in_.get_count(); left > 0; --left) {
            items += (items.empty() ? "" : ", ") + print(item);
        }
        return items;
    }

    parsed_shape<> shape_;
    byte_reader in_;
};

}  // namespace tidegate::detail
