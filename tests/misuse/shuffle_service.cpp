// A tracker given a file system where a shuffle service belongs.
// expect: tidegate::partition_tracker: a shuffle service needs register_partition
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/shuffle/partition_tracker.hpp>

void misuse(tidegate::mailbox& main) {
    const tidegate::partition_tracker<> tracker{main, tidegate::memory_file_system{}};
}
