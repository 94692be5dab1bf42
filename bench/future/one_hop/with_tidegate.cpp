// B1 times the compilation of this program.
#include <tidegate/future.hpp>

int main() {
    tidegate::mailbox main;
    const tidegate::thread_pool io{1};
    auto answer = tidegate::async(io.get_executor(), [] {
                      return 41;
                  }).then(main.get_executor(), [](int n) { return n + 1; });
    return main.run_until(std::move(answer)) == 42 ? 0 : 1;
}
