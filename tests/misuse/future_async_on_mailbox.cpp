// A mailbox where its executor belongs.
// expect: pass its get_executor() instead
#include <tidegate/future.hpp>

tidegate::future<void> start(tidegate::mailbox& main) {
    return tidegate::async(main, [] {});
}
