// Keyed state on a Redis-compatible server. Link tidegate::redis.
#pragma once

#include <tidegate/adapters/redis/backend.hpp>
#include <tidegate/adapters/redis/options.hpp>
