// Who last read and wrote each address during one run, and which memory has been freed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace model {

/// `History` is what is kept for one variable. A variable is known by its first byte, so accesses
/// that overlap but start apart are not compared.
template <class History>
class shadow_memory {
public:
    enum class status : std::uint8_t { watched, exempt, freed };

    struct granule {
        std::uintptr_t number = 0;
        std::uint32_t run = 0;
        status state = status::watched;
        std::array<std::uint16_t, 8> variables{};  // for each byte, an index into histories_ or 0
    };

    void begin_run() {
        ++run_;
        used_ = 0;
        histories_.resize(1);
    }

    granule& granule_of(std::uintptr_t address) {
        const std::uintptr_t number = address / 8;
        for (std::size_t slot = number * 0x9e3779b97f4a7c15U >> 48U;; slot = (slot + 1) % slots) {
            granule& found = granules_[slot];
            if (found.run != run_) {
                if (++used_ > slots / 2) throw std::length_error("the model uses too much memory");
                return found = {number, run_};
            }
            if (found.number == number) return found;
        }
    }

    History& history_of(granule& home, std::uintptr_t address) {
        std::uint16_t& index = home.variables[address % 8];
        if (index == 0) {
            if (histories_.size() == slots) throw std::length_error("the model has too much data");
            index = static_cast<std::uint16_t>(histories_.size());
            histories_.emplace_back();
        }
        return histories_[index];
    }

    /// Gives a block a new status. `retire` sees the history of each variable that was in it.
    void mark(void* block, std::size_t size, status state, const auto& retire) {
        const auto begin = reinterpret_cast<std::uintptr_t>(block);
        for (std::uintptr_t address = begin; address < begin + size; address += 8) {
            granule& each = granule_of(address);
            for (const std::uint16_t index : each.variables) {
                if (index != 0) retire(histories_[index]);
            }
            each.variables = {};
            each.state = state;
        }
    }

private:
    static constexpr std::size_t slots = std::size_t{1} << 16U;

    std::vector<granule> granules_ = std::vector<granule>(slots);
    std::vector<History> histories_;
    std::uint32_t run_ = 0;
    std::size_t used_ = 0;
};

}  // namespace model
