// An observer whose calls may throw.
// expect: tidegate::epoch_manager: Policy must name a callable
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

struct loud : tidegate::no_epoch_observer {
    void on_finished(tidegate::epoch_id);
};

struct watched : tidegate::default_epoch_policy {
    using observer = loud;
};

const tidegate::epoch_manager<watched> epochs;
