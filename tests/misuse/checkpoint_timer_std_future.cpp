// A job's timer that returns a future which nothing can wait for without blocking.
// expect: Return a tidegate::future
#include <future>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/flow/keyed_job.hpp>

struct source {
    bool read(tidegate::job_input<int, int>& input, const std::stop_token& stop);
    std::string position();
    void resume(std::string_view position);
};

struct logic {
    using key = int;
    using record = int;
    using state = int;

    void on_record(tidegate::job_task<int, int>& at, int value);
    std::future<void> on_timer(tidegate::job_task<int, int>& at, tidegate::event_time time);
};

void misuse(const tidegate::job_environment& environment) {
    const tidegate::keyed_job job{source{}, logic{}, tidegate::memory_output{}, environment};
}
