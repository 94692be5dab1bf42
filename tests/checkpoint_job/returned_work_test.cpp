// A job waits for what on_record and on_timer return, and a failure in it fails the job.
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include <tidegate/checkpoint.hpp>
#include <tidegate/files.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"

namespace {
namespace job_returned_work {

using task = tidegate::job_task<int, int>;

struct one_record {
    static bool read(tidegate::job_input<int, int>& input, const std::stop_token& /*stop*/) {
        input.add(1, 1);
        return false;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}
};

struct as_result {
    static auto wrap(task& /*at*/, const auto& step) { return tidegate::result<void>::of(step); }
};

struct as_shared_future {
    static auto wrap(task& at, const auto& step) {
        return tidegate::shared_future{tidegate::async(at.get_executor(), step)};
    }
};

struct as_future_of_result {
    static auto wrap(task& at, const auto& step) {
        return tidegate::async(at.get_executor(),
                               [step] { return tidegate::result<void>::of(step); });
    }
};

template <class Form>
struct wrapped_logic {
    using key = int;
    using record = int;
    using state = int;

    auto on_record(task& at, record /*value*/) const {
        at.set_timer(1);
        return step(at, "record");
    }
    auto on_timer(task& at, tidegate::event_time /*time*/) const { return step(at, "timer"); }

    auto step(task& at, const std::string& name) const {
        return Form::wrap(at, [&at, name, fails = name == failing] {
            if (fails) throw std::runtime_error(name);
            at.emit(name + ' ');
        });
    }

    std::string failing;
};

TEMPLATE_TEST_CASE("a job waits for the work that its logic returns", "[keyed_job]", as_result,
                   as_shared_future, as_future_of_result) {
    const std::string failing = GENERATE("", "record", "timer");
    const tidegate::memory_file_system files;
    const tidegate::memory_output output;
    tidegate::mailbox loop;
    const auto here = loop.get_executor();
    tidegate::keyed_job job{
        one_record{},
        wrapped_logic<TestType>{failing},
        output,
        {.home = here, .workers = here, .io = here, .files = files, .directory = "job"}};
    if (failing.empty()) {
        loop.run_until(job.run());
        CHECK(output.contents() == "record timer ");
    } else {
        CHECK_THROWS_WITH(loop.run_until(job.run()), EndsWith(": " + failing));
        CHECK(output.contents().empty());
    }
}

}  // namespace job_returned_work
}  // namespace
