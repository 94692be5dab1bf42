// A wait policy that does not say whether it saw work.
// expect: a wait policy must be copyable and have bool spin
#include <tidegate/executor.hpp>

struct silent {
    void spin(const tidegate::work_probe& has_work);
};

tidegate::thread_pool pool{2, silent{}};
