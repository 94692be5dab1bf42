// Event time that does not say where late records go.
// expect: tidegate::drop_late
#include <tidegate/flow.hpp>

void misuse(const tidegate::stream<int>& numbers) {
    numbers.event_time([](int number) { return number; }, 30).discard();
}
