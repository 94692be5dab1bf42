// Boost.Asio's executors as tidegate's, its operations as futures, and futures as its operations.
// Needs Boost 1.74 or later.
#pragma once

#include <tidegate/adapters/asio/async_wait.hpp>
#include <tidegate/adapters/asio/detail/awaitable.hpp>
#include <tidegate/adapters/asio/executor.hpp>
#include <tidegate/adapters/asio/strand.hpp>
#include <tidegate/adapters/asio/use_future.hpp>
#include <tidegate/future.hpp>
