// A wait policy that cannot spin.
// expect: a wait policy must be copyable and have bool spin
#include <tidegate/executor.hpp>

struct never_spins {};

tidegate::mailbox home{never_spins{}};
