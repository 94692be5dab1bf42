// A parsed shape, with the notes on its types if this program wrote it.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <tidegate/core/detail/codec/shape_writer.hpp>

namespace tidegate::detail {

/// Keeps views of what it is made from.
template <class = on_use>
class shape_tree : public parsed_shape<> {
public:
    explicit shape_tree(std::string_view stored) : parsed_shape(stored) {}
    explicit shape_tree(const described_type& type) : parsed_shape(type.shape), type_(&type) {}

    /// The part that says what the bytes are, past any `outer` and `codec`.
    [[nodiscard]] std::size_t resolved(std::size_t index) const {
        while (is_link(index)) index = (*this)[index].parts[0];
        return index;
    }

    [[nodiscard]] bool is_link(std::size_t index) const {
        return (*this)[index].word == "outer" || (*this)[index].word == "codec";
    }

    /// Whether only the user's codec knows where the part's bytes end.
    [[nodiscard]] bool is_opaque(std::size_t index) const {
        return (*this)[index].word == "opaque" || (*this)[index].word.starts_with('"');
    }

    /// Empty if there is none. A declared text has the note of the `codec` around it.
    [[nodiscard]] type_note note(std::size_t index) const {
        if (type_ == nullptr || !(has_note(index) || is_opaque(index))) return {};
        std::size_t count = 0;
        for (std::size_t each = 0; each <= index; ++each) count += has_note(each) ? 1U : 0U;
        return type_->notes[count - 1];
    }

    /// Whether two parts have one shape. Where both have notes, they must have one type too.
    [[nodiscard]] bool is_same(std::size_t mine, const shape_tree& other,
                               std::size_t theirs) const {
        std::vector<std::size_t> seen;
        return is_same(mine, other, theirs, seen);
    }

    /// Whether the part `theirs` has the type of this whole shape.
    [[nodiscard]] bool is_type_of(const shape_tree& other, std::size_t theirs) const {
        if (!is_same(0, other, theirs)) return false;
        if (!is_link(0)) return true;
        for (; other.is_link(theirs); theirs = other[theirs].parts[0]) {
            if (other.note(theirs).identity == note(0).identity) return true;
        }
        return false;
    }

private:
    [[nodiscard]] bool has_note(std::size_t index) const {
        const std::string_view word = (*this)[index].word;
        return word == "{" || word == "codec" || word == "opaque";
    }

    [[gnu::cold]] bool is_same(std::size_t mine, const shape_tree& other, std::size_t theirs,
                               std::vector<std::size_t>& seen) const {
        mine = resolved(mine);
        theirs = other.resolved(theirs);
        const part& a = (*this)[mine];
        const part& b = other[theirs];
        if (a.word != b.word || a.parts.size() != b.parts.size()) return false;
        if (type_ != nullptr && other.type_ != nullptr &&
            note(mine).identity != other.note(theirs).identity) {
            return false;
        }
        if (a.parts.empty()) return true;
        // A recursive shape leads back to the same two parts, which can show no new difference.
        const std::size_t both = mine * other.size() + theirs;
        for (const std::size_t each : seen) {
            if (each == both) return true;
        }
        seen.push_back(both);
        for (std::size_t index = 0; index < a.parts.size(); ++index) {
            if ((*this)[a.parts[index]].name != other[b.parts[index]].name ||
                !is_same(a.parts[index], other, b.parts[index], seen)) {
                return false;
            }
        }
        return true;
    }

    const described_type* type_ = nullptr;
};

}  // namespace tidegate::detail
