// Asio cancels an operation through the object that started it. This concept says which objects a
// stop token can be tied to.
//
//     static_assert(tidegate::cancellable_io_object<boost::asio::ip::tcp::socket>);
//     auto read = socket.async_read_some(space, tidegate::use_future(socket, stop));
#pragma once

#include <type_traits>

#include <tidegate/adapters/asio/executor.hpp>

namespace tidegate {

/// A socket, an acceptor, a timer, or anything else whose `cancel()` aborts its operations.
template <class T>
concept cancellable_io_object = requires(T& object) {
    object.cancel();
    requires detail::native_asio_executor<std::decay_t<decltype(object.get_executor())>>;
};

}  // namespace tidegate
