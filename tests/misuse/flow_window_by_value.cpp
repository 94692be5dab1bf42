// A window's function that changes a copy, and so would count nothing.
// expect: Value& value
#include <tidegate/flow.hpp>

void misuse(const tidegate::timed_stream<int>& numbers) {
    numbers.key_by([](int number) { return number; })
        .window("counts", tidegate::tumbling{10}, 0, [](int count, int) { return count + 1; })
        .discard();
}
