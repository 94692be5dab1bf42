// Futures whose continuations hop between executors, and the executors themselves.
#pragma once

#include <tidegate/executor.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/policy.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/when_all.hpp>
