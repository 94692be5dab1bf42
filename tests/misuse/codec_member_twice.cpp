// One member listed twice, and so another forgotten.
// expect: no name twice
#include <tidegate/core/codec.hpp>

struct range {
    int low;
    int high;
    TIDEGATE_FIELDS(low, low);
};
