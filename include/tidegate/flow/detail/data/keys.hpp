// How a key travels and is compared without its type. An integer key is one word. Any other key is
// known by its encoded bytes, so it needs no hash function and no ==.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/detail/ref_counted.hpp>

namespace tidegate::detail {

enum class key_form : std::uint8_t { none, unsigned_number, signed_number, bytes };

/// Flipping it makes signed numbers sort as unsigned words do.
inline constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;

/// The number that the codec writes for the integer key `word`.
constexpr std::uint64_t stored_number(key_form form, std::uint64_t word) noexcept {
    if (form == key_form::unsigned_number) return word;
    return word << 1U ^ (word < sign_bit ? UINT64_MAX : 0);
}

inline std::uint64_t word_of_key(key_form form, std::string_view encoded) {
    byte_reader in(text_as_bytes(encoded), "a stored key");
    const std::uint64_t number = in.get_number();
    in.expect_end();
    if (form == key_form::unsigned_number) return number;
    return number >> 1U ^ (0 - (number & 1U)) ^ sign_bit;
}

inline std::string encode_key_word(key_form form, std::uint64_t word) {
    byte_writer out;
    out.put_number(stored_number(form, word));
    return std::move(out).take();
}

/// A copy of a key that is not an integer. It goes with the results of the key's timers, which are
/// put in the order of their keys.
class timer_key : public ref_counted<timer_key>, public pooled {
public:
    explicit timer_key(std::string_view bytes) : encoded(bytes) {}
    virtual ~timer_key() = default;

    /// By the key's `<`, and then by the bytes.
    [[nodiscard]] virtual bool precedes(const timer_key& other) const = 0;

    const std::string encoded;
};

}  // namespace tidegate::detail
