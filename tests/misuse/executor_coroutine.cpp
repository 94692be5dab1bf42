// A coroutine given to execute, which would never start it.
// expect: Write tidegate::async(executor, f)
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/future/lazy.hpp>

tidegate::lazy<void> save();

void misuse(tidegate::mailbox_executor place) { place.execute(save); }
