// State expires by event time, and this stream has none.
// expect: state expires by event time
#include <vector>

#include <tidegate/flow.hpp>

void misuse(tidegate::dataflow& flow) {
    (void)flow.read("numbers", tidegate::range_source{std::vector{1}})
        .key_by([](int number) { return number; })
        .expire_after(30);
}
