// Boost.Asio's executors as tidegate's, and its operations as futures. Needs Boost 1.74 or later.
#pragma once

#include <tidegate/adapters/asio/detail/awaitable.hpp>
#include <tidegate/adapters/asio/executor.hpp>
#include <tidegate/adapters/asio/strand.hpp>
#include <tidegate/adapters/asio/use_future.hpp>
#include <tidegate/future.hpp>
