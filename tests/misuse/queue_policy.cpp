// A queue policy that names only what it changes.
// expect: Derive it from tidegate::default_queue_policy
#include <tidegate/channel/request_queue.hpp>

struct refusing {
    static constexpr auto on_overflow = tidegate::overflow_mode::refuse;
};

tidegate::request_queue<int, refusing> queue;
