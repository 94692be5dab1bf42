// A request whose move may throw.
// expect: Mark its move constructor noexcept
#include <tidegate/channel/request_queue.hpp>

struct request {
    request(request&& other);
};

tidegate::request_queue<request> queue;
