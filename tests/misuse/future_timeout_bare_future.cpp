// A timeout on a future, which cannot be asked to stop.
// expect: For a bare future, use abandon_after
#include <tidegate/future.hpp>

auto limit(tidegate::mailbox_executor place) {
    return tidegate::timeout(place, {}, tidegate::make_ready_future());
}
