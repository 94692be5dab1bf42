// A state that does not say how it is stored.
// expect: Each needs a codec
#include <tidegate/flow/keyed_job.hpp>

struct totals {
    using key = int;
    using record = int;
    struct state {
        int sum;
    };
};

void misuse(const tidegate::job_environment& environment) {
    const tidegate::keyed_job job{0, totals{}, tidegate::memory_output{}, environment};
}
