// An upgrade whose function does not take the old type.
// expect: const Old& old
#include <string>

#include <tidegate/core/upgrade.hpp>

void misuse() {
    (void)tidegate::upgrade<std::string>([](int number) { return number * 1.5; });
}
