// The fields of a stored value, written and read in one order. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/bytes.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {
namespace detail {

/// `name` is the file, or whatever else tells the user where the bytes came from.
[[noreturn, gnu::cold]] inline void raise_damaged(std::string_view name, std::uint64_t offset,
                                                  std::string_view cause) {
    raise(errc::damaged, "'" + std::string(name) + "' is damaged at offset " +
                             std::to_string(offset) + ": " + std::string(cause));
}

}  // namespace detail

class byte_writer {
public:
    /// Takes one byte for each seven bits that are in use.
    void put_number(std::uint64_t value) {
        for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
        bytes_ += static_cast<char>(value);
    }

    /// Takes eight bytes, for a hash or the bits of a double.
    void put_word(std::uint64_t value) {
        std::byte word[sizeof value];
        detail::store_little_endian(word, value);
        bytes_ += detail::bytes_as_text(word);
    }

    /// Any bytes, after their length.
    void put_string(std::string_view text) {
        put_number(text.size());
        bytes_ += text;
    }

    [[nodiscard]] const_bytes bytes() const noexcept { return detail::text_as_bytes(bytes_); }
    [[nodiscard]] std::string take() && noexcept { return std::move(bytes_); }

    /// Keeps the memory.
    void clear() noexcept { bytes_.clear(); }

private:
    std::string bytes_;
};

/// Trusts nothing: a field that does not fit throws `errc::damaged` with the name and the offset.
class byte_reader {
public:
    /// Keeps views of `bytes` and `name`. `offset` is where the bytes lie in what `name` names.
    explicit byte_reader(const_bytes bytes, std::string_view name = "a stored value",
                         std::uint64_t offset = 0) noexcept
        : rest_(bytes), name_(name), end_(offset + bytes.size()) {}

    /// A number of at most `most`.
    std::uint64_t get_number(std::uint64_t most = UINT64_MAX) {
        std::uint64_t value = 0;
        for (unsigned shift = 0;; shift += 7) {
            const auto byte = std::to_integer<std::uint64_t>(take(1)[0]);
            if (shift == 63 && byte > 1) fail("a number has more than 64 bits");
            value |= (byte & 0x7FU) << shift;
            if (byte < 0x80) break;
        }
        if (value > most) fail(std::to_string(value) + " is above " + std::to_string(most));
        return value;
    }

    /// How many items follow, each of at least one byte.
    std::size_t get_count() {
        const std::uint64_t count = get_number();
        require(count);
        return count;
    }

    std::uint64_t get_word() { return detail::load_little_endian<std::uint64_t>(take(8).data()); }

    /// A view into the bytes.
    std::string_view get_string() { return detail::bytes_as_text(take(get_count())); }

    [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

    void expect_end() const {
        if (!at_end()) fail(std::to_string(rest_.size()) + " bytes follow the last field");
    }

    /// For a codec that has read something impossible.
    [[noreturn]] void fail(std::string_view cause) const {
        detail::raise_damaged(name_, end_ - rest_.size(), cause);
    }

private:
    void require(std::uint64_t size) const {
        if (size <= rest_.size()) return;
        fail("a field needs " + std::to_string(size) + " bytes, and " +
             std::to_string(rest_.size()) + " are left");
    }

    const_bytes take(std::size_t size) {
        require(size);
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }

    const_bytes rest_;
    std::string_view name_;
    std::uint64_t end_;
};

}  // namespace tidegate
