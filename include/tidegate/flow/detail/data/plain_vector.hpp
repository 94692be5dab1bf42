// A vector of plain values whose append is a compare and a store. `std::vector::push_back` is not
// inlined into the loops that run for each record, and costs as much as the rest of such a loop.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace tidegate::detail {

template <class T>
    requires std::is_trivially_copyable_v<T>
class plain_vector {
public:
    plain_vector() noexcept = default;
    plain_vector(plain_vector&& other) noexcept { *this = std::move(other); }
    plain_vector& operator=(plain_vector&& other) noexcept {
        std::swap(begin_, other.begin_);
        std::swap(end_, other.end_);
        std::swap(limit_, other.limit_);
        return *this;
    }
    ~plain_vector() { ::operator delete(begin_); }

    [[nodiscard]] T* begin() const noexcept { return begin_; }
    [[nodiscard]] T* end() const noexcept { return end_; }
    [[nodiscard]] T& back() const noexcept { return end_[-1]; }
    [[nodiscard]] T& operator[](std::size_t index) const noexcept { return begin_[index]; }
    [[nodiscard]] bool empty() const noexcept { return begin_ == end_; }
    [[nodiscard]] std::size_t size() const noexcept {
        return static_cast<std::size_t>(end_ - begin_);
    }

    /// Returns the new element, for the caller to set.
    [[gnu::always_inline]] T& add() {
        if (end_ == limit_) [[unlikely]] {
            reserve(2 * size() + 4);
        }
        return *end_++;
    }

    [[gnu::always_inline]] void push_back(T value) { add() = value; }
    void pop_back() noexcept { --end_; }
    void clear() noexcept { end_ = begin_; }

    /// Leaves new elements for the caller to set.
    void resize(std::size_t count) {
        if (count > static_cast<std::size_t>(limit_ - begin_)) reserve(count);
        end_ = begin_ + count;
    }

private:
    [[gnu::noinline]] void reserve(std::size_t count) {
        auto* const larger = static_cast<T*>(::operator new(count * sizeof(T)));
        std::uninitialized_copy(begin_, end_, larger);
        end_ = larger + size();
        limit_ = larger + count;
        ::operator delete(std::exchange(begin_, larger));
    }

    T* begin_ = nullptr;
    T* end_ = nullptr;
    T* limit_ = nullptr;
};

}  // namespace tidegate::detail
