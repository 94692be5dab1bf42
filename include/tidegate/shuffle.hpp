// Which intermediate results survive the loss of a worker, and the services that hold them.
#pragma once

#include <tidegate/files.hpp>
#include <tidegate/shuffle/external_shuffle.hpp>
#include <tidegate/shuffle/local_shuffle.hpp>
#include <tidegate/shuffle/partition_file.hpp>
#include <tidegate/shuffle/partition_tracker.hpp>
#include <tidegate/shuffle/worker_partitions.hpp>
