// What --from and --savepoint do.
#pragma once

#include <tidegate/executor/any_executor.hpp>
#include <tidegate/flow/job_options.hpp>

#include "exactly_once/arguments.hpp"

namespace exactly_once {

/// `io` serves the back end that reads the checkpoint to start from.
[[nodiscard]] tidegate::job_options with_savepoints(tidegate::job_options options,
                                                    const arguments& given,
                                                    const tidegate::any_executor& io);

}  // namespace exactly_once
