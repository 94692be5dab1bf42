// A member that has no codec, in a struct whose fields have names.
// expect: "last_seen"
#include <deque>

#include <tidegate/core/codec.hpp>

struct visits {
    int count;
    std::deque<int> last_seen;
    TIDEGATE_FIELDS(count, last_seen);
};

std::string misuse() { return tidegate::encode(visits{}); }
