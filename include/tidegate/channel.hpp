// Saving and restoring the data that is in flight between subtasks, and the queue that carries it.
#pragma once

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/channel_state_reader.hpp>
#include <tidegate/channel/channel_state_writer.hpp>
#include <tidegate/channel/request_queue.hpp>
#include <tidegate/channel/stored_channel_state.hpp>
#include <tidegate/core/buffer.hpp>
#include <tidegate/files.hpp>
#include <tidegate/future.hpp>
