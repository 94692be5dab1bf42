// A coroutine as the action of a manager, which has nowhere to run it.
// expect: an action or a trigger cannot be a coroutine
#include <tidegate/future/lazy.hpp>
#include <tidegate/order/epoch_manager.hpp>

tidegate::lazy<void> commit();

void misuse(tidegate::epoch_manager<>& epochs) {
    epochs.on_non_record(tidegate::epoch_mode::serial, commit);
}
