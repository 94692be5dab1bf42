// The text of a shape: how its parts are written, and how they are read again.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

inline constexpr std::string_view shape_word_letters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_/";

/// 0 if the word is not an integer's.
constexpr unsigned bits_of_integer(std::string_view word) noexcept {
    if (word.starts_with('u')) word.remove_prefix(1);
    if (word == "int8") return 8;
    if (word == "int16") return 16;
    if (word == "int32") return 32;
    return word == "int64" ? 64 : 0;
}

/// A user's text. No quote is left inside, so the next quote always ends the text.
template <class = on_use>
std::string quoted_in_shape(std::string_view text) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string quoted = "\"";
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        if (byte < 0x20 || byte == 0x7F || letter == '"' || letter == '\\') {
            quoted += {'\\', 'x', digits[byte / 16U], digits[byte % 16U]};
        } else {
            quoted += letter;
        }
    }
    return quoted + '"';
}

template <class = on_use>
std::string shape_list(std::initializer_list<std::string> parts) {
    std::string list;
    for (const std::string& part : parts) list.append(list.empty() ? "" : ", ").append(part);
    return list;
}

template <class = on_use>
std::string shape_form(std::string_view word, std::initializer_list<std::string> parts) {
    return std::string(word) + '<' + shape_list(parts) + '>';
}

template <class = on_use>
std::string shape_struct(std::initializer_list<std::string> fields) {
    return '{' + shape_list(fields) + '}';
}

template <class = on_use>
std::string shape_field(std::string_view name, const std::string& shape) {
    if (name.empty()) return shape;
    const bool is_word = name.find_first_not_of(shape_word_letters) == std::string_view::npos;
    return (is_word ? std::string(name) : quoted_in_shape(name)) + ": " + shape;
}

/// A shape's parts, the whole shape first. They are views of the text, and refer to each other by
/// their indices.
template <class = on_use>
class parsed_shape {
public:
    struct part {
        std::string_view name;           // as a field, if it has one
        std::string_view word;           // such as "int32" or "list", a text in its quotes, or "{"
        std::vector<std::size_t> parts;  // for "outer", the part that it refers to
        std::string_view text{};         // without the name
        std::size_t end = 0;             // the parts inside it have the indices up to this
    };

    explicit parsed_shape(std::string_view text) : rest_(text) {
        is_valid_ = read_part(0) && rest_.empty();
    }

    [[nodiscard]] bool is_valid() const noexcept { return is_valid_; }
    [[nodiscard]] std::size_t size() const noexcept { return parts_.size(); }
    [[nodiscard]] const part& operator[](std::size_t index) const { return parts_[index]; }

private:
    /// Keeps a damaged text from overflowing the stack.
    static constexpr std::size_t max_depth = 256;

    bool skip(std::string_view expected) {
        if (!rest_.starts_with(expected)) return false;
        rest_.remove_prefix(expected.size());
        return true;
    }

    /// Empty if there is none.
    std::string_view read_word() {
        std::size_t size = rest_.find_first_not_of(shape_word_letters);
        if (rest_.starts_with('{')) size = 1;
        if (rest_.starts_with('"')) size = rest_.find('"', 1) + 1;  // 0 if it is not closed
        const std::string_view word = rest_.substr(0, size);
        rest_.remove_prefix(word.size());
        return word;
    }

    bool read_part(std::size_t depth) {
        std::string_view name;
        std::string_view word = read_word();
        if (skip(": ")) {
            name = word;
            word = read_word();
        }
        if (word.empty() || depth == max_depth) return false;
        const std::size_t index = parts_.size();
        parts_.push_back({name, word, {}});
        if (!read_inside(index, depth)) return false;
        parts_[index].text = {word.data(), rest_.data()};
        parts_[index].end = parts_.size();
        return true;
    }

    bool read_inside(std::size_t index, std::size_t depth) {
        const std::string_view word = parts_[index].word;
        if (word == "outer") return skip("<") && read_reference(index) && skip(">");
        if (word == "{") return skip("}") || (read_parts_of(index, depth) && skip("}"));
        if (skip("<") && !(read_parts_of(index, depth) && skip(">"))) return false;
        return word != "codec" || parts_[index].parts.size() == 1;
    }

    bool read_parts_of(std::size_t index, std::size_t depth) {
        const bool encloses = parts_[index].word == "{" || parts_[index].word == "codec";
        if (encloses) enclosing_.push_back(index);
        do {
            parts_[index].parts.push_back(parts_.size());
            if (!read_part(depth + 1)) return false;
        } while (skip(", "));
        if (encloses) enclosing_.pop_back();
        return true;
    }

    bool read_reference(std::size_t index) {
        std::size_t levels = 0;
        // Stops at a number that is too large already, so that it cannot overflow.
        while (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9' &&
               levels <= enclosing_.size()) {
            levels = 10 * levels + static_cast<std::size_t>(rest_[0] - '0');
            rest_.remove_prefix(1);
        }
        if (levels == 0 || levels > enclosing_.size()) return false;
        std::size_t target = enclosing_[enclosing_.size() - levels];
        parts_[index].parts.push_back(target);
        // Codecs that are stored only as each other describe no bytes.
        while (parts_[target].word == "codec") ++target;
        return target != index;
    }

    std::string_view rest_;
    std::vector<part> parts_;
    std::vector<std::size_t> enclosing_;  // what "outer" counts
    bool is_valid_ = false;
};

}  // namespace tidegate::detail
