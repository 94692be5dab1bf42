// A keyed record that does not say how it is stored.
// expect: TIDEGATE_FIELDS
#include <tidegate/flow.hpp>

struct click {
    int page;
};

void misuse(const tidegate::stream<click>& clicks) { (void)clicks.key_by(&click::page); }
