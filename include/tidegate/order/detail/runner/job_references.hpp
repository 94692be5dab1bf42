// Keeps a runner's core alive for the jobs that wait, with no atomic operation for each job.
//
// While the `keyed_runner` exists, the shared count of references holds a large *reserve*, and the
// executor counts the jobs in a plain number. Once the runner is gone, that number takes the place
// of the reserve, and from then on each job changes the shared count itself. A job that a closed
// executor drops, on any thread, always lowers the shared count, which the reserve keeps above
// zero.
#pragma once

#include <cstddef>
#include <limits>
#include <utility>

#include <tidegate/core/detail/ref_counted.hpp>

namespace tidegate::detail {

/// `Core` derives from it. Without `HasReserve`, every job changes the shared count.
template <class Core, bool HasReserve>
class job_references : public ref_counted<Core> {
public:
    using ref = typename ref_counted<Core>::ref;

    job_references() noexcept {
        if constexpr (HasReserve) this->add_references(reserve);
    }

    // These two are for the executor only.

    [[gnu::always_inline]] void hold_for_job() noexcept {
        if (HasReserve && has_reserve_) [[likely]] {
            ++jobs_;
        } else {
            this->add_references(1);
        }
    }

    /// May free the core.
    [[gnu::always_inline]] void release_for_job() noexcept {
        if (HasReserve && has_reserve_) [[likely]] {
            --jobs_;
        } else {
            release_shared();
        }
    }

    /// Gives up the reference of a job that was dropped. May free the core. Any thread.
    [[gnu::noinline]] void release_shared() noexcept { ref(static_cast<Core*>(this)).reset(); }

    /// The caller has a reference, and overlaps no use of the core by the executor.
    void give_up_reserve() noexcept {
        if (std::exchange(has_reserve_, false)) this->add_references(jobs_ - reserve);
    }

private:
    static constexpr std::size_t reserve = std::numeric_limits<std::size_t>::max() / 2;

    std::size_t jobs_ = 0;  // that wait or were dropped
    bool has_reserve_ = HasReserve;
};

}  // namespace tidegate::detail
