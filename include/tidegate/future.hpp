// Futures whose continuations hop between executors, and the executors themselves.
#pragma once

#include <tidegate/executor.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/policy.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/resume_on.hpp>
#include <tidegate/future/retry.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/shared_future.hpp>
#include <tidegate/future/sleep.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/future/timeout.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/future/when_any.hpp>
