// Makes the slots of one table, side by side, and hands out those that are free again.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include <tidegate/flow/detail/plan.hpp>

namespace tidegate::detail {

template <class = on_use>
class slot_pool {
public:
    explicit slot_pool(const stage_maker& maker) noexcept
        : maker_(maker), slot_size_(maker.slot_size), alignment_{maker.slot_alignment} {}

    slot_pool(const slot_pool&) = delete;
    slot_pool& operator=(const slot_pool&) = delete;
    ~slot_pool() { clear(); }

    key_slot& take() {
        if (free_.empty()) return make();
        key_slot& slot = *free_.back();
        free_.pop_back();
        if (!free_.empty()) key_slot::prefetch(free_.back());
        return slot;
    }

    void give_back(key_slot& slot) { free_.push_back(&slot); }

    /// These two count the free slots too.
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] key_slot& operator[](std::size_t index) const noexcept {
        return *std::launder(reinterpret_cast<key_slot*>(place_of(index)));
    }

    [[nodiscard]] std::size_t slot_size() const noexcept { return slot_size_; }

    /// Frees the user's keys and states.
    void clear() noexcept {
        while (size_ != 0) std::destroy_at(&(*this)[--size_]);
        for (std::byte* block : blocks_) ::operator delete(block, alignment_);
        blocks_.clear();
        free_.clear();
    }

private:
    static constexpr std::size_t in_a_block = 64;

    [[nodiscard]] std::byte* place_of(std::size_t index) const noexcept {
        return blocks_[index / in_a_block] + index % in_a_block * slot_size_;
    }

    key_slot& make() {
        if (size_ == blocks_.size() * in_a_block) {
            blocks_.push_back(
                static_cast<std::byte*>(::operator new(in_a_block* slot_size_, alignment_)));
        }
        maker_.make_slot(place_of(size_));
        return (*this)[size_++];
    }

    const stage_maker& maker_;
    const std::size_t slot_size_;
    const std::align_val_t alignment_;
    plain_vector<std::byte*> blocks_;
    plain_vector<key_slot*> free_;
    std::size_t size_ = 0;
};

}  // namespace tidegate::detail
