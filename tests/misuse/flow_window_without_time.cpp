// A window on records that have no event time.
// expect: need event time
#include <tidegate/flow.hpp>

void misuse(const tidegate::stream<int>& numbers) {
    numbers.key_by([](int number) { return number; })
        .window("counts", tidegate::tumbling{10}, 0, [](int& count, int) { ++count; })
        .discard();
}
