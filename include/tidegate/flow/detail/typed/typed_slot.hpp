// The parts of a keyed stage that know the types of its keys and its state.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include <tidegate/core/shape.hpp>
#include <tidegate/flow/detail/state/key_slot.hpp>
#include <tidegate/flow/detail/typed/heap_size.hpp>

namespace tidegate::detail {

template <class Key>
concept ordered_key = requires(const Key& key) {
    { key < key } -> std::convertible_to<bool>;
};

template <class Key>
concept number_key = stored_integer<Key> && is_standard_codec<codec<Key>, Key> &&
                     std::is_signed_v<Key> == stored_with_sign<Key>;

template <class Key>
inline constexpr key_form form_of_key = !number_key<Key>        ? key_form::bytes
                                        : std::is_signed_v<Key> ? key_form::signed_number
                                                                : key_form::unsigned_number;

template <number_key Key>
constexpr std::uint64_t word_of(Key key) noexcept {
    return static_cast<std::uint64_t>(key) ^ (std::is_signed_v<Key> ? sign_bit : 0);
}

/// Keys that are equivalent and have different bytes are different keys.
template <ordered_key Key>
bool key_precedes(const Key& a, std::string_view bytes_of_a, const Key& b,
                  std::string_view bytes_of_b) {
    if (a < b) return true;
    return !(b < a) && bytes_of_a < bytes_of_b;
}

template <ordered_key Key>
class typed_timer_key final : public timer_key {
public:
    explicit typed_timer_key(std::string_view bytes)
        : timer_key(bytes), key_(tidegate::decode<Key>(bytes)) {}

    [[nodiscard]] bool precedes(const timer_key& other) const override {
        return key_precedes(key_, encoded, static_cast<const typed_timer_key&>(other).key_,
                            other.encoded);
    }

private:
    const Key key_;
};

template <class Key>
class slot_with_key : public byte_key_slot<> {
public:
    slot_with_key() noexcept {}  // NOLINT(modernize-use-equals-default): the key starts unborn
    ~slot_with_key() override { destroy_key(); }

    [[nodiscard]] const Key& key() const noexcept { return key_; }

    void set_key() final {
        destroy_key();
        ::new (static_cast<void*>(std::addressof(key_)))
            Key(tidegate::decode<Key>(encoded_key.view()));
        has_key = true;
    }

    [[nodiscard]] bool precedes(const byte_key_slot<>& other) const final {
        return key_precedes(key_, encoded_key.view(),
                            static_cast<const slot_with_key&>(other).key(),
                            other.encoded_key.view());
    }

private:
    void destroy_key() noexcept {
        if (has_key) key_.~Key();
        has_key = false;
    }

    union {
        Key key_;  // alive while `has_key`
    };
};

template <number_key Key>
class slot_with_key<Key> : public key_slot {
public:
    [[nodiscard]] const Key& key() const noexcept { return key_; }

    void set_key() final { key_ = static_cast<Key>(tag ^ word_of(Key{})); }

private:
    Key key_{};
};

template <class Key, class State>
class typed_slot final : public slot_with_key<Key> {
public:
    typed_slot() noexcept {}  // NOLINT(modernize-use-equals-default): the state starts unborn
    ~typed_slot() override { destroy_state(); }

    /// Replaces the state with what `make()` returns.
    template <std::invocable Make>
    State& set_state(Make&& make) {
        this->needs_care = this->needs_care || !this->has_state;
        destroy_state();
        ::new (static_cast<void*>(std::addressof(state))) State(make());
        this->has_state = true;
        return state;
    }

    void encode_state(byte_writer& out) const override { codec<State>{}.encode(state, out); }

    void decode_state(byte_reader in) override {
        set_state([&] { return tidegate::decode<State>(in); });
    }

    [[nodiscard]] std::size_t heap_size() const override {
        return 2 * detail::heap_size(this->key()) +
               (this->has_state ? detail::heap_size(state) : 0);
    }

    void clear_state() noexcept override { destroy_state(); }

    union {
        State state;  // alive while `has_state`
    };

private:
    void destroy_state() noexcept {
        if (this->has_state) state.~State();
        this->has_state = false;
    }
};

/// A copy, through the codec if there is no other way.
template <encodable T>
T copy_of(const T& value) {
    if constexpr (std::copy_constructible<T>) {
        return value;
    } else {
        return tidegate::decode<T>(tidegate::encode(value));
    }
}

}  // namespace tidegate::detail
