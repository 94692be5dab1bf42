// Flows: typed pipelines with keyed state, windows and joins, exactly once, inside your process.
#pragma once

#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>
#include <tidegate/flow/dataflow.hpp>
#include <tidegate/flow/lines_of.hpp>
#include <tidegate/flow/memory_sink.hpp>
#include <tidegate/flow/metrics.hpp>
#include <tidegate/flow/range_source.hpp>
#include <tidegate/flow/rolling_files.hpp>
#include <tidegate/flow/savepoint.hpp>
#include <tidegate/flow/state_list.hpp>
#include <tidegate/flow/state_map.hpp>
#include <tidegate/flow/status_table.hpp>
