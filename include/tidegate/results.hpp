// Job results that outlive a crash.
#pragma once

#include <tidegate/files.hpp>
#include <tidegate/results/result_store.hpp>
