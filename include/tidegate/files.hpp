// File systems, batch copying and state handles.
#pragma once

#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/copy_files.hpp>
#include <tidegate/files/copy_tree.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_copier.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/files/mount_table.hpp>
#include <tidegate/files/path.hpp>
#include <tidegate/files/state_transfer.hpp>
#include <tidegate/files/stream_copier.hpp>
#include <tidegate/future.hpp>
