// Built twice, once under each LIBRARY_NAME.
#include "library.hpp"

#include <utility>

const library& LIBRARY_NAME() {
    using number = library::number;
    static const library calls{
        .make_promise = [] { return tidegate::promise<int>(); },
        .make_mailbox = [] { return std::make_unique<tidegate::mailbox>(); },
        .make_pool = [] { return std::make_unique<tidegate::thread_pool>(1U); },
        .set = [](tidegate::promise<int> promise, int value) { promise.set_value(value); },
        .get = [](number& future) { return std::move(future).get(); },
        .drop = [](number future) { future = {}; },
        .add_one_on =
            [](tidegate::mailbox_executor place, number future) {
                return std::move(future).then(place, [](int n) { return n + 1; });
            },
        .run_inline =
            [](const std::function<void()>& work) { tidegate::inline_executor::execute(work); },
        .is_thread_of = [](const tidegate::thread_pool& pool) { return pool.owns_this_thread(); },
    };
    return calls;
}
