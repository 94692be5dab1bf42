// B3 times the compilation of this program, which finds each site's busiest page of every minute.
// It writes checkpoints/ and busiest.csv in the working directory.
#include <chrono>
#include <string>
#include <vector>

#include <tidegate/flow.hpp>

namespace {

using namespace std::chrono_literals;

struct click {
    tidegate::event_time time = 0;
    std::string page;

    TIDEGATE_FIELDS(time, page);
};

struct top_page {
    void offer(const std::string& other, long its_views) {
        if (its_views > views) *this = {other, its_views};
    }

    std::string page;
    long views = 0;

    TIDEGATE_FIELDS(page, views);
};

click parse_click(const std::string& line) {
    return {std::stol(line), line.substr(line.find(' ') + 1)};
}

std::string site_of(const std::string& page) { return page.substr(0, page.find('/')); }

std::string to_csv(const tidegate::windowed<std::string, top_page>& top) {
    return std::to_string(top.start) + ',' + top.value.page + ',' +
           std::to_string(top.value.views) + '\n';
}

}  // namespace

int main() {
    const std::vector<std::string> lines{"1000 a/x", "2000 a/y", "3000 b/x", "4000 a/y",
                                         "61000 a/x"};
    tidegate::dataflow flow;
    flow.read("clicks", tidegate::range_source{lines})
        .map(parse_click)
        .event_time(&click::time, 30s, tidegate::drop_late)
        .key_by(&click::page)
        .window("views", tidegate::tumbling{1min}, 0L, [](long& views, const click&) { ++views; })
        .key_by([](const auto& views) { return site_of(views.key); })
        .window("busiest", tidegate::tumbling{1min}, top_page{},
                [](top_page& top, const auto& views) { top.offer(views.key, views.value); })
        .map(to_csv)
        .write("report", tidegate::output_file{"busiest.csv"});
    tidegate::run(flow, "checkpoints");
}
