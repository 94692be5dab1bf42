// A result type that nothing can turn into bytes.
// expect: tidegate::result_store: Result needs a codec
#include <tidegate/results.hpp>

struct opaque {
    int value;
};

static_assert(sizeof(tidegate::result_store<opaque>) > 0);
