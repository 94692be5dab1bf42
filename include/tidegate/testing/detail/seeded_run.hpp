// What a scheduler shares with its file system: the choices, the faults, and the record of both.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/testing/scheduler_options.hpp>
#include <tidegate/testing/seeded_random.hpp>

namespace tidegate::detail {

template <class = on_use>
class seeded_run {
public:
    seeded_run(std::uint64_t from, scheduler_options given)
        : seed(from), options(std::move(given)), random(from) {}

    /// `path` stays out of the digest, since the parts give some files random names.
    void record(std::string_view event, std::uint64_t choice = 0, std::string_view path = {}) {
        const auto time = clock.now().time_since_epoch();
        for (const char each : event) digest = digest * 257 + static_cast<unsigned char>(each);
        digest = scramble(scramble(digest + choice) + static_cast<std::uint64_t>(time.count()));
        if (!options.trace) return;
        std::string line = "seed " + std::to_string(seed) + ", step " + std::to_string(steps) +
                           ", " + std::to_string(time / std::chrono::microseconds(1)) + " us: ";
        line.append(event).append(path.empty() ? "" : " ").append(path);
        options.trace(line);
    }

    void storage_step(std::string_view step, std::string_view path) {
        if (!is_dead()) record(step, 0, path);
        if (dies_now()) raise(errc::io_error, "the simulated process has ended");
        if (!faults || !random.chance(faults->storage)) return;
        record("fault");
        ++counts.storage_faults;
        raise(errc::io_error,
              "simulated fault at " + std::string(step) + " '" + std::string(path) + "'");
    }

    /// Decides whether the simulated process crashes now. Also true if the process has crashed
    /// before.
    bool dies_now() {
        if (!is_dead() && faults && random.chance(faults->crash)) {
            record("crash");
            ++counts.crashes;
            die();
        }
        return is_dead();
    }

    /// A dead process is still unwound, but reaches neither storage nor the hook.
    void die() {
        if (!is_dead()) muted_hook_ = set_unread_failure_hook([](const std::exception_ptr&) {});
    }

    [[nodiscard]] bool is_dead() const noexcept { return muted_hook_.has_value(); }

    void forget_process() {
        faults.reset();
        if (is_dead()) set_unread_failure_hook(*std::exchange(muted_hook_, std::nullopt));
    }

    const std::uint64_t seed;
    const scheduler_options options;
    seeded_random random;
    manual_clock clock;
    std::optional<fault_chances> faults;  // while there is a process
    fault_counts counts;
    std::uint64_t steps = 0;
    std::uint64_t digest = 0;

private:
    std::optional<unread_failure_hook> muted_hook_;
};

}  // namespace tidegate::detail
