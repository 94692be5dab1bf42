// The order that matters: per key, per epoch, and in batches to a store.
#pragma once

#include <tidegate/core.hpp>
#include <tidegate/future.hpp>
#include <tidegate/order/async_map.hpp>
#include <tidegate/order/batcher.hpp>
#include <tidegate/order/epoch_manager.hpp>
#include <tidegate/order/keyed_runner.hpp>
#include <tidegate/order/watermark_generator.hpp>
#include <tidegate/order/watermark_valve.hpp>
