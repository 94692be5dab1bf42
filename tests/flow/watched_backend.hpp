// A back end outside the job, as RocksDB or a server would be, whose traffic a test can count.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>

namespace test {

struct backend_traffic {
    std::size_t reads = 0;
    std::size_t writes = 0;
    std::size_t bytes_written = 0;
    std::map<std::string, std::size_t> sizes{};  // of the entries that it has
    std::map<tidegate::checkpoint_id, std::map<std::string, std::size_t>> saved_sizes{};
};

/// It has only what every back end must have.
class watched_backend : protected tidegate::memory_backend {
public:
    watched_backend(const tidegate::any_executor& io, backend_traffic& traffic)
        : memory_backend(io), traffic_(&traffic) {}

    using memory_backend::aborted;
    using memory_backend::completed;

    tidegate::future<void> restore(tidegate::checkpoint_id id, tidegate::key_group_range groups,
                                   std::vector<tidegate::saved_state> saved,
                                   const tidegate::snapshot_location& where) {
        traffic_->sizes = traffic_->saved_sizes[id];
        return memory_backend::restore(id, groups, std::move(saved), where);
    }

    tidegate::future<tidegate::saved_state> snapshot(tidegate::checkpoint_id id,
                                                     const tidegate::snapshot_location& where) {
        traffic_->saved_sizes[id] = traffic_->sizes;
        return memory_backend::snapshot(id, where);
    }

    tidegate::future<tidegate::state_batch> apply(tidegate::state_batch accesses) {
        for (const tidegate::state_access& each : accesses) {
            ++(each.writes ? traffic_->writes : traffic_->reads);
            if (!each.writes) continue;
            traffic_->sizes.erase(each.key);
            if (!each.value) continue;
            traffic_->bytes_written += traffic_->sizes[each.key] = each.value->size();
        }
        return memory_backend::apply(std::move(accesses));
    }

private:
    backend_traffic* traffic_;
};

struct scannable_backend : watched_backend {
    using memory_backend::scan;
    using watched_backend::watched_backend;
};

}  // namespace test
