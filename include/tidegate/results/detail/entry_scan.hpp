// Visits many entries on a few I/O threads, where one that fails does not stop the others.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/results/detail/result_files.hpp>

namespace tidegate::detail {

/// One listing or sweep. Its three steps run on the I/O executor, one after another.
template <class = on_use>
class entry_scan {
public:
    explicit entry_scan(std::shared_ptr<const result_files<>> files) : files_(std::move(files)) {}
    virtual ~entry_scan() = default;

    /// Ready once no thread is using the scan.
    static future<void> run(const any_executor& io, const std::shared_ptr<entry_scan>& scan) {
        return async(io, [io, scan] { return start(io, scan); })
            .handle(io, [scan](const result<void>& visited) {
                const auto finished = result<void>::of([&] { scan->finish(); });
                visited.value();
                finished.value();
                throw_if_stopped(scan->files().stop());
            });
    }

protected:
    /// The ids to visit.
    virtual std::vector<std::string> choose() = 0;
    /// Called once for each of them, from several threads at once.
    virtual void visit(std::size_t index, const std::string& id) = 0;
    /// Called even after a failure.
    virtual void finish() {}

    [[nodiscard]] const result_files<>& files() const noexcept { return *files_; }
    [[nodiscard]] const std::vector<std::string>& ids() const noexcept { return ids_; }

    std::vector<failed_entry> take_failures() {
        std::vector<failed_entry> failed;
        for (std::size_t i = 0; i < failures_.size(); ++i) {
            if (failures_[i]) failed.push_back({ids_[i], std::move(failures_[i])});
        }
        return failed;
    }

private:
    static future<void> start(const any_executor& io, const std::shared_ptr<entry_scan>& scan) {
        throw_if_stopped(scan->files().stop());
        scan->ids_ = scan->choose();
        scan->failures_.resize(scan->ids_.size());
        std::vector<future<void>> workers(
            std::min(scan->files().options().scan_concurrency, scan->ids_.size()));
        for (future<void>& each : workers) each = async(io, [scan] { scan->work(); });
        return when_all(std::move(workers));
    }

    void work() {
        for (std::size_t i = next_++; i < ids_.size(); i = next_++) {
            if (files().stop().stop_requested()) return;
            try {
                visit(i, ids_[i]);
            } catch (...) {
                failures_[i] = std::current_exception();
            }
        }
    }

    std::shared_ptr<const result_files<>> files_;
    std::vector<std::string> ids_;
    std::vector<std::exception_ptr> failures_;
    std::atomic<std::size_t> next_{0};
};

}  // namespace tidegate::detail
