// A read or a write may move some bytes and then fail, and a future holds either a value or a
// failure. So the failure carries the count.
//
//     auto read = boost::asio::async_read(socket, space, tidegate::use_future);
//     auto length = std::move(read).recover(place, [](std::exception_ptr failure) {
//         return tidegate::bytes_transferred(failure);
//     });
#pragma once

#include <cstddef>
#include <exception>
#include <utility>

#include <tidegate/core/detail/visibility.hpp>

namespace tidegate {
namespace detail {

struct TIDEGATE_PROCESS_WIDE partial_transfer {
    std::size_t bytes;
};

/// Is caught as a `Failure` is.
template <class Failure>
struct TIDEGATE_PROCESS_WIDE failed_transfer : Failure, partial_transfer {
    failed_transfer(Failure cause, std::size_t count)
        : Failure(std::move(cause)), partial_transfer{count} {}
};

}  // namespace detail

/// The bytes that an operation with `use_future` had read or written when it failed or was
/// cancelled. It is 0 for any other failure.
inline std::size_t bytes_transferred(const std::exception_ptr& failure) noexcept {
    try {
        if (failure) std::rethrow_exception(failure);
    } catch (const detail::partial_transfer& partial) {
        return partial.bytes;
    } catch (...) {
        return 0;
    }
    return 0;
}

}  // namespace tidegate
