// A member that has no codec, deep in a job's record.
// expect: "last_place"
#include <tidegate/flow/keyed_job.hpp>

struct place {};

struct visit {
    place last_place;
    TIDEGATE_FIELDS(last_place);
};

struct totals {
    using key = int;
    using record = std::vector<visit>;
    using state = int;
    static void on_record(tidegate::job_task<key, state>& at, const record& visits);
};

struct source {
    bool read(tidegate::job_input<int, totals::record>& input, std::stop_token stop);
    std::string position();
    void resume(std::string_view position);
};

void misuse(const tidegate::job_environment& environment) {
    const tidegate::keyed_job job{source{}, totals{}, tidegate::memory_output{}, environment};
}
