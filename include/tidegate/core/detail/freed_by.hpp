// The deleter for a `std::unique_ptr` to what a C library hands out.
#pragma once

namespace tidegate::detail {

template <auto Free>
struct freed_by {
    void operator()(auto* held) const noexcept { Free(held); }
};

}  // namespace tidegate::detail
