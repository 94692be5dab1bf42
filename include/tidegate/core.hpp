// Errors, results, bytes, clocks and allocation: what every other part is built from.
#pragma once

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/core/bytes.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/core/shape.hpp>
#include <tidegate/core/shaped_value.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/core/upgrade.hpp>
