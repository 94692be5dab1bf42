// Keeps a stream's rows in memory, for tests and for small results.
//
//     tidegate::memory_sink<long> totals;
//     balances.write("totals", totals);
//     tidegate::run(flow, "checkpoints");
//     const std::vector<long> rows = totals.rows();
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace tidegate {

/// A `row_sink` whose copies share their rows. It can follow a job through restarts inside one
/// process. A job that resumes with a new, empty one is refused, since the earlier rows are gone.
///
/// Thread safety: any thread.
template <std::copy_constructible Row>
class memory_sink {
public:
    void commit(std::uint64_t first_row, std::span<const Row> added) const {
        const std::lock_guard lock(shared_->mutex);
        for (const Row& each : added) {
            if (first_row++ >= shared_->rows.size()) shared_->rows.push_back(each);
        }
    }

    [[nodiscard]] std::uint64_t committed_rows() const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->rows.size();
    }

    [[nodiscard]] std::vector<Row> rows() const {
        const std::lock_guard lock(shared_->mutex);
        return shared_->rows;
    }

private:
    struct shared {
        std::mutex mutex;
        std::vector<Row> rows;
    };

    std::shared_ptr<shared> shared_ = std::make_shared<shared>();
};

}  // namespace tidegate
