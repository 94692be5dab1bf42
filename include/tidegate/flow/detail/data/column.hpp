// A vector whose element type is chosen at run time. Typed code reads and appends at full speed,
// and the engine can move and save the values without being a template over the user's types.
#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include <tidegate/core/codec_base.hpp>

namespace tidegate::detail {

/// What a column knows of its elements' type.
struct element_type {
    std::size_t size = 0;
    std::size_t alignment = 0;
    /// These two are null for a type that can be copied as bytes.
    void (*move)(void* from, void* to) noexcept = nullptr;
    void (*destroy)(void* first, std::size_t count) noexcept = nullptr;
    /// These two are null for a type that is never saved.
    void (*encode)(const void* value, byte_writer& out) = nullptr;
    void (*decode)(byte_reader& in, void* to) = nullptr;
};

template <std::move_constructible T>
inline constexpr element_type unsaved_type = [] {
    element_type type{sizeof(T), alignof(T)};
    if constexpr (!std::is_trivially_copyable_v<T>) {
        type.move = [](void* from, void* to) noexcept {
            ::new (to) T(std::move(*static_cast<T*>(from)));
        };
        type.destroy = [](void* first, std::size_t count) noexcept {
            for (std::size_t index = 0; index < count; ++index) static_cast<T*>(first)[index].~T();
        };
    }
    return type;
}();

template <encodable T>
inline constexpr element_type saved_type = [] {
    element_type type = unsaved_type<T>;
    type.encode = [](const void* value, byte_writer& out) {
        codec<T>{}.encode(*static_cast<const T*>(value), out);
    };
    type.decode = [](byte_reader& in, void* to) { ::new (to) T(codec<T>{}.decode(in)); };
    return type;
}();

class column {
public:
    explicit column(const element_type& type) noexcept : type_(&type) {}
    column(column&& other) noexcept : type_(other.type_) { swap(other); }
    column& operator=(column&& other) noexcept {
        swap(other);
        return *this;
    }
    ~column() {
        clear();
        ::operator delete(data_, std::align_val_t{type_->alignment});
    }

    [[nodiscard]] const element_type& type() const noexcept { return *type_; }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    [[nodiscard]] void* at(std::size_t index) const noexcept {
        return static_cast<std::byte*>(data_) + index * type_->size;
    }

    /// Gives the values one after another, from the first.
    [[nodiscard]] void* take_next() noexcept { return at(taken_++); }

    template <class T>
    [[nodiscard]] T* values() const noexcept {
        return static_cast<T*>(data_);
    }

    /// Appends what `make()` returns, without moving it.
    template <class T, std::invocable Make>
    [[gnu::always_inline]] void append(Make&& make) {
        const std::size_t index = make_room();
        ::new (static_cast<void*>(values<T>() + index)) T(make());
        size_ = index + 1;
    }

    /// Leaves `value` moved from.
    void append_moved(void* value) {
        move_value(*type_, value, at(make_room()));
        ++size_;
    }

    void append_decoded(byte_reader in) {
        type_->decode(in, at(make_room()));
        ++size_;
        in.expect_end();
    }

    /// Replaces each value with what a restart would make of it.
    void pass_through_codec() {
        column decoded(*type_);
        byte_writer bytes;
        for (std::size_t index = 0; index < size_; ++index) {
            bytes.clear();
            type_->encode(at(index), bytes);
            decoded.append_decoded(byte_reader(bytes.bytes()));
        }
        swap(decoded);
    }

    /// Keeps the memory.
    void clear() noexcept {
        if (type_->destroy != nullptr) type_->destroy(data_, size_);
        size_ = taken_ = 0;
    }

private:
    [[gnu::always_inline]] static void move_value(const element_type& type, void* from,
                                                  void* to) noexcept {
        // A copy of a constant size takes an instruction or two, and a call of memcpy takes dozens.
        if (type.move != nullptr) return type.move(from, to);
        if (type.size == 8) return (void)std::memcpy(to, from, 8);
        if (type.size == 16) return (void)std::memcpy(to, from, 16);
        if (type.size == 24) return (void)std::memcpy(to, from, 24);
        if (type.size == 32) return (void)std::memcpy(to, from, 32);
        std::memcpy(to, from, type.size);
    }

    void swap(column& other) noexcept {
        std::swap(type_, other.type_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(capacity_, other.capacity_);
    }

    std::size_t make_room() {
        if (size_ == capacity_) [[unlikely]] {
            grow();
        }
        return size_;
    }

    [[gnu::noinline]] void grow() {
        column larger(*type_);
        larger.capacity_ = capacity_ == 0 ? 4 : 2 * capacity_;
        larger.data_ =
            ::operator new(larger.capacity_ * type_->size, std::align_val_t{type_->alignment});
        for (std::size_t index = 0; index < size_; ++index) larger.append_moved(at(index));
        swap(larger);
    }

    const element_type* type_;
    void* data_ = nullptr;
    std::size_t size_ = 0;
    std::size_t capacity_ = 0;
    std::size_t taken_ = 0;
};

}  // namespace tidegate::detail
