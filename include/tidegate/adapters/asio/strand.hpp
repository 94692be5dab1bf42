// A runner, a batcher or a map that serves a connection should share the strand of its socket. This
// policy puts such a part on an Asio strand.
//
//     const auto strand = boost::asio::make_strand(context);
//     tidegate::keyed_runner<int, tidegate::asio_strand_policy<>> runner{strand};
//     boost::asio::post(strand, [&] { runner.submit(7, [] { log("on the strand"); }); });
#pragma once

#include <exception>
#include <typeinfo>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>

#include <tidegate/adapters/asio/executor.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate {

/// What `boost::asio::make_strand(io_context)` returns.
using io_context_strand = boost::asio::strand<boost::asio::io_context::executor_type>;

/// The policy for a `keyed_runner`, a `batcher` or an `async_map` on a strand.
template <detail::native_asio_strand Strand = io_context_strand>
struct asio_strand_policy : default_runner_policy {
    using executor_type = asio_executor<Strand>;
};

/// The strand that `erased` holds, such as a socket's, as a serial executor. Throws
/// `errc::invalid_argument` if it holds anything but a `Strand`.
template <detail::native_asio_strand Strand = io_context_strand>
asio_executor<Strand> strand_in(const boost::asio::any_io_executor& erased) {
    // In Boost 1.74, target() casts without checking.
    if (erased.target_type() != typeid(Strand)) {
        detail::raise(errc::invalid_argument,
                      "strand_in: this executor does not hold a strand of the type asked for; make "
                      "the I/O object with make_strand(io_context), or name the type as in "
                      "strand_in<boost::asio::strand<boost::asio::any_io_executor>>");
    }
    return *erased.target<Strand>();
}

}  // namespace tidegate
