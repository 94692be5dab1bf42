// Taking over a checkpoint store ends the job that is running on it. A recovery plan lets a new job
// make its checks first, so that a start that is refused does no harm.
//
//     tidegate::recovery_plan plan{.settings = {{"window", "1h"}}};
//     plan.accept = [](const tidegate::recovery_point& from) {
//         if (!from.checkpoint) throw std::runtime_error("this job only resumes");
//         return tidegate::make_ready_future();
//     };
//     const tidegate::recovery_point from = store.recover(std::move(plan)).get();
#pragma once

#include <functional>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// How a job starts from a store. Each step is optional, is called on the store's I/O executor, and
/// may use its `recovery_point` until its future is ready. The first failure ends the recovery.
///
/// `verify` and `restore` may also fail with `errc::damaged` or `errc::not_found`, to say that the
/// checkpoint is damaged. The store then calls them again, with the checkpoint before that one.
struct recovery_plan {
    using step = std::function<future<void>(const recovery_point&)>;

    /// Must equal the checkpoint's.
    std::vector<job_setting> settings{};
    /// Each must be able to read the checkpoint's shape of the same name, if it has one.
    std::vector<type_shape> shapes{};
    /// Before the take-over: reads the checkpoint's state, and changes nothing.
    step verify{};
    /// Just before the take-over: the last chance to refuse, with no harm to a running job. It is
    /// called a second time, after `restore`, if the job has to start from another checkpoint.
    step accept{};
    /// After the take-over: may change what a running job was using.
    step restore{};
};

}  // namespace tidegate
