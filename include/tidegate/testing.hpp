// A scheduler for tests that takes the order of tasks, the time and the faults from a seed.
#pragma once

#include <tidegate/files.hpp>
#include <tidegate/future.hpp>
#include <tidegate/testing/for_each_seed.hpp>
#include <tidegate/testing/seeded_random.hpp>
#include <tidegate/testing/seeded_scheduler.hpp>
