// A result of another type than the stage has named.
// expect: process<State, Result>
#include <tidegate/flow.hpp>

void misuse(const tidegate::stream<int>& numbers) {
    numbers.key_by([](int number) { return number; })
        .process<int>("names", [](auto& at, int) { at.emit("text"); })
        .discard();
}
