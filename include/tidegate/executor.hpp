// Places where work runs: a mailbox, a thread pool, a strand, the calling thread, and a twin for
// tests.
#pragma once

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/confined.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/executor/strand.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/executor/wait_policy.hpp>
