// Checkpoints: keyed state, barriers, the store that makes them final, and a job that joins them.
#pragma once

#include <tidegate/checkpoint/barrier_aligner.hpp>
#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/checkpoint/keyed_state.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/checkpoint/output.hpp>
#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core.hpp>
#include <tidegate/files.hpp>
#include <tidegate/flow/keyed_job.hpp>
#include <tidegate/future.hpp>
