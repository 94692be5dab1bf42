// B1 times the compilation of this program. ManualExecutor's header is lighter than EventBase's.
#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/executors/ManualExecutor.h>
#include <folly/futures/Future.h>

int main() {
    folly::ManualExecutor main;
    folly::CPUThreadPoolExecutor io{1};
    auto answer =
        folly::via(&io, [] { return 41; }).via(&main).thenValue([](int n) { return n + 1; });
    return std::move(answer).getVia(&main) == 42 ? 0 : 1;
}
