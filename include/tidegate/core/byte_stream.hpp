// Stored bytes must mean the same on every machine, and may come back damaged. A `byte_writer`
// writes fields in the layout of docs/formats.md, and a `byte_reader` checks each as it reads.
//
//     tidegate::byte_writer out;
//     out.put_number(42);
//     out.put_string("alice");
//     tidegate::byte_reader in(out.bytes());
//     const std::uint64_t count = in.get_number();
//     const std::string_view name = in.get_string();
//     in.expect_end();
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/bytes.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {
namespace detail {

class item_keeper;

/// `name` is the file, or whatever else tells the user where the bytes came from.
[[noreturn, gnu::cold]] inline void raise_damaged(std::string_view name, std::uint64_t offset,
                                                  std::string_view cause) {
    raise(errc::damaged, "'" + std::string(name) + "' is damaged at offset " +
                             std::to_string(offset) + ": " + std::string(cause));
}

}  // namespace detail

/// Equal keys must have the same bytes, while a value keeps all that tells it from an equal one.
enum class encoding : std::uint8_t { value, key };

class byte_writer {
public:
    byte_writer() = default;
    explicit byte_writer(encoding purpose) noexcept : purpose_(purpose) {}

    [[nodiscard]] encoding purpose() const noexcept { return purpose_; }

    /// Takes one byte for each seven bits that are in use.
    void put_number(std::uint64_t value) {
        if (value < 0x80) return bytes_.push_back(static_cast<char>(value));
        char digits[10];
        std::size_t size = 0;
        for (; value >= 0x80; value >>= 7U) digits[size++] = static_cast<char>(value | 0x80U);
        digits[size++] = static_cast<char>(value);
        bytes_.append(digits, size);
    }

    /// Takes eight bytes, for a hash or the bits of a double.
    void put_word(std::uint64_t value) { put_fixed(value); }

    /// Takes four bytes, for the bits of a float.
    void put_half_word(std::uint32_t value) { put_fixed(value); }

    /// Fields that another writer has encoded, as they are.
    void put_encoded(std::string_view fields) { bytes_ += fields; }

    /// Any bytes, after their length.
    void put_string(std::string_view text) {
        put_number(text.size());
        bytes_ += text;
    }

    [[nodiscard]] const_bytes bytes() const noexcept { return detail::text_as_bytes(bytes_); }
    [[nodiscard]] std::string take() && noexcept { return std::move(bytes_); }

    /// Keeps the memory.
    void clear() noexcept { bytes_.clear(); }

    /// @cond
    detail::item_keeper* keeper = nullptr;  // set by a job, for its lists and maps
    /// @endcond

private:
    void put_fixed(std::unsigned_integral auto value) {
        std::byte word[sizeof value];
        detail::store_little_endian(word, value);
        bytes_ += detail::bytes_as_text(word);
    }

    std::string bytes_;
    encoding purpose_ = encoding::value;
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
        std::size_t size = 0;
        // The last of ten bytes has room for one bit.
        for (std::uint64_t byte = 0x80; byte >= 0x80; ++size) {
            if (size == rest_.size()) [[unlikely]] {
                take(size);
                require(1);
            }
            byte = std::to_integer<std::uint64_t>(rest_[size]);
            if (size == 9 && byte > 1) [[unlikely]] {
                take(10);
                fail("a number has more than 64 bits");
            }
            value |= (byte & 0x7FU) << 7 * size;
        }
        rest_ = rest_.subspan(size);
        if (value > most) fail_above(value, most);
        return value;
    }

    /// How many items follow, each of at least one byte.
    std::size_t get_count() {
        const std::uint64_t count = get_number();
        require(count);
        return count;
    }

    std::uint64_t get_word() { return detail::load_little_endian<std::uint64_t>(take(8).data()); }

    std::uint32_t get_half_word() {
        return detail::load_little_endian<std::uint32_t>(take(4).data());
    }

    /// A view into the bytes.
    std::string_view get_string() { return detail::bytes_as_text(take(get_count())); }

    /// A view of the next `size` bytes.
    std::string_view get_bytes(std::size_t size) { return detail::bytes_as_text(take(size)); }

    /// A view of all the bytes that are left.
    std::string_view get_rest() { return detail::bytes_as_text(take(rest_.size())); }

    [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

    void expect_end() const {
        if (!at_end()) fail(std::to_string(rest_.size()) + " bytes follow the last field");
    }

    /// For a codec that has read something impossible.
    [[noreturn]] void fail(std::string_view cause) const {
        detail::raise_damaged(name_, end_ - rest_.size(), cause);
    }

    /// @cond
    detail::item_keeper* keeper = nullptr;  // set by a job, for its lists and maps
    /// @endcond

private:
    void require(std::uint64_t size) const {
        if (size > rest_.size()) fail_to_fit(size);
    }

    [[noreturn, gnu::cold, gnu::noinline]] void fail_to_fit(std::uint64_t size) const {
        fail("a field needs " + std::to_string(size) + " bytes, and " +
             std::to_string(rest_.size()) + " are left");
    }

    [[noreturn, gnu::cold, gnu::noinline]] void fail_above(std::uint64_t value,
                                                           std::uint64_t most) const {
        fail(std::to_string(value) + " is above " + std::to_string(most));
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
