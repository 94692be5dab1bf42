// Checkpoints: keyed state, barriers, the store that makes them final, and a job that joins them.
#pragma once

#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/output.hpp>
#include <tidegate/checkpoint/output_file.hpp>
