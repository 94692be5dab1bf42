// A `copy_batch` that keeps what a copier reports, and notices reports that break the rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/files/any_file_copier.hpp>
#include <tidegate/files/detail/conformance/scratch.hpp>

namespace tidegate::detail::conformance {

using outcomes = std::vector<result<std::uint64_t>>;

struct batch_setup {
    bool overwrite = false;
    bool sync = false;
    bool stop_at_first_report = false;
    std::stop_source stop{};
};

class recording_batch final : public copy_batch {
public:
    recording_batch(std::span<const copy_request> requests, batch_setup setup)
        : requests_(requests), setup_(std::move(setup)), reported_(requests.size()) {}

    /// Reads a throw and a missing outcome as `copy_files` does.
    outcomes give_to(const any_file_copier& copier) {
        std::exception_ptr thrown = failure_of([&] { copier.copy(*this); });
        if (thrown) setup_.stop.request_stop();
        const std::lock_guard lock(mutex_);
        if (misreport_) expect(false, misreport_);
        outcomes all;
        for (auto& each : reported_) {
            expect(each || setup_.stop.stop_requested(), "a request got no outcome");
            if (!each && thrown) each.emplace(std::exchange(thrown, nullptr));
            if (!each) each.emplace(stock_failure<errc::cancelled>());
            all.push_back(std::move(*each));
        }
        if (thrown) rethrow(thrown);
        return all;
    }

    [[nodiscard]] std::span<const copy_request> requests() const noexcept override {
        return requests_;
    }
    [[nodiscard]] const write_options& options() const noexcept override { return options_; }

    void progressed(std::size_t index, std::uint64_t /*bytes_so_far*/) noexcept override {
        record(index, std::nullopt);
    }
    void succeeded(std::size_t index, std::uint64_t bytes) noexcept override {
        record(index, result<std::uint64_t>(std::in_place, bytes));
    }
    void failed(std::size_t index, std::exception_ptr cause) noexcept override {
        record(index, result<std::uint64_t>(std::move(cause)));
        setup_.stop.request_stop();
    }

private:
    void record(std::size_t index, std::optional<result<std::uint64_t>> outcome) noexcept {
        if (setup_.stop_at_first_report) setup_.stop.request_stop();
        const std::lock_guard lock(mutex_);
        if (index >= reported_.size()) {
            misreport_ = "it reported on a request outside its batch";
        } else if (!reported_[index]) {
            reported_[index] = std::move(outcome);
        } else if (outcome) {
            misreport_ = "a request got two outcomes";
        }
    }

    std::span<const copy_request> requests_;
    batch_setup setup_;
    write_options options_{setup_.overwrite, setup_.sync, setup_.stop.get_token()};
    std::mutex mutex_;
    std::vector<std::optional<result<std::uint64_t>>> reported_;
    const char* misreport_ = nullptr;
};

}  // namespace tidegate::detail::conformance
