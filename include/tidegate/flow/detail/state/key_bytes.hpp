// The encoded key in a slot. It is smaller than a `std::string`, and holds more in place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tidegate::detail {

class key_bytes {
public:
    key_bytes() noexcept = default;
    key_bytes(const key_bytes&) = delete;
    key_bytes& operator=(const key_bytes&) = delete;
    ~key_bytes() { clear(); }

    [[nodiscard]] std::string_view view() const noexcept {
        if (size_ != elsewhere) return {room_.data(), size_};
        std::string_view copy;
        std::memcpy(&copy, room_.data(), sizeof(std::string_view));
        return copy;
    }

    void assign(std::string_view bytes) {
        clear();
        if (bytes.size() <= room_.size()) {
            size_ = static_cast<std::uint8_t>(bytes.copy(room_.data(), room_.size()));
            return;
        }
        char* const first = new char[bytes.size()];
        const std::string_view copy(first, bytes.copy(first, bytes.size()));
        std::memcpy(room_.data(), &copy, sizeof(std::string_view));
        size_ = elsewhere;
    }

private:
    static constexpr std::uint8_t elsewhere = UINT8_MAX;

    void clear() noexcept {
        if (size_ == elsewhere) delete[] view().data();
        size_ = 0;
    }

    std::array<char, 23> room_{};  // the bytes, or a view of them
    std::uint8_t size_ = 0;
};

}  // namespace tidegate::detail
